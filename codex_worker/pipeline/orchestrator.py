"""The library's front door."""

import math
import os
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TypedDict, Unpack

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from pydantic import ValidationError

from codex_worker.briefing.prompts import Prompts
from codex_worker.config import BackendName, ReviewMode, explain_option
from codex_worker.errors import AlreadyRunning, CodexWorkerError, SetupError
from codex_worker.events import Event
from codex_worker.pipeline.by_hand import OpenTask
from codex_worker.pipeline.conduct import Inspect, RunResult, conduct
from codex_worker.pipeline.decisions import decide
from codex_worker.pipeline.listeners import Listener, is_worth_queueing, relay
from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.recovery import in_charge
from codex_worker.records import Decision, RunOptions, RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.review import Reviewer
from codex_worker.store import Store

HANDOVER_POLL = 0.02  # seconds


class Options(TypedDict, total=False):
    """The options of `codex-worker run`. None leaves the choice to `codex-worker.toml`."""

    tasks: Sequence[str]
    task: str | None
    parallel: int | None
    review: ReviewMode | None
    role: str | None
    branch: str | None
    backend: BackendName | None
    cluster: str | None
    token_budget: int | None
    update_plan: bool
    add_to_plan: bool


class Orchestrator:
    """Runs the plan of the repository around `folder`.

    `reviewer` sees each change that has passed its gates. `on_event` hears each event, on a thread of its own, and
    has `listener_patience` seconds to catch up once the run is over.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        *,
        reviewer: Reviewer | None = None,
        on_event: Listener | None = None,
        listener_patience: float | None = 5,
        **options: Unpack[Options],
    ) -> None:
        self._folder = Path(folder).absolute()
        self._reviewer, self._on_event, self._patience = reviewer, on_event, listener_patience
        self._streams: list[MemoryObjectSendStream[Event]] = []
        if reviewer:  # should the command go on with this run, it has no function to call and must not skip the review
            options["review"] = "pm"
        try:
            self.options = RunOptions.model_validate(options)
        except ValidationError as error:
            raise SetupError(explain_option(error)) from error

    async def run(self) -> RunResult:
        """Take the selected tasks as far as they go. Cancelling is safe: the next run goes on from there."""
        with _explained():
            return await self._conduct(lambda: Project.inspect(self._folder, self.options))

    def events(self) -> MemoryObjectReceiveStream[Event]:
        """The events of the next run, as an async stream that ends when the run does."""
        send, receive = anyio.create_memory_object_stream[Event](math.inf)
        self._streams.append(send)
        return receive

    def status(self) -> list[TaskRecord]:
        with Store(Repository.locate(self._folder).state_dir) as store:
            return store.tasks()

    async def approve(self, *ids: str) -> RunResult | None:
        """Let held changes land. A live run takes the decision and None is returned; else their run goes on here."""
        async with self._deciding() as (repo, store):
            decisions = []
            for record in map(store.named, dict.fromkeys(ids)):
                if await OpenTask(repo, record).edits():
                    raise SetupError(f"{record.id} has edits in its open worktree. `retry {record.id}` takes them.")
                decisions.append(Decision(kind="approve", key=record.key, commit=record.work and record.work.commit))
            return await self._hand_over(repo, store, decisions)

    async def retry(self, *ids: str, feedback: str = "") -> RunResult | None:
        """Send tasks back to their workers with a fresh budget of attempts. Returns as `approve` does."""
        async with self._deciding() as (repo, store):
            decisions = [
                Decision(kind="retry", key=record.key, text=feedback, edits=await OpenTask(repo, record).edits())
                for record in map(store.named, dict.fromkeys(ids))
            ]
            return await self._hand_over(repo, store, decisions)

    async def steer(self, task_id: str, text: str) -> None:
        """Say something to a worker in the middle of its turn."""
        async with self._deciding() as (repo, store):
            await self._hand_over(repo, store, [Decision(kind="steer", key=store.named(task_id).key, text=text)])

    async def cancel(self, task_id: str | None = None) -> None:
        """Cancel a task or, without an id, the live run. Work so far is kept."""
        async with self._deciding() as (repo, store):
            key = store.named(task_id).key if task_id else None
            await self._hand_over(repo, store, [Decision(kind="cancel", key=key)])

    async def _conduct(self, inspect: Inspect, earlier: RunRecord | None = None) -> RunResult:
        streams, self._streams = self._streams, []

        def emit(event: Event) -> None:
            tell_listener(event)
            for stream in streams:
                if is_worth_queueing(event, stream.statistics().current_buffer_used):
                    with suppress(anyio.BrokenResourceError):
                        stream.send_nowait(event)

        try:
            async with relay(self._on_event, self._patience) as tell_listener:
                return await conduct(inspect, self._reviewer, emit, earlier)
        finally:
            for stream in streams:
                stream.close()

    async def _hand_over(self, repo: Repository, store: Store, decisions: list[Decision]) -> RunResult | None:
        """Store the decisions, and see them carried out: by the live run, or by us as soon as there is none."""
        if not decisions:
            raise SetupError("Name at least one task. `codex-worker status` lists the ids.")
        records = [record for decision in decisions if decision.key and (record := store.task(decision.key))]
        for record, decision in zip(records, decisions, strict=False):
            decide(record, decision, Prompts(repo.root))
        if not store.folder.exists():
            return None
        with store.transaction():
            numbers = [store.post(decision) for decision in decisions]
        result = None
        try:
            while store.decisions().keys() & numbers:
                if store.is_live():
                    await anyio.sleep(HANDOVER_POLL)
                    continue
                with suppress(AlreadyRunning):
                    result = await self._carry_out(repo, store, decisions[0], records)
                    break
        finally:
            refusals = [refusal for number in numbers if (refusal := store.take_refusal(number))]
        if refusals:
            raise SetupError(" ".join(refusals))
        return result

    async def _carry_out(
        self, repo: Repository, store: Store, decision: Decision, records: list[TaskRecord]
    ) -> RunResult | None:
        if decision.kind in ("approve", "retry"):
            return await self._go_on_with(records, store)
        async with in_charge(repo, store):
            for record in records:
                store.save(decide(store.named(record.id), decision, Prompts(repo.root)))
        return None

    async def _go_on_with(self, records: list[TaskRecord], store: Store) -> RunResult:
        """Continue the run that these tasks were last in, with its options."""
        earlier = store.run(records[0].runs[-1])
        assert earlier
        options = earlier.options.model_copy(update={"branch": earlier.branch})

        async def inspect() -> Project:
            project = await Project.inspect(self._folder, options)
            for record in records:  # refuse now: a detached caller is gone once the run has begun
                project.reassign(record, store)
            return project

        return await self._conduct(inspect, earlier)

    @asynccontextmanager
    async def _deciding(self) -> AsyncIterator[tuple[Repository, Store]]:
        with _explained():
            repo = await Repository.open(self._folder)
            with Store(repo.state_dir) as store:
                yield repo, store


@contextmanager
def _explained() -> Iterator[None]:
    """A full disk shows up as either of these."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise CodexWorkerError(f"{error}. Once that is mended, the same command goes on.") from error


def run(
    folder: str | os.PathLike[str] = ".",
    *,
    reviewer: Reviewer | None = None,
    on_event: Listener | None = None,
    **options: Unpack[Options],
) -> RunResult:
    """`Orchestrator(...).run()` for code that has no event loop."""
    return anyio.run(Orchestrator(folder, reviewer=reviewer, on_event=on_event, **options).run)
