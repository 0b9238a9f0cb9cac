"""The order that a plan implies without declaring it, and the search for cycles."""

import graphlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.names import natural
from codex_worker.plan.task import Task

BY_FLAG = "the plan uses [P], so only neighbouring [P] tasks run side by side"
BY_PHASE = "the plan declares no dependencies, so its phases run in order"


@dataclass(frozen=True)
class Stages:
    """Groups of tasks that run one after another."""

    rank: Mapping[str, int]
    """By task id. A task outside every stage waits for none."""
    why: str

    @classmethod
    def of(cls, document: Document, *, declared: bool) -> "Stages":
        if follows_flags(document):
            runs = groupby(document.tasks, lambda task: task.node.parent if task.label.parallel else task)
            return cls({document.ids[task]: rank for rank, (_, run) in enumerate(runs) for task in run}, BY_FLAG)
        return cls({} if declared else _by_phase(document), BY_PHASE)

    def apply(self, tasks: Sequence[Task]) -> list[Task]:
        """`tasks`, each also waiting for the stage before its own, counting only stages among `tasks`."""
        pulled = self._pulled_forward(tasks)
        staged = [task for task in tasks if task.id in self.rank and task.id not in pulled]
        staged.sort(key=lambda task: self.rank[task.id])
        ordered: dict[str, Task] = {}
        before: tuple[str, ...] = ()
        for _, group in groupby(staged, lambda task: self.rank[task.id]):
            stage = list(group)
            for task in stage if before else ():
                depends = tuple(dict.fromkeys(task.depends + before)) if task.depends else before
                ordered[task.id] = replace(task, depends=depends, inferred=self.why)
            before = tuple(task.id for task in stage)
        return [ordered.get(task.id, task) for task in tasks]

    def _pulled_forward(self, tasks: Sequence[Task]) -> set[str]:
        """Tasks that an earlier one says it needs. They leave their stage, or the inferred order would be a cycle."""
        if not self.rank:
            return set()
        depends = {task.id: task.depends for task in tasks}
        queue = [name for task in tasks for name in task.depends if self.rank[name] > self.rank[task.id]]
        pulled = set()
        while queue:
            if (name := queue.pop()) not in pulled:
                pulled.add(name)
                queue += depends.get(name, ())
        return pulled


def follows_flags(document: Document) -> bool:
    """Whether `[P]` gives the order. A few declared dependencies add to it; a plan full of them needs no other."""
    declaring = sum(bool(task.label.depends) for task in document.tasks)
    return 2 * declaring < len(document.tasks) and any(task.label.parallel for task in document.tasks)


def _by_phase(document: Document) -> dict[str, int]:
    phases = {entry: phase.split() for entry in document.entries.values() if (phase := entry.phase)}
    paths: dict[str, tuple[Entry, ...]] = {}
    for task in document.tasks:
        if path := tuple(entry for entry in (*document.above(task), task) if entry in phases):
            paths[document.ids[task]] = path
    numbers = {path: tuple(natural(phases[entry][1]) for entry in path) for path in paths.values()}
    stages = list(numbers)
    # Many plans put the newest phase on top. Numbers that restart or mix with letters give no order.
    if len(set(numbers.values())) == len(stages) and len({(phases[p[0]][0], numbers[p][0][0][0]) for p in stages}) == 1:
        stages.sort(key=numbers.__getitem__)
    ranks = {path: rank for rank, path in enumerate(stages)}
    return {name: ranks[path] for name, path in paths.items()}


def find_cycle(tasks: Sequence[Task]) -> list[str]:
    """Ids that each wait for the next, the first repeated at the end; empty when there is no cycle."""
    # A tuple that many tasks share is one node, which keeps two large phases from making a quadratic graph.
    graph: dict[Hashable, Sequence[Hashable]] = {task.id: [id(task.depends)] for task in tasks}
    graph |= {id(task.depends): task.depends for task in tasks}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        members = [name for name in reversed(error.args[1][1:]) if isinstance(name, str)]
        return [*members, members[0]]
    return []
