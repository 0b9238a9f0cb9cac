"""Turning an inferred order into dependencies, and the search for cycles."""

import graphlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from codex_worker.plan.task import Task


@dataclass(frozen=True)
class Stages:
    """Groups of tasks that run one after another."""

    rank: Mapping[str, int] = field(default_factory=dict)
    """By task id. A task outside every stage waits for none."""
    why: str = ""
    exempt: frozenset[str] = frozenset()
    """Tasks that wait only for what they declare. The next stage still waits for them."""

    def apply(self, tasks: Sequence[Task]) -> list[Task]:
        """`tasks`, each also waiting for the stage before its own, counting only stages among `tasks`."""
        ordered: dict[str, Task] = {}
        before: tuple[str, ...] = ()
        for stage in self._stages(tasks):
            waiting = [task for task in stage if task.id not in self.exempt]
            ordered |= {task.id: self._after(before, task) for task in waiting}
            names = tuple(task.id for task in stage)
            before = names if waiting else before + names
        return [ordered.get(task.id, task) for task in tasks]

    def _stages(self, tasks: Sequence[Task]) -> list[list[Task]]:
        pulled = self._pulled_forward(tasks)
        staged = [task for task in tasks if task.id in self.rank and task.id not in pulled]
        staged.sort(key=self._rank)
        return [list(stage) for _, stage in groupby(staged, self._rank)]

    def _rank(self, task: Task) -> int:
        return self.rank[task.id]

    def _after(self, before: tuple[str, ...], task: Task) -> Task:
        if not before:
            return task
        depends = tuple(dict.fromkeys(task.depends + before)) if task.depends else before
        return replace(task, depends=depends, inferred=self.why)

    def _pulled_forward(self, tasks: Sequence[Task]) -> set[str]:
        """Tasks that an earlier one says it needs. They leave their stage, or the inferred order would be a cycle."""
        if not self.rank:
            return set()
        depends = {task.id: task.depends for task in tasks}
        queue = [name for task in tasks for name in task.depends if self.rank[name] > self._rank(task)]
        pulled = set()
        while queue:
            name = queue.pop()
            if name not in pulled:
                pulled.add(name)
                queue += depends.get(name, ())
        return pulled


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
