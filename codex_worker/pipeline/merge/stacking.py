"""The commit that a task builds on: the branch, plus the unlanded work of its dependencies and neighbours.

A *neighbour* is a change in the merge queue that the task does not depend on, but has worked on top of: because both
own the same files, or because they failed or conflicted together. It may never land.
"""

from collections.abc import Collection
from dataclasses import dataclass

from codex_worker.gates import Dependencies
from codex_worker.pipeline.checks.changes import Target
from codex_worker.pipeline.merge.merger import Merger
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import ActiveTask, Tasks
from codex_worker.pipeline.task.graph import post_order
from codex_worker.records import Key
from codex_worker.repo.repository import Repository
from codex_worker.text import one_line


@dataclass(frozen=True)
class Base:
    target: Target
    built_on: tuple[str, ...] = ()
    """The ids of the unlanded tasks that it was asked to hold."""
    neighbours: tuple[Key, ...] = ()


class Stacker:
    def __init__(self, repo: Repository, packages: Dependencies, tasks: Tasks, merger: Merger) -> None:
        self._repo = repo
        self._packages = packages
        self._tasks = tasks
        self._merger = merger

    async def base_for(self, task: ActiveTask, beside: Collection[Key] = ()) -> Base | None:
        """None if there is none for now, and the task has to wait. `beside` names new neighbours."""
        progress, queue = task.progress, self._merger.queue
        await self._merger.follow_branch()
        tip = queue.tip
        dependencies = self._dependencies(task.key)
        ids = {key: self._tasks[key].record.id for key in (*dependencies, *self._neighbours(task.key, beside))}
        outcome: Target | ActiveTask | None = None
        for neighbours, keys in self._choices(task.key, beside):
            outcome = await self._stack(keys, tip)
            if outcome is None:
                return None
            if isinstance(outcome, Target):
                return Base(outcome, tuple(ids[key] for key in (*dependencies, *neighbours)), neighbours)
        if isinstance(outcome, ActiveTask) and tip == queue.tip:
            name = outcome.assignment.task.id
            progress.stuck = on.Waiting(f"waits for a conflict of {name} to be resolved", (name,))
        return None

    def wait_for_neighbours(self, task: ActiveTask, base: Base) -> None:
        """Do nothing for the task until one of them has landed, or has left the queue."""
        queued = (key for key in base.neighbours if key in self._merger.queue.changes)
        if names := tuple(self._tasks[key].record.id for key in queued):
            task.progress.stuck = on.Waiting(f"waits for {names[0]} to land", names)

    def _choices(self, key: Key, beside: Collection[Key]) -> list[tuple[tuple[Key, ...], tuple[Key, ...]]]:
        """The task's own neighbours, and all that would be merged, in order. A later choice is for a conflict."""

        def with_neighbours(other: Key) -> list[Key]:
            return [each for each in (*self._dependencies(other), *self._neighbours(other)) if each != key]

        dependencies, neighbours = self._dependencies(key), self._neighbours(key, beside)
        choices = [
            (own, tuple(post_order([*dependencies, *own], below)))
            for own in (neighbours, ())
            for below in (self._dependencies, with_neighbours)
        ]
        return list(dict.fromkeys(choices))

    async def _stack(self, keys: Collection[Key], target: Target) -> Target | ActiveTask | None:
        """These changes on top of `target`, or the task whose change conflicts. None if one has just been sent back."""
        for key in keys:
            task = self._tasks.get(key)
            if not (task and task.progress.screened):
                return None
            change, commit = task.progress.screened.change, target.commit
            if change.paths:
                merged = await self._packages.merge(change.base, change.commit, commit)
                if merged.conflicts:
                    return task
                commit = await self._repo.scratch_commit(merged.tree, commit, one_line(task.assignment.task.title))
            target = change.on_top_of(target, commit)
        return target

    def _dependencies(self, key: Key) -> list[Key]:
        tasks = self._tasks
        return [other for other in tasks.graph.dependencies[key] if tasks[other].record.state != "done"]

    def _neighbours(self, key: Key, beside: Collection[Key] = ()) -> tuple[Key, ...]:
        record, dependencies = self._tasks[key].record, self._dependencies(key)
        built_on = set(record.work.built_on) if record.work else set()
        built_on.difference_update(self._tasks[other].record.id for other in dependencies)
        if not (built_on or beside or record.merge_with):
            return ()
        known = {*beside, *record.merge_with}.difference(dependencies)
        queued = self._merger.queue.changes
        return tuple(other for other in queued if other in known or self._tasks[other].record.id in built_on)
