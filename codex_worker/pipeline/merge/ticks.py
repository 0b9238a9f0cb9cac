"""Keeping the plan's marks up to date: in the user's checkout, or in the commits that land."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import anyio

from codex_worker.concurrency import Bell
from codex_worker.errors import SetupError
from codex_worker.events import Emit, Notice
from codex_worker.pipeline.preflight import Project
from codex_worker.plan import Plan, PlanFile, Task
from codex_worker.plan.task import Progress
from codex_worker.repo.repository import FILE, Blob, Repository


@dataclass(frozen=True)
class TickPlaces:
    in_commits: bool = False
    in_checkout: bool = False
    is_tracked: bool = False
    """Each branch has a copy of the plan."""

    @classmethod
    async def choose(cls, project: Project) -> Self:
        is_tracked = await _read(project.repo, project.start, project.plan_path) is not None
        if not (project.options.update_plan and project.plan_file.path.exists()):
            return cls(is_tracked=is_tracked)
        is_elsewhere = project.branch != project.checked_out
        if is_tracked and (is_elsewhere or project.options.branch or project.config.commit_ticks):
            return cls(in_commits=True, in_checkout=not is_elsewhere, is_tracked=True)
        return cls(in_checkout=True, is_tracked=is_tracked)


class Ticks:
    def __init__(self, project: Project, places: TickPlaces, emit: Emit) -> None:
        self.places = places
        self._repo = project.repo
        self._file: PlanFile = project.plan_file
        self._path = project.plan_path
        self._checked_out = project.checked_out
        self._emit = emit
        self._due: dict[str, Progress] = {}
        self._bell = Bell()

    # In the checkout

    def mark(self, task: Task, progress: Progress) -> None:
        if self.places.in_checkout and task.line:
            self._due[task.key] = progress
            self._bell.ring()

    async def serve(self) -> None:
        try:
            while True:
                await self._bell.wait()
                await self._write()
        finally:
            with anyio.CancelScope(shield=True):
                await self._write()
                if "done" in self._due.values():
                    self._warn(f"you have left {self._checked_out}. The next run there ticks what has landed")

    async def is_own_copy(self) -> bool:
        """False while the user is on another branch, so that the file is that branch's copy of the plan."""
        return not self.places.is_tracked or await self._repo.current_branch() == self._checked_out

    async def _write(self) -> None:
        """If it fails the store still knows, and the next run tries again."""
        if not (self._due and await self.is_own_copy()):
            return
        due, self._due = self._due, {}
        try:
            self._file.mark(due)
        except (SetupError, OSError) as error:
            self._warn(str(error))

    def _warn(self, why: str) -> None:
        self._emit(Notice(level="warning", text=f"The plan was not updated: {why}"))

    # In commits

    async def branch_plan(self, commit: str) -> Plan | None:
        """The branch's copy of the plan, if the ticks are there and not in the checkout."""
        if self.places.in_checkout or not self.places.in_commits:
            return None
        data = await _read(self._repo, commit, self._path)
        try:
            return None if data is None else self._file.parse(data)
        except SetupError:
            return None

    async def marked_tree(self, tree: str, tasks: Iterable[Task], progress: Progress) -> str:
        """`tree` with these tasks marked in its copy of the plan."""
        if not self.places.in_commits or (data := await _read(self._repo, tree, self._path)) is None:
            return tree
        states = dict.fromkeys((task.key for task in tasks), progress)
        marked = await anyio.to_thread.run_sync(self._file.marked, data, states)
        if marked == data:
            return tree
        return await self._repo.edited_tree(tree, {self._path: Blob(FILE, await self._repo.write(marked))})

    # Landing a change of the plan, while the user's copy holds our marks

    async def kept_when_landing(self, old: str, new: str, *, edits_plan: bool) -> tuple[str, ...]:
        """The plan's path, if a landing is to leave that file to us."""
        if not (self.places.in_checkout and self.places.is_tracked and await self.is_own_copy()):
            return ()
        if not edits_plan:
            return (self._path,) if self.places.in_commits else ()
        before, after = await _read(self._repo, old, self._path), await _read(self._repo, new, self._path)
        has_only_marks = before is not None and self._with_our_marks(before) == self._file.path.read_bytes()
        return (self._path,) if has_only_marks and after is not None else ()

    async def take_over_edit(self, new: str) -> None:
        """Bring the checkout's file to the landed text, with the marks that it has now."""
        if (data := await _read(self._repo, new, self._path)) is not None:
            self._file.path.write_bytes(self._with_our_marks(data))

    def _with_our_marks(self, data: bytes) -> bytes:
        states: dict[str, Progress] = {}
        for task in self._file.parse(self._file.path.read_bytes()).tasks:
            if task.state == "wip" or task.state == "done":
                states[task.key] = task.state
        return self._file.marked(data, states)


async def _read(repo: Repository, tree: str, path: str) -> bytes | None:
    name = f"{tree}:{path}"
    return None if path.startswith("../") else (await repo.read([name])).get(name)
