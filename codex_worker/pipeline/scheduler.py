"""Which task begins next, and which gets a free worker. Pure: it is told what happened, and starts nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from functools import cache
from graphlib import TopologicalSorter

from codex_worker.plan import Task
from codex_worker.screen import globs_overlap
from codex_worker.values import State

DEAD_ENDS: frozenset[State] = frozenset({"failed", "blocked", "cancelled"})


class Scheduler:
    """A task waits, then is live until it ends or stalls. While live, it asks for a worker for each turn."""

    def __init__(self, workers: int) -> None:
        self.waiting: set[str] = set()
        self.live: set[str] = set()
        self.working: set[str] = set()
        self._workers = workers
        self._tasks: dict[str, Task] = {}
        self._asking: set[str] = set()
        self._has_worked: set[str] = set()
        self._order: list[str] = []
        self._globs_overlap = cache(globs_overlap)
        self._rank: dict[str, int] = {}

    def add(self, tasks: Iterable[Task]) -> None:
        """Make tasks known. They must hold no cycle."""
        self._tasks |= {task.id: task for task in tasks}
        known = {name: [dep for dep in task.depends if dep in self._tasks] for name, task in self._tasks.items()}
        self._order = list(TopologicalSorter(known).static_order())
        chain: dict[str, int] = defaultdict(int)
        fan_out: dict[str, int] = defaultdict(int)
        for name in reversed(self._order):
            for dependency in known[name]:
                chain[dependency] = max(chain[dependency], chain[name] + 1)
                fan_out[dependency] += fan_out[name] + 1
        # Nobody knows how long a turn will take. The length of its brief, in lines, is the only hint there is.
        ranked = sorted(self._tasks, key=lambda n: (-chain[n], -fan_out[n], -self._tasks[n].body.count("\n")))
        self._rank = {name: rank for rank, name in enumerate(ranked)}

    def begin(self, available: Set[str]) -> list[str]:
        """The waiting tasks that become live, given those whose work can be built on. Most urgent first."""
        begun = []
        for name in sorted(self.waiting, key=self._rank.__getitem__):
            if self.is_supported(name, available) and not self._overlaps(name, self.live, ignoring=available):
                self.waiting.remove(name)
                self.live.add(name)
                begun.append(name)
        return begun

    def is_supported(self, name: str, available: Set[str]) -> bool:
        return all(dependency in available for dependency in self._tasks[name].depends)

    def is_awaited(self, name: str) -> bool:
        """Whether no turn is left to take, or some task waits for `name` and for no turn of another."""
        if not (turns := self.working | self._asking):
            return True
        turns |= self.waiting
        depends = (self._tasks[other].depends for other in self.waiting)
        return any(name in names and turns.isdisjoint(names) for names in depends)

    def end(self, name: str) -> None:
        self.live.discard(name)
        self.release(name)

    def ask(self, name: str) -> None:
        self._asking.add(name)

    def release(self, name: str) -> None:
        self._asking.discard(name)
        self.working.discard(name)

    def grant(self) -> list[str]:
        """The tasks that get a worker now. Finishing what was begun goes before beginning more."""
        granted: list[str] = []
        for name in sorted(self._asking, key=self._urgency) if len(self.working) < self._workers else ():
            if len(self.working) < self._workers and not self._overlaps(name, self.working):
                self._asking.remove(name)
                self.working.add(name)
                self._has_worked.add(name)
                granted.append(name)
        return granted

    def upcoming(self) -> list[str]:
        """The tasks that have yet to take their first turn, in the order in which they probably will."""
        return sorted(self._asking - self._has_worked, key=self._urgency) + sorted(self.waiting, key=self._urgency)

    def doomed(self, states: Mapping[str, State]) -> dict[str, str]:
        """The waiting tasks that cannot begin in this run, each with the dependency that is in its way."""
        doomed: dict[str, str] = {}
        for name in (name for name in self._order if name in self.waiting):
            for dependency in self._tasks[name].depends:
                stuck = dependency in doomed if dependency in self.waiting else states[dependency] in DEAD_ENDS
                if stuck:
                    doomed.setdefault(name, dependency)
        return doomed

    def _urgency(self, name: str) -> tuple[bool, int]:
        return name not in self._has_worked, self._rank[name]

    def _overlaps(self, name: str, others: Set[str], ignoring: Set[str] = frozenset()) -> bool:
        owns = self._tasks[name].owns
        rivals = (self._tasks[other].owns for other in others if other not in ignoring)
        return bool(owns) and any(theirs and self._globs_overlap(owns, theirs) for theirs in rivals)
