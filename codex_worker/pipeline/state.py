"""The one writer of task records, and of what a run knows: each change goes to the store, then to the listeners."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from codex_worker.events import Emit, Event, Notice, RunEnded, RunStarted, TaskChanged, TaskJoined, TaskLeft
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.transitions import Limits, transition
from codex_worker.records import Key, RunRecord, TaskRecord
from codex_worker.store import Store


def apply_stored(store: Store, record: TaskRecord, event: on.TaskEvent, limits: Limits | None = None) -> TaskRecord:
    """Store what `event` makes of `record`. Within a run, use `RunState.apply`."""
    after = transition(record, event, limits or Limits())
    if after != record:
        store.save(after)
    return after


class RunState:
    def __init__(self, store: Store, run: RunRecord, limits: Limits, listener: Emit) -> None:
        self.store = store
        self.run = run
        self.records: dict[Key, TaskRecord] = {}
        self.on_change: Callable[[Key], None] = lambda _: None
        self._limits = limits
        self._listener = listener
        self._before_start: list[Event] | None = []

    def __getitem__(self, key: Key) -> TaskRecord:
        return self.records[key]

    def apply(self, key: Key, event: on.TaskEvent) -> TaskRecord:
        before = self.records[key]
        after = self.records[key] = apply_stored(self.store, before, event, self._limits)
        if _shown(after) != _shown(before):
            waits_for = list(after.waits_for)
            self.emit(
                TaskChanged(
                    task=after.id, state=after.state, reason=after.reason, detail=after.detail, waits_for=waits_for
                )
            )
        if after != before and not isinstance(event, on.Spent):
            self.on_change(key)
        return after

    def enter(self, record: TaskRecord) -> None:
        """Make a task part of this run."""
        record = self.records[record.key] = transition(record, on.Entered(self.run.id), self._limits)
        self.store.save(record)
        if self._before_start is None:
            self._save_keys()
            self.emit(TaskJoined(task=record.id, title=record.title, state=record.state))

    def leave(self, key: Key) -> None:
        """Take a task out of this run. The store keeps it if it has work."""
        record = self.records.pop(key)
        if not record.work:
            self.store.forget(key)
        self._save_keys()
        self.emit(TaskLeft(task=record.id))

    def keep_in_order(self, keys: Iterable[Key]) -> None:
        self.records = {key: self.records[key] for key in keys if key in self.records}

    def save_run(self, run: RunRecord) -> None:
        self.run = self.store.save_run(run)

    def emit(self, event: Event) -> None:
        if self._before_start is not None:
            self._before_start.append(event)
            return
        self.store.append(self.run.id, event)
        self._listener(event)

    def warn(self, text: str, task: str | None = None) -> None:
        self.emit(Notice(level="warning", text=text, task=task))

    def start(self, started: RunStarted) -> None:
        """Begin the stream of events. What happened to tasks before this is in `started`."""
        earlier = self._before_start or []
        self._before_start = None
        self._save_keys()
        self.emit(started)
        for event in earlier:
            if not isinstance(event, TaskChanged):
                self.emit(event)

    def end(self, exit_status: int, stopped: str | None) -> None:
        for key in list(self.records):
            self.apply(key, on.Interrupted())
        self.save_run(replace(self.run, ended=time.time(), exit_status=exit_status, stopped=stopped, pauses=()))
        run = self.run
        self.emit(RunEnded(exit_status=exit_status, stopped=stopped, usage=run.usage, review_usage=run.review_usage))

    def _save_keys(self) -> None:
        self.save_run(replace(self.run, keys=tuple(self.records)))


def _shown(record: TaskRecord) -> object:
    return record.state, record.reason, record.detail
