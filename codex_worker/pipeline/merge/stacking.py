"""The commit that a task builds on: the branch, plus the unlanded work of its dependencies."""

from collections.abc import Collection, Iterable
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


class Stacker:
    def __init__(self, repo: Repository, packages: Dependencies, tasks: Tasks, merger: Merger) -> None:
        self._repo = repo
        self._packages = packages
        self._tasks = tasks
        self._merger = merger

    async def base_for(self, task: ActiveTask, beside: Collection[Key] = ()) -> Base | None:
        """None if there is none for now, and the task has to wait. `beside` names further changes to build on."""
        progress = task.progress
        await self._merger.follow_branch()
        target = self._merger.queue.tip
        direct = [*self._builds_on(task.key), *beside]
        keys = post_order(direct, lambda key: [other for other in self._builds_on(key) if other != task.key])
        below = [self._tasks[key] for key in keys]
        changes = [each.progress.screened.change for each in below if each.progress.screened]
        if len(changes) < len(below):  # one was sent back a moment ago
            return None
        built_on = tuple(dict.fromkeys(self._tasks[key].record.id for key in direct))

        for each, change in zip(below, changes, strict=True):
            name, title = each.assignment.task.id, each.assignment.task.title
            commit = target.commit
            if change.paths:
                merged = await self._packages.merge(change.base, change.commit, commit)
                if merged.conflicts:
                    progress.stuck = on.Waiting(f"waits for a conflict of {name} to be resolved", (name,))
                    return None
                commit = await self._repo.scratch_commit(merged.tree, commit, one_line(title))
            target = change.on_top_of(target, commit)
        return Base(target, built_on)

    def _builds_on(self, key: Key) -> Iterable[Key]:
        tasks = self._tasks
        yield from (other for other in tasks.graph.dependencies[key] if tasks[other].record.state != "done")
        yield from (other for other in tasks[key].record.merge_with if other in self._merger.queue.changes)
