"""How a run ended."""

from collections.abc import Collection
from dataclasses import dataclass

from codex_worker.options import RunOptions
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.values import Usage


@dataclass(frozen=True)
class RunResult:
    run: RunRecord
    tasks: list[TaskRecord]
    question: str | None = None
    """What the caller should ask its user: whether a task from outside the plan belongs in it."""

    @property
    def exit_status(self) -> int:
        """0: all done. 1: something failed or is blocked, or the run was stopped. 3: only reviews are outstanding."""
        assert self.run.exit_status is not None
        return self.run.exit_status

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    @property
    def stopped(self) -> str | None:
        """Why the run ended with work left, if it did."""
        return self.run.stopped

    @property
    def usage(self) -> Usage:
        return self.run.usage

    @property
    def options(self) -> RunOptions:
        return self.run.options


def exit_status(tasks: Collection[TaskRecord], stopped: str | None) -> int:
    """The one source of the status of a run that has begun, and was not interrupted."""
    left = [task for task in tasks if task.state != "done"]
    if stopped or any(task.state in ("failed", "blocked", "cancelled") for task in left):
        return 1
    if any(task.state == "review" or task.behind_holds for task in left):
        return 3
    return 1 if left else 0
