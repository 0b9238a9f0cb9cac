"""Starting a run, and deciding on its tasks."""

import math
import os
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from codex_worker.config import parse_options
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.events import Emit, Event
from codex_worker.gates import GateRunner
from codex_worker.pipeline.commands.by_hand import OpenTask
from codex_worker.pipeline.commands.handover import Handover
from codex_worker.pipeline.commands.selection import failed_tasks, select, split_commit
from codex_worker.pipeline.commands.undo import undo
from codex_worker.pipeline.execute import Inspect, Seams, execute
from codex_worker.pipeline.listeners import Listener, is_worth_queueing, relay
from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.result import RunResult
from codex_worker.records import Decision, RunRecord
from codex_worker.repo.repository import Repository
from codex_worker.review import Reviewer
from codex_worker.store import Store
from codex_worker.text import valid_unicode


class RunControl:
    """Runs the plan of the repository around `folder`. `options` are the fields of `RunOptions`.

    `reviewer` sees each change that has passed its gates. `on_event` hears each event, on a thread of its own, and
    has `listener_patience` seconds to catch up once the run is over. `backend` is a name, or a `Backend` of your own.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        *,
        reviewer: Reviewer | None = None,
        gate_runner: GateRunner | None = None,
        on_event: Listener | None = None,
        listener_patience: float | None = 5,
        **options: Any,
    ) -> None:
        self._folder = Path(folder).absolute()
        self._on_event = on_event
        self._patience = listener_patience
        self._streams: list[MemoryObjectSendStream[Event]] = []
        backend = options.pop("backend") if hasattr(options.get("backend"), "session") else None
        self._seams = Seams(reviewer, backend, gate_runner)
        if reviewer:  # should the command resume this run, it has no function to call and must not skip the review
            options["review"] = "pm"
        if isinstance(options.get("plan"), os.PathLike):
            options["plan"] = os.fspath(options["plan"])
        self.options = parse_options(options)
        if self.options.task:
            self.options = replace(self.options, task=valid_unicode(self.options.task))

    async def run(self) -> RunResult:
        """Take the selected tasks as far as they go. Cancelling is safe: the next run resumes from there."""
        with _explained():
            return await self._execute(lambda: Project.inspect(self._folder, self.options))

    def events(self) -> MemoryObjectReceiveStream[Event]:
        """The events of the next run, as an async stream that ends when the run does."""
        send, receive = anyio.create_memory_object_stream[Event](math.inf)
        self._streams.append(send)
        return receive

    async def approve(self, *ids: str) -> RunResult | None:
        """Let held changes land. `ID@COMMIT` approves that commit only.

        A live run takes the decision and None is returned. Otherwise their run is resumed here.
        """
        async with self._deciding() as (repo, store):
            decisions = []
            for name, commit in map(split_commit, dict.fromkeys(ids)):
                for record in await select(self._folder, store, [name], ["review"]):
                    if await OpenTask(repo, record).edits():
                        raise SetupError(f"{record.id} has edits in its open worktree. `retry {record.id}` takes them.")
                    seen = commit or (record.work.commit if record.work else None)
                    decisions.append(Decision(kind="approve", key=record.key, commit=seen))
            return await self._submit(repo, store, decisions)

    async def retry(self, *ids: str, feedback: str = "", failed: bool = False) -> RunResult | None:
        """Send tasks back to their workers with a fresh budget of attempts. Returns as `approve` does."""
        async with self._deciding() as (repo, store):
            names = [split_commit(each)[0] for each in ids]
            if failed:
                names += [record.id for record in await failed_tasks(self._folder, store)]
                if not names:
                    raise SetupError("No open task has failed. `codex-worker status` lists their states.")
            decisions = []
            for record in await select(self._folder, store, names, ["review", "failed", "cancelled"]):
                edits = await OpenTask(repo, record).edits()
                decisions.append(Decision(kind="retry", key=record.key, text=valid_unicode(feedback), edits=edits))
            return await self._submit(repo, store, decisions)

    async def steer(self, task_id: str, text: str) -> None:
        """Say something to a worker in the middle of its turn."""
        async with self._deciding() as (repo, store):
            decision = Decision(kind="steer", key=store.named(task_id).key, text=valid_unicode(text))
            await self._submit(repo, store, [decision])

    async def cancel(self, task_id: str | None = None, *more: str) -> None:
        """Cancel tasks or, without an id, the live run. Work so far is kept."""
        async with self._deciding() as (repo, store):
            decisions = [Decision(kind="cancel")]
            if task_id:
                unfinished = await select(
                    self._folder, store, [task_id, *more], ["pending", "working", "checking", "review", "blocked"]
                )
                decisions = [Decision(kind="cancel", key=record.key) for record in unfinished]
            await self._submit(repo, store, decisions)

    async def undo(self, *ids: str) -> list[str]:
        """Revert done tasks through the gates, and reopen them. Returns the new commits."""
        async with self._deciding() as (_, store), self._listening() as emit:
            if not (records := await select(self._folder, store, ids, ["done"])):
                raise SetupError("Name at least one task. `codex-worker status` lists the ids.")
            return await undo(self._folder, store, records, emit)

    async def _submit(self, repo: Repository, store: Store, decisions: list[Decision]) -> RunResult | None:
        return await Handover(self._folder, repo, store, self._execute).submit(decisions)

    async def _execute(self, inspect: Inspect, earlier: RunRecord | None = None) -> RunResult:
        async with self._listening() as emit:
            return await execute(inspect, self._seams, emit, earlier)

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[Emit]:
        streams, self._streams = self._streams, []

        def emit(event: Event) -> None:
            tell_listener(event)
            for stream in streams:
                if is_worth_queueing(event, stream.statistics().current_buffer_used):
                    with suppress(anyio.BrokenResourceError):
                        stream.send_nowait(event)

        try:
            async with relay(self._on_event, self._patience) as tell_listener:
                yield emit
        finally:
            for stream in streams:
                stream.close()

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
        raise CodexWorkerError(f"{error}. Once that is fixed, the same command resumes.") from error
