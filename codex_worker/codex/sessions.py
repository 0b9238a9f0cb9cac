"""What the sessions of all backends share: opening in the background, and faults as values."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace

import anyio

from codex_worker.codex.binary import Codex
from codex_worker.codex.faults import CodexFault, Fault
from codex_worker.codex.ports import own_ports
from codex_worker.codex.turns import Progress, Session, Worker
from codex_worker.codex.wire import Json
from codex_worker.concurrency import background

MAX_STARTS = 5

# Several Codex processes that start at once compete to create its database.
_LOST_A_RACE = re.compile("sqlite state runtime|database is locked")

Opener = Callable[[Codex, Worker], AbstractAsyncContextManager[Session]]


@dataclass(frozen=True)
class CodexBackend:
    """A backend, out of a function that may take its time to open a session, and may raise `CodexFault`."""

    codex: Codex
    opener: Opener

    @asynccontextmanager
    async def session(self, worker: Worker) -> AsyncIterator[Session]:
        with own_ports() as ports:
            worker = replace(worker, sandbox=replace(worker.sandbox, env=ports | worker.sandbox.env))
            session = _Opening(self, worker)
            async with background(session.hold_open):
                yield session


class _Opening:
    """A session that may still be opening, so that the deadlines of the turn cover that too."""

    def __init__(self, backend: CodexBackend, worker: Worker) -> None:
        self._backend, self._worker = backend, worker
        self._settled = anyio.Event()
        self._outcome: Session | Fault | None = None

    async def hold_open(self) -> None:
        for _ in range(MAX_STARTS):
            try:
                async with self._backend.opener(self._backend.codex, self._worker) as self._outcome:
                    self._settled.set()
                    await anyio.sleep_forever()
            except CodexFault as error:
                self._outcome = error.fault
                if not _LOST_A_RACE.search(error.fault.message):
                    break
        self._settled.set()

    async def turn(self, prompt: str, output_schema: Json | None, progress: Progress) -> Fault | None:
        progress.thread = self._worker.thread
        progress.redact = self._worker.role.redact
        await self._settled.wait()
        if not (folder := self._worker.sandbox.folder).is_dir():  # Codex would take the turn all the same
            return Fault("failed", f"The folder {folder} is gone.")
        if self._outcome is None or isinstance(self._outcome, Fault):
            return self._outcome
        try:
            return await self._outcome.turn(prompt, output_schema, progress)
        except CodexFault as error:
            return error.fault

    async def steer(self, text: str) -> bool:
        return self._outcome is not None and not isinstance(self._outcome, Fault) and await self._outcome.steer(text)
