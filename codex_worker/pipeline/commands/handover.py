"""Getting a decision carried out: by the live run, or by the caller as soon as there is none."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from codex_worker.briefing.prompts import Prompts
from codex_worker.errors import AlreadyRunning, CodexWorkerError, SetupError
from codex_worker.pipeline.commands.decisions import decide
from codex_worker.pipeline.execute import Inspect
from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.recovery import in_charge
from codex_worker.pipeline.result import RunResult
from codex_worker.pipeline.state import apply_stored
from codex_worker.records import Decision, RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store

POLL = 0.02  # seconds

Resume = Callable[[Inspect, RunRecord], Awaitable[RunResult]]


class Handover:
    def __init__(self, folder: Path, repo: Repository, store: Store, resume: Resume) -> None:
        self._folder = folder
        self._repo = repo
        self._store = store
        self._resume = resume
        self._prompts = Prompts(repo.project)

    async def submit(self, decisions: Sequence[Decision]) -> RunResult | None:
        """The result of the run that was resumed for them, if one was."""
        store = self._store
        if not decisions:
            raise SetupError("Name at least one task. `codex-worker status` lists the ids.")
        for record, decision in self._with_records(decisions):
            decide(record, decision, self._prompts)
        if not store.folder.exists():
            return None
        with store.transaction():
            numbers = [store.post(decision) for decision in decisions]
        try:
            result = await self._wait(numbers, decisions)
        finally:
            refusals = " ".join(refusal for number in numbers if (refusal := store.take_refusal(number)))
        if refusals:  # status 2 would say that nothing was changed
            raise CodexWorkerError(refusals) if result else SetupError(refusals)
        return result

    async def _wait(self, numbers: list[int], decisions: Sequence[Decision]) -> RunResult | None:
        while self._store.decisions().keys() & numbers:
            if self._store.is_live():
                await anyio.sleep(POLL)
                continue
            with suppress(AlreadyRunning):
                return await self._carry_out(decisions)
        return None

    async def _carry_out(self, decisions: Sequence[Decision]) -> RunResult | None:
        if decisions[0].kind in ("approve", "retry"):
            return await self._resume_run([record for record, _ in self._with_records(decisions)])
        async with in_charge(self._repo, self._store):
            for record, decision in self._with_records(decisions):
                if event := decide(record, decision, self._prompts):
                    apply_stored(self._store, record, event)
        return None

    async def _resume_run(self, records: list[TaskRecord]) -> RunResult:
        """Go on with the latest run that one of these tasks was in, under its options."""
        earlier = self._store.run(max(record.runs[-1] for record in records))
        assert earlier

        async def inspect() -> Project:
            project = await Project.resume(self._folder, earlier)
            for record in records:  # refuse now: a detached caller is gone once the run has begun
                if record.state != "done":
                    project.reassign(record, self._store)
            return project

        return await self._resume(inspect, earlier)

    def _with_records(self, decisions: Sequence[Decision]) -> list[tuple[TaskRecord, Decision]]:
        return [(record, each) for each in decisions if each.key and (record := self._store.task(each.key))]
