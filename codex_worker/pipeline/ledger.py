"""The one writer of what a run knows: each change goes to the store, then to the listeners, then to the plan."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from codex_worker.errors import SetupError
from codex_worker.events import Emit, Event, Notice, RunStarted, TaskChanged
from codex_worker.plan import PlanFile, Task
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.store import Store
from codex_worker.text import one_line
from codex_worker.values import Reason, State


class Ledger:
    def __init__(
        self, store: Store, run: RunRecord, plan: PlanFile | None, listener: Emit, on_change: Callable[[], None]
    ) -> None:
        self.store = store
        self.run = run
        self.records: dict[str, TaskRecord] = {}
        self._early: list[Event] | None = []
        self._plan = plan
        self._listener = listener
        self._on_change = on_change

    def __getitem__(self, key: str) -> TaskRecord:
        return self.records[key]

    def emit(self, event: Event) -> None:
        if self._early is not None:
            self._early.append(event)
            return
        self.store.append(self.run.id, event)
        self._listener(event)

    def enter(self, record: TaskRecord) -> None:
        """Make a task part of this run."""
        runs = record.runs if self.run.id in record.runs else (*record.runs, self.run.id)
        self.records[record.key] = record = record.model_copy(update={"runs": runs})
        self.store.save(record)
        if self._early is None:
            self._save_keys()

    def open(self, started: RunStarted) -> None:
        """Begin the stream of events. What happened to tasks before this is in `started`."""
        early, self._early = self._early or [], None
        self._save_keys()
        for event in (started, *(event for event in early if not isinstance(event, TaskChanged))):
            self.emit(event)

    def unlanded(self, tasks: Iterable[Task]) -> frozenset[str]:
        """The keys of those that are in this run and not done."""
        return frozenset(task.key for task in tasks if task.key in self.records and self[task.key].state != "done")

    def update(self, key: str, **changes: object) -> None:
        self.put(self.records[key].model_copy(update=changes))

    def put(self, record: TaskRecord) -> None:
        before = self.records[record.key]
        if record == before:
            return
        self.store.save(record)
        self.records[record.key] = record
        if (before.state, before.reason, before.detail) != (record.state, record.reason, record.detail):
            self.emit(TaskChanged(task=record.id, state=record.state, reason=record.reason, detail=record.detail))
            self._on_change()

    def move(self, key: str, state: State, reason: Reason | None = None, detail: str = "", **changes: object) -> None:
        self.update(key, state=state, reason=reason, detail=one_line(detail, 500), **changes)

    def finish(self, commits: Mapping[str, str | None]) -> None:
        """These tasks are done, each with its commit on the branch or, for a read-only one, its answer stored."""
        with self.store.transaction():
            for key, commit in commits.items():
                self.move(key, "done", landed=commit)
            if any(commits.values()):
                self.store.set_landing(None)
        self.mark(commits, "done")

    def already_done(self, key: str) -> None:
        text = "It was done by an earlier run. To have it done again, reword it."
        self.emit(Notice(task=self[key].id, text=text))
        self.mark([key], "done")

    def mark(self, keys: Iterable[str], state: Literal["wip", "done"]) -> None:
        """Edit the plan. If that fails the store still knows, and the next run tries again."""
        try:
            if self._plan and (states := dict.fromkeys(keys, state)):
                self._plan.mark(states)
        except (SetupError, OSError) as error:
            self.emit(Notice(level="warning", text=f"The plan was not updated: {error}"))

    def _save_keys(self) -> None:
        self.run = self.store.save_run(self.run.model_copy(update={"keys": tuple(self.records)}))
