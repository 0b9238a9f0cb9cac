"""A gate run is a function from a commit to results. It takes and returns plain values, so it can run anywhere."""

from typing import Protocol

from codex_worker.config import Gate
from codex_worker.values import Value

SETUP = "setup"
"""The name of the result that stands for a failed set-up."""


class GateJob(Value):
    commit: str
    extra: tuple[Gate, ...] = ()
    """Gates to run after the runner's own, such as the `Verify:` commands of tasks."""
    skip: frozenset[str] = frozenset()
    """The names of gates whose results nobody needs."""


class TestResults(Value):
    """What one gate's report says of each test. Names are the same from one worktree and run to the next."""

    __test__ = False

    passed: frozenset[str] = frozenset()
    failed: dict[str, str] = {}
    """Each with the useful part of its failure."""
    files: dict[str, str] = {}
    """The file of each failed test, from the repository's root, where the runner tells."""
    renamed: frozenset[str] = frozenset()
    """Those of `passed` that another run of the same tree did not have, as when a name holds a random value."""

    @property
    def ran(self) -> frozenset[str]:
        return self.passed.union(self.failed)

    def missing_from(self, other: "TestResults") -> list[str]:
        """The tests that passed here and did not run there."""
        return sorted(self.passed - self.renamed - other.ran)


class GateResult(Value):
    name: str
    passed: bool
    output: str = ""
    """The useful part of what a failed gate printed, fit to send to a worker."""
    seconds: float = 0
    timed_out: bool = False
    changed: tuple[str, ...] = ()
    """The tracked files that it changed, which fails a gate."""
    is_style: bool = False
    """It is named like a linter, reported no tests, and left no file that a later gate might need."""
    tests: TestResults | None = None
    """None unless there is a whole, fresh report that accounts for the gate's outcome."""
    why_no_tests: str = ""
    """Why `tests` is None, as a clause about the gate: "it ran out of time"."""


class GateReport(Value):
    results: list[GateResult]

    @property
    def failing(self) -> frozenset[str]:
        return frozenset(result.name for result in self.results if not result.passed)

    @property
    def green(self) -> bool:
        return not self.failing


class GateWatcher(Protocol):
    """Follows a run. Each gate, and a set-up that has work to do, starts, prints and ends."""

    def started(self, gate: str, node: str | None) -> None: ...

    def output(self, data: bytes) -> None: ...

    def ended(self, result: GateResult) -> None: ...


class GateRunner(Protocol):
    @property
    def slots(self) -> int:
        """How many jobs it should be given at once."""

    @property
    def fingerprint(self) -> str:
        """Stands for all that decides a result, other than the tree."""

    async def run(self, job: GateJob, watcher: GateWatcher) -> GateReport:
        """Run the gates on a commit, whether or not one fails. Cancelling ends their processes."""


class Unwatched:
    """A watcher for when only the report matters."""

    def started(self, gate: str, node: str | None) -> None:
        pass

    def output(self, data: bytes) -> None:
        pass

    def ended(self, result: GateResult) -> None:
        pass
