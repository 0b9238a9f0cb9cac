"""The tasks of a run, with what the run knows of each besides its record."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from heapq import heappop, heappush

from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task.assignment import Assignment
from codex_worker.pipeline.task.graph import TaskGraph
from codex_worker.pipeline.task.steps import Progress, Situation, Standing
from codex_worker.records import Key, TaskRecord


@dataclass
class ActiveTask:
    assignment: Assignment
    _state: RunState
    outside: Standing = field(default_factory=Standing)
    """That of its dependencies which this run has not taken."""
    dependencies: Standing = field(default_factory=Standing)
    standing: Standing = field(default_factory=lambda: Standing.without_work(""))
    """As its dependants last heard it."""
    progress: Progress = field(default_factory=Progress)
    """Replaced when the work is, so that a step which ends late writes to one that nobody reads."""

    @property
    def key(self) -> Key:
        return self.assignment.key

    @property
    def record(self) -> TaskRecord:
        return self._state[self.key]

    @property
    def situation(self) -> Situation:
        return Situation(self.record, self.progress, self.dependencies)

    def forget_screening(self) -> None:
        self.progress = Progress(parked=self.progress.parked, stuck=self.progress.stuck)


class Tasks(Mapping[Key, ActiveTask]):
    """Tells one listener of each task that has changed, dependencies first, until nothing changes any more."""

    def __init__(self) -> None:
        self.graph = TaskGraph({}, {})
        self.listener: Callable[[ActiveTask], None] = lambda _: None
        self._tasks: dict[Key, ActiveTask] = {}
        self._changed: set[Key] = set()
        self._next_up: list[tuple[int, Key]] = []
        self._batches = 0

    def __getitem__(self, key: Key) -> ActiveTask:
        return self._tasks[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)

    def replace_all(self, tasks: list[ActiveTask], dependencies: Mapping[Key, tuple[Key, ...]]) -> None:
        self._tasks = {task.key: task for task in tasks}
        # Nobody knows how long a turn will take. The length of its brief, in lines, is the only hint there is.
        sizes = {task.key: task.assignment.task.body.count("\n") for task in tasks}
        self.graph = TaskGraph(dependencies, sizes)
        self._changed, self._next_up = set(), []
        self.changed(*self._tasks)

    def changed(self, *keys: Key) -> None:
        with self.batch():
            for key in keys:
                if key in self._tasks and key not in self._changed:
                    self._changed.add(key)
                    heappush(self._next_up, (self.graph.position[key], key))

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Tell the listener only at the end of the block, which must not await."""
        self._batches += 1
        try:
            yield
            while self._batches == 1 and self._next_up:
                _, key = heappop(self._next_up)
                self._changed.remove(key)
                self.listener(self._tasks[key])
        finally:
            self._batches -= 1
