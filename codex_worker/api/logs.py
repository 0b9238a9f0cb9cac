"""The stored events and gate output of runs, whichever process executes or executed them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from codex_worker.api.status import RunState, last_run, last_run_with_work, run_state, stored_run
from codex_worker.errors import SetupError
from codex_worker.events import Event, RunEnded
from codex_worker.records import RunRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store

POLL = 0.1  # seconds


@dataclass(frozen=True)
class RunLog:
    """The log of one run. Each call reads it anew, as the run may still be going."""

    state_dir: Path
    number: int
    task: str | None = None
    """The id of the task that it was asked for. It still has the events of all tasks."""

    def record(self) -> RunRecord:
        with Store(self.state_dir) as store:
            return stored_run(store, self.number)

    def state(self) -> RunState:
        with Store(self.state_dir) as store:
            last, live = last_run(store)
            run = stored_run(store, self.number)
        return run_state(run, live=live and last is not None and last.id == run.id)

    def is_last(self) -> bool:
        with Store(self.state_dir) as store:
            return store.run(self.number + 1) is None

    def events(self) -> Iterator[Event]:
        """Those so far. There are none if the run died as it began, or if `clean` has removed them."""
        with Store(self.state_dir) as store:
            for _, event in store.events(self.number):
                yield event

    def follow(self) -> Iterator[list[Event]]:
        """The events so far and then, every moment, those that are new, until the run has ended or died."""
        seen = 0
        with Store(self.state_dir) as store:
            while True:
                # Asked first, so that the last look misses nothing. The record ends before the events do.
                going = store.is_live() and store.run(self.number + 1) is None
                batch = dict(store.events(self.number, seen))
                seen = max(batch, default=seen)
                yield list(batch.values())
                if not going or isinstance(batch.get(seen), RunEnded):
                    return
                time.sleep(POLL)

    def gate_log(self, job: int) -> Path:
        """The file with what the gates of one job printed."""
        with Store(self.state_dir) as store:
            return store.gate_log(self.number, job)


def find_logs(folder: Path, task_id: str | None = None) -> list[RunLog]:
    """The logs of a task's runs, oldest first. Without an id, that of the last run that had a task."""
    state_dir = Repository.locate(folder).state_dir
    with Store(state_dir) as store:
        last = last_run_with_work(store)
        if not last:
            raise SetupError("There are no logs, as there has been no run. Start one with `codex-worker run`.")
        if task_id is None:
            return [RunLog(state_dir, last.id)]
        record = store.named(task_id)
    return [RunLog(state_dir, number, record.id) for number in record.runs]


def last_log(folder: Path) -> RunLog | None:
    """The log of the last run, even if that had no task."""
    state_dir = Repository.locate(folder).state_dir
    with Store(state_dir) as store:
        run = store.run()
    return RunLog(state_dir, run.id) if run else None
