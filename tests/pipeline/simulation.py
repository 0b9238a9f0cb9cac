"""The real run loop and real git, with a made-up worker, gate and reviewer behind the three seams.

A commit's file names say what is in it: `A.txt` is A's work, `bug-A` fails a test, and `half-A` fails the review.
"""

import random
from collections import Counter
from dataclasses import dataclass, field

import anyio

import codex_worker
from codex_worker.codex import Fault
from codex_worker.gates import GateReport, GateResult, TestResults
from codex_worker.repo.repository import Repository
from tests.pipeline.backend import AGENTS, MadeUpBackend

MAX_ATTEMPTS = 3


@dataclass
class Job:
    """A task, and what its worker will do."""

    name: str
    depends: tuple = ()
    faults: tuple = ()
    """One for each of its first turns: `bug`, `half`, `partial` or `outage`."""
    kind: str = "plain"
    """Or `held`, which edits CI; `shared`, which edits a file that others do; `check`, which changes nothing."""
    seconds: float = 0
    red_until: str | None = None
    """It writes only a test, which fails until this task's work is in."""

    @property
    def is_doomed(self):
        return sum(fault in ("bug", "half") for fault in self.faults) >= MAX_ATTEMPTS


@dataclass
class World:
    checkout: object
    jobs: list
    dice: random.Random
    workers: int = 3
    slots: int = 2
    gate_seconds: float = 0
    review_seconds: float = 0
    flake_rate: float = 0
    has_reports: bool = True
    red_until: frozenset = frozenset()
    """The base fails a test until the work of all these tasks is in."""
    fingerprint = "simulated"

    prompts: dict = field(default_factory=dict)
    reviews: Counter = field(default_factory=Counter)
    gate_runs: Counter = field(default_factory=Counter)
    green_trees: set = field(default_factory=set)

    def __post_init__(self):
        self.by_name = {job.name: job for job in self.jobs}
        self.prompts = {job.name: [] for job in self.jobs}
        self._faults = {job.name: list(job.faults) for job in self.jobs}
        self._backend = MadeUpBackend(self._take_turn)
        tags = {job.name: f" depends:{','.join(job.depends)}" * bool(job.depends) for job in self.jobs}
        self.checkout.commit(
            {
                "AGENTS.md": AGENTS,
                "Plans.md": "".join(f"- [ ] {name}: Make {name} `cc:TODO`{tags[name]}\n" for name in tags),
                "codex-worker.toml": f'parallel = {self.workers}\ngates = [{{ name = "test", run = "true" }}]\n',
                "shared": "start\n",
                "tests/test_old.py": "def test_old():\n    assert old()\n",
            }
        )
        self._repo = Repository.locate(self.checkout.root)

    def orchestrator(self, **more):
        return codex_worker.Orchestrator(
            self.checkout.root, backend=self._backend, gate_runner=self, reviewer=self.review, **more
        )

    async def _pass_time(self, seconds):
        await anyio.sleep(seconds or self.dice.random() * self.dice.choice([0, 0.02, 0.2]))

    # The backend

    async def _take_turn(self, name, prompt, folder):
        job = self.by_name[name]
        await self._pass_time(job.seconds)
        faults = self._faults[job.name]
        if faults[:1] == ["outage"]:
            return Fault(faults.pop(0), "The provider is down.")
        self.prompts[job.name].append(prompt)
        return f"STATUS: {self._work(job, folder, faults.pop(0) if faults else None)}"

    def _work(self, job, folder, fault):
        name = job.name
        for dependency in map(self.by_name.get, job.depends):
            assert dependency.kind == "check" or (folder / self.file_of(dependency)).exists(), "it lacks a dependency"
        if job.kind == "check":
            return "already-done: it is there"
        for kind in ("bug", "half"):
            (folder / f"{kind}-{name}").unlink(missing_ok=True)
        if fault in ("bug", "half"):
            (folder / f"{fault}-{name}").write_text(f"{kind} {name}\n")
        text = f"def test_{name}():\n    assert made({len(self.prompts[name])})\n"
        (folder / self.file_of(job)).write_text(text)
        if job.kind == "held":
            (folder / ".github/workflows").mkdir(parents=True, exist_ok=True)
            (folder / f".github/workflows/{name}.yml").write_text(f"name: {name}\n")
        if job.kind == "shared":
            lines = {line for line in (folder / "shared").read_text().splitlines() if line[0] not in "<=>|"}
            (folder / "shared").write_text("".join(f"{line}\n" for line in sorted(lines | {name})))
        return "partial: more" if fault == "partial" else "expected-red" if job.red_until else "done"

    @staticmethod
    def file_of(job):
        return f"tests/test_{job.name}.py" if job.red_until else f"{job.name}.txt"

    # The gate runner

    async def run(self, job, watcher):
        watcher.started("test", None)
        files = await self._repo.files(job.commit)
        tree = await self._repo.tree_of(job.commit)
        self.gate_runs[tree] += 1
        await self._pass_time(self.gate_seconds)
        failed = self.failing(files) | ({"flaky": "tests/test_old.py"} if self.dice.random() < self.flake_rate else {})
        tests = TestResults(passed={"old"}, failed=dict.fromkeys(failed, "It failed."), files=failed)
        result = GateResult(name="test", passed=not failed, tests=tests if self.has_reports else None)
        if result.passed:
            self.green_trees.add(tree)
        watcher.ended(result)
        return GateReport(results=[result])

    def failing(self, files):
        """Each failing test, with its file."""
        failed = {name: "tests/test_old.py" for name in files if name.startswith("bug-")}
        if any(f"{name}.txt" not in files for name in self.red_until):
            failed["base"] = "tests/test_old.py"
        for job in self.jobs:
            if job.red_until and self.file_of(job) in files and f"{job.red_until}.txt" not in files:
                failed[f"test_{job.name}"] = self.file_of(job)
        return failed

    # The reviewer

    async def review(self, request):
        self.reviews[request.task.id] += 1
        await self._pass_time(self.review_seconds)
        is_half_done = f"b/half-{request.task.id}\n" in request.diff
        return [codex_worker.Remark(severity="major", message="Half of it is missing.")] * is_half_done
