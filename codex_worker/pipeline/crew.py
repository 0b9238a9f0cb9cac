"""The workers: a slot, a worktree and a Codex for each turn. Some are made ready before they are needed."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from codex_worker.briefing.instructions import AGENTS_FILE
from codex_worker.codex import Backend, ResolvedRole, Sandbox, Session, Worker
from codex_worker.concurrency import Bell
from codex_worker.gates import Environment, GateResult
from codex_worker.pipeline.scheduler import Scheduler
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.worktree import Worktree

SPARE_SEATS = 2
MAX_BACKOFF = 120  # seconds


@dataclass(frozen=True)
class Fitting:
    """All that a seat is made for, apart from the commit."""

    role: ResolvedRole
    instructions: str
    agents_file: bytes | None
    thread: str | None = None


class Seat:
    """A leased worktree with Codex waiting in it."""

    def __init__(self, worktree: Worktree, lease: ExitStack, fitting: Fitting, commit: str) -> None:
        self.worktree, self.lease, self.fitting, self.commit = worktree, lease, fitting, commit
        self.setup_failure: GateResult | None = None
        self.sandbox: Sandbox
        self.session: Session
        self.ready, self.stopped = anyio.Event(), anyio.Event()
        self.scope = anyio.CancelScope()

    async def stop(self) -> None:
        """End Codex and all that it started. After this, nothing writes to the worktree."""
        self.scope.cancel()
        with anyio.CancelScope(shield=True):
            await self.stopped.wait()


class Crew:
    def __init__(
        self, environment: Environment, backend: Backend, scheduler: Scheduler, run_bell: Bell, group: TaskGroup
    ) -> None:
        self._environment, self._config, self._backend = environment, environment.config, backend
        self._scheduler, self._run_bell, self._group = scheduler, run_bell, group
        self._pool = WorktreePool(environment.repo, "worker")
        self._grants: dict[str, anyio.Event] = {}
        self._spares: list[Seat] = []
        # A new worktree costs far more than waiting for one whose turn is being saved.
        self._vacancies = anyio.Semaphore(self._config.parallel + SPARE_SEATS)
        self._starting: set[str] = set()  # tasks that have a slot, and whose Codex has yet to answer
        self._resume_at = 0.0

    @asynccontextmanager
    async def slot(self, task_id: str) -> AsyncIterator[Callable[[], None]]:
        """Wait for one of the `parallel` slots. Yields what gives it back, which need not wait for the block's end."""

        def release() -> None:
            self._scheduler.release(task_id)
            self.under_way(task_id)

        self._grants[task_id] = granted = anyio.Event()
        self._scheduler.ask(task_id)
        self._run_bell.ring()
        try:
            await granted.wait()
            while anyio.current_time() < self._resume_at:
                await anyio.sleep_until(self._resume_at)
            yield release
        finally:
            release()

    def hand_out_slots(self) -> None:
        for task_id in self._scheduler.grant():
            self._grants.pop(task_id).set()
            self._starting.add(task_id)

    def under_way(self, task_id: str) -> None:
        self._starting.discard(task_id)
        self._run_bell.ring()

    async def back_off(self, failures: int, *, everyone: bool) -> None:
        delay = min(2 ** (failures - 1), MAX_BACKOFF)
        if everyone:
            self._resume_at = max(self._resume_at, anyio.current_time() + delay)
        else:
            await anyio.sleep(delay)

    @asynccontextmanager
    async def seat(self, fitting: Fitting, commit: str, prefer: Path | None) -> AsyncIterator[Seat]:
        """A seat with `commit` checked out."""
        spare = next((seat for seat in self._spares if seat.fitting == fitting), None)
        if spare:
            self._spares.remove(spare)
        else:
            await self._vacancies.acquire()
        seat = spare or self._open(fitting, commit, prefer)
        with seat.lease:
            try:
                await seat.ready.wait()
                if seat.commit == commit or await self._catch_up(seat, commit):
                    yield seat
                    return
            finally:
                await seat.stop()
        async with self.seat(fitting, commit, seat.worktree.folder) as fresh:
            yield fresh

    def make_spares(self, upcoming: Iterable[Fitting], commit: str) -> None:
        """Have seats ready for the turns that come next, unless that would slow those that are starting now."""
        if self._starting:
            return
        unmatched = [seat.fitting for seat in self._spares]
        for fitting in upcoming:
            if fitting in unmatched:
                unmatched.remove(fitting)
            # An MCP server would have seen the folder before the commit is in it.
            elif len(self._spares) < SPARE_SEATS and self._vacancies.value and not fitting.role.settings.mcp:
                self._vacancies.acquire_nowait()
                self._spares.append(self._open(fitting, commit, None))

    def close(self) -> None:
        for seat in self._spares:
            seat.lease.close()

    def _open(self, fitting: Fitting, commit: str, prefer: Path | None) -> Seat:
        lease = ExitStack()
        lease.callback(self._run_bell.ring)
        lease.callback(self._vacancies.release)
        seat = Seat(lease.enter_context(self._pool.lease(prefer)), lease, fitting, commit)
        self._group.start_soon(self._hold, seat)
        return seat

    async def _hold(self, seat: Seat) -> None:
        fitting = seat.fitting
        try:
            with seat.scope:
                seat.sandbox = await self._check_out(seat, seat.commit)
                replace = self._config.replace_system_prompt
                worker = Worker(seat.sandbox, fitting.role, fitting.instructions, fitting.thread, replace)
                async with self._backend.session(worker) as seat.session:
                    seat.ready.set()
                    await anyio.sleep_forever()
        finally:
            seat.stopped.set()

    async def _catch_up(self, spare: Seat, commit: str) -> bool:
        """Bring a spare to `commit`. False if that changes the sandbox that its Codex was started with."""
        spare.worktree.mark_clean()
        return await self._check_out(spare, commit) == spare.sandbox

    async def _check_out(self, seat: Seat, commit: str) -> Sandbox:
        seat.commit = commit
        seat.setup_failure = await self._environment.prepare(seat.worktree, commit)
        if seat.fitting.agents_file is not None:
            seat.worktree.supply({AGENTS_FILE: seat.fitting.agents_file})
        settings = seat.fitting.role.settings
        return self._environment.sandbox(seat.worktree, settings, settings.sandbox)
