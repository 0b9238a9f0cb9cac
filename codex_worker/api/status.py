"""The stored state of runs and tasks, as any process may read it at any time."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from codex_worker.options import RunOptions
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store

RunState = Literal["live", "ended", "died"]


@dataclass(frozen=True)
class Status:
    run: RunRecord | None
    """The last run."""
    live: bool
    tasks: list[TaskRecord]
    """Every task that a run has taken."""
    options: Mapping[int, RunOptions]
    """By the number of a run, for the last run of each task that is not done."""

    @property
    def state(self) -> RunState | None:
        return run_state(self.run, live=self.live) if self.run else None

    def is_in_last_run(self, task: TaskRecord) -> bool:
        return self.run is not None and task.runs[-1] == self.run.id


def read_status(folder: Path) -> Status:
    with Store(Repository.locate(folder).state_dir) as store:
        run, live = last_run(store)
        tasks = store.tasks()
        numbers = {task.runs[-1] for task in tasks if task.state != "done"}
        return Status(run, live, tasks, {number: stored_run(store, number).options for number in numbers})


def run_state(run: RunRecord, *, live: bool) -> RunState:
    if run.ended:
        return "ended"
    return "live" if live else "died"


def last_run(store: Store) -> tuple[RunRecord | None, bool]:
    """The last run, and whether one is live."""
    # A run that begins or ends as we read would pass for a dead one, so the lock is tried before and after.
    was_live = store.is_live()
    run = store.run()
    return run, was_live or store.is_live()


def last_run_with_work(store: Store) -> RunRecord | None:
    """The last run, passing over those that found no open task, unless all did."""
    last = run = store.run()
    while run and found_no_work(run):
        run = store.run(run.id - 1)
    return run or last


def found_no_work(run: RunRecord) -> bool:
    return run.exit_status == 0 and not run.keys


def stored_run(store: Store, number: int) -> RunRecord:
    """A run that a task's record names. Runs are never deleted."""
    run = store.run(number)
    assert run
    return run


def tasks_of(store: Store, run: RunRecord) -> list[TaskRecord]:
    """In plan order, and without those that `clean --unlanded` has dropped."""
    return [task for key in run.keys if (task := store.task(key))]
