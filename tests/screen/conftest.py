import anyio
import pytest

from codex_worker.config import Config
from codex_worker.gates import GateResult
from codex_worker.repo.repository import Repository
from codex_worker.screen import Screen


class Change:
    """Two commits of a real repository, and what the screen makes of the step between them."""

    def __init__(self, checkout, before, after, config, options):
        self.checkout = checkout
        self.base, self.head = checkout.commit(before), checkout.commit(after)
        self.screen = Screen(Repository.locate(checkout.root), Config(**config))
        self.seen = anyio.run(lambda: self.screen.inspect(self.base, self.head, **options))

    @property
    def rules(self):
        return [finding.rule for finding in self.seen.findings]

    @property
    def places(self):
        return [(finding.rule, finding.path, finding.line) for finding in self.seen.findings]

    def replay(self):
        """The files in which the replay differs from the change, with None for those it lacks."""
        commit = anyio.run(self.screen.replay_commit, self.base, self.head, self.seen.replay_paths)
        if not commit:
            return {}
        listed = self.checkout.git("diff", "--name-status", "--no-renames", self.head, commit).splitlines()
        changed = (line.split("\t") for line in listed)
        return {path: None if how == "D" else self.checkout.git("show", f"{commit}:{path}") for how, path in changed}

    def replay_findings(self, **failures):
        """Each failure is a gate's output, or its test results."""
        results = [
            GateResult(name=name, passed=False, **{"output" if isinstance(failure, str) else "tests": failure})
            for name, failure in failures.items()
        ]
        return anyio.run(self.screen.replay_findings, self.base, self.head, self.seen.replay_paths, results)


@pytest.fixture
def change(checkout):
    return lambda before, after, config=None, **options: Change(checkout, before, after, config or {}, options)
