import pytest

from codex_worker.codex import Codex
from codex_worker.config import Config
from codex_worker.gates import Environment, GateJob, LocalGates, choose_gates
from codex_worker.gates.runner import Unwatched
from codex_worker.repo.repository import Repository
from tests.support import Checkout


class Gated(Checkout):
    """A checkout whose gates can be run. Each call starts afresh, as a new `codex-worker` command does."""

    @property
    def codex(self):
        return Codex.find()

    async def repository(self):
        return await Repository.open(self.root)

    async def runner(self, *commands, **settings):
        """Gates are given as commands or as tables; with none, they are detected."""
        tables = [{"run": gate} if isinstance(gate, str) else gate for gate in commands]
        gates = [{"name": f"gate{number}", **gate} for number, gate in enumerate(tables, 1)]
        config = Config.model_validate({"gates": gates or None, **settings})
        repo = await self.repository()
        return LocalGates(Environment(repo, config, self.codex), choose_gates(repo, config))

    async def check(self, *commands, commit="HEAD", **settings):
        job = GateJob(commit=self.git("rev-parse", commit))
        return await (await self.runner(*commands, **settings)).run(job, Unwatched())

    async def passes(self, *commands, **settings):
        report = await self.check(*commands, **settings)
        assert report.green, [result.output for result in report.results]

    async def fails(self, *commands, **settings):
        """The output of the first gate that failed."""
        report = await self.check(*commands, **settings)
        assert not report.green
        return next(result.output for result in report.results if not result.passed)

    async def environment(self, **settings):
        repo = await self.repository()
        return repo, Environment(repo, Config.model_validate(settings), self.codex)

    def propose(self, files):
        """A commit on top of HEAD that leaves the checkout as it is, as a worker's does."""
        scratch = self.root.parent / "proposal"
        self.git("worktree", "add", "-q", "--detach", str(scratch))
        other = object.__new__(Checkout)
        other.root = scratch
        commit = other.commit(files)
        self.git("worktree", "remove", "--force", str(scratch))
        return commit


@pytest.fixture
def gated(tmp_path, home):
    return Gated(tmp_path / "my リポ")
