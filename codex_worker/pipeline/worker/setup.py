"""Before a turn: the commit that it starts from, how its worker is set up, and its prompt."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from codex_worker.briefing.prompts import Briefing, Prompts
from codex_worker.gates import Dependencies
from codex_worker.pipeline.merge.stacking import Base, Stacker
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import ActiveTask
from codex_worker.pipeline.task.assignment import Assignment
from codex_worker.pipeline.worker.pool import WorkerSpec
from codex_worker.pipeline.worker.saving import pinned_agents_file, with_tree
from codex_worker.records import Key, TaskRecord, Work
from codex_worker.repo.merging import subjects
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree

MAX_INFERRED_ANSWERS = 10


@dataclass(frozen=True)
class Start:
    work: Work
    feedback: str = ""
    caught_up: tuple[str, ...] = ()
    """The subjects of what its base has gained."""


class TurnSetup:
    def __init__(
        self,
        repo: Repository,
        state: RunState,
        stacker: Stacker,
        packages: Dependencies,
        prompts: Prompts,
        agents_file: bytes,
    ) -> None:
        self.agents_file = agents_file
        self._repo = repo
        self._state = state
        self._stacker = stacker
        self._packages = packages
        self._prompts = prompts

    async def start(self, task: ActiveTask, beside: Collection[Key]) -> Start | on.Accepted | None:
        """The work so far, on the newest commit. `Accepted` if no turn is needed after all, None if it has to wait."""
        if not (base := await self._stacker.base_for(task, beside)):
            return None
        record, commit = task.record, base.target.commit
        if record.work and not record.work.is_empty and not task.assignment.role.read_only:
            return await self._rebased(record, record.work, base)
        left_out = record.work.left_out if record.work else None
        work = Work(base=commit, commit=commit, built_on=base.built_on, left_out=left_out)
        return Start(work, record.feedback, await self._gained(record.work, commit))

    def first_spec(self, assignment: Assignment) -> WorkerSpec:
        return WorkerSpec(assignment.role, assignment.instructions, self.agents_file)

    async def spec(self, task: ActiveTask) -> WorkerSpec:
        record, spec = task.record, self.first_spec(task.assignment)
        if record.escalated:
            spec = replace(spec, role=spec.role.with_higher_effort())
        if not record.thread:
            return spec
        agents_file = await pinned_agents_file(self._repo, self._state.store, record)
        return replace(spec, agents_file=agents_file, thread=record.thread.id)

    def prompt(self, assignment: Assignment, before: TaskRecord, start: Start, worktree: Worktree) -> str:
        thread = before.thread
        has_moved = thread and before.folder and Path(before.folder) != worktree.folder
        briefing = Briefing(
            task=assignment.task,
            plan=assignment.plan,
            briefed=bool(thread and thread.briefed),
            proven=bool(thread and thread.proof),
            read_only=assignment.role.read_only,
            answers=self._answers(assignment),
            base_failures=self._state.run.base_failures,
            has_work=not start.work.is_empty,
            reworded=bool(thread and before.reworded),
            failures=before.failures if before.escalated else (),
            moved_to=worktree.path if has_moved else None,
            caught_up=start.caught_up,
            feedback=start.feedback,
        )
        return self._prompts.turn(briefing)

    async def _rebased(self, record: TaskRecord, work: Work, base: Base) -> Start | on.Accepted:
        commit, feedback = base.target.commit, record.feedback
        merged = await self._packages.merge(work.base, work.commit, commit)
        if merged.conflicts and not record.has_conflict:  # the merge queue lets one task at a time resolve a file
            return Start(work, feedback)
        if merged.conflicts:
            conflict = self._prompts.feedback("conflict", paths=sorted(merged.conflicts), messages=merged.messages)
            feedback = f"{conflict}\n\n{feedback}".strip()
        elif record.has_conflict and not (feedback or record.reworded):
            return on.Accepted(work.claim)
        moved = replace(work, base=commit, built_on=base.built_on)
        moved = await with_tree(self._repo, record, moved, merged.tree, f"turn-{record.turns}-merged")
        return Start(moved, feedback, await self._gained(work, commit))

    async def _gained(self, work: Work | None, base: str) -> tuple[str, ...]:
        if not work or await self._repo.tree_of(work.base) == await self._repo.tree_of(base):
            return ()
        gained = await subjects(self._repo, work.base, base)
        # A dependency that it was built on may have landed since, as another commit with that title in its subject.
        had = [title.lower() for title in await subjects(self._repo, base, work.base)]
        return tuple(subject for subject in gained if not any(title in subject.lower() for title in had))

    def _answers(self, assignment: Assignment) -> dict[str, str]:
        """What the workers of its dependencies reported. An inferred order may name very many."""
        keys = [dependency.key for dependency in assignment.depends]
        if assignment.task.inferred:
            keys = keys[-MAX_INFERRED_ANSWERS:]
        records = filter(None, map(self._state.store.task, keys))
        return {record.id: record.account for record in records if record.account}
