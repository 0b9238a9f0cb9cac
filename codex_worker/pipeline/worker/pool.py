"""The pool of workers: a worktree with a Codex in it, for one turn. Some are made ready before they are needed."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from codex_worker.briefing.instructions import AGENTS_FILE
from codex_worker.codex import Backend, ResolvedRole, Sandbox, Session, Worker
from codex_worker.gates import Environment, GateResult
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.worktree import Worktree

SPARE_WORKERS = 2


@dataclass(frozen=True)
class WorkerSpec:
    """All that a worker is set up with, apart from the commit."""

    role: ResolvedRole
    instructions: str
    agents_file: bytes | None
    thread: str | None = None


class Lease:
    """A leased worktree with Codex waiting in it."""

    def __init__(self, worktree: Worktree, release: ExitStack, spec: WorkerSpec, commit: str) -> None:
        self.worktree = worktree
        self.release = release
        self.spec = spec
        self.commit = commit
        self.setup_failure: GateResult | None = None
        self.error: Exception | None = None
        self.sandbox: Sandbox
        self.session: Session
        self.ready = anyio.Event()
        self.stopped = anyio.Event()
        self.scope = anyio.CancelScope()

    async def stop(self) -> None:
        """End Codex and all that it started. After this, nothing writes to the worktree."""
        self.scope.cancel()
        with anyio.CancelScope(shield=True):
            await self.stopped.wait()


class WorkerPool:
    def __init__(
        self, environment: Environment, backend: Backend, group: TaskGroup, on_vacancy: Callable[[], None]
    ) -> None:
        self._environment = environment
        self._backend = backend
        self._group = group
        self._on_vacancy = on_vacancy
        self._worktrees = WorktreePool(environment.repo, "worker")
        self._spares: list[Lease] = []
        # A new worktree costs far more than waiting for one whose turn is being saved.
        self._vacancies = anyio.Semaphore(environment.config.parallel + SPARE_WORKERS)

    @asynccontextmanager
    async def lease(self, spec: WorkerSpec, commit: str, prefer: Path | None) -> AsyncIterator[Lease]:
        """A worker with `commit` checked out."""
        spare = next((lease for lease in self._spares if lease.spec == spec), None)
        if spare:
            self._spares.remove(spare)
        else:
            await self._vacancies.acquire()
        lease = spare or self._start(spec, commit, prefer)
        with lease.release:
            try:
                await lease.ready.wait()
                if lease.error and not spare:
                    raise lease.error
                if not lease.error and (lease.commit == commit or await self._catch_up(lease, commit)):
                    yield lease
                    return
            finally:
                await lease.stop()
        async with self.lease(spec, commit, lease.worktree.folder) as fresh:
            yield fresh

    @property
    def wants_spares(self) -> bool:
        return len(self._spares) < SPARE_WORKERS and self._vacancies.value > 0

    def make_spares(self, upcoming: Iterable[WorkerSpec], commit: str) -> None:
        """Have workers ready for the turns that come next."""
        unmatched = [lease.spec for lease in self._spares]
        for spec in upcoming:
            if spec in unmatched:
                unmatched.remove(spec)
            # An MCP server would have seen the folder before the commit is in it.
            elif self.wants_spares and not spec.role.settings.mcp:
                self._vacancies.acquire_nowait()
                self._spares.append(self._start(spec, commit, None))

    def close(self) -> None:
        for lease in self._spares:
            lease.release.close()

    def _start(self, spec: WorkerSpec, commit: str, prefer: Path | None) -> Lease:
        release = ExitStack()
        release.callback(self._on_vacancy)
        release.callback(self._vacancies.release)
        lease = Lease(release.enter_context(self._worktrees.lease(prefer)), release, spec, commit)
        self._group.start_soon(self._keep_running, lease)
        return lease

    async def _keep_running(self, lease: Lease) -> None:
        spec = lease.spec
        try:
            with lease.scope:
                lease.sandbox = await self._check_out(lease, lease.commit)
                replace = self._environment.config.replace_system_prompt
                worker = Worker(lease.sandbox, spec.role, spec.instructions, spec.thread, replace)
                async with self._backend.session(worker) as lease.session:
                    lease.ready.set()
                    await anyio.sleep_forever()
        except Exception as error:  # it belongs to the task that takes the lease, not to the whole run
            lease.error = error
            lease.ready.set()
        finally:
            lease.stopped.set()

    async def _catch_up(self, spare: Lease, commit: str) -> bool:
        """Bring a spare to `commit`. False if that changes the sandbox that its Codex was started with."""
        spare.worktree.mark_clean()
        return await self._check_out(spare, commit) == spare.sandbox

    async def _check_out(self, lease: Lease, commit: str) -> Sandbox:
        lease.commit = commit
        lease.setup_failure = await self._environment.prepare(lease.worktree, commit)
        if lease.spec.agents_file is not None:
            lease.worktree.supply({AGENTS_FILE: lease.spec.agents_file})
        settings = lease.spec.role.settings
        return self._environment.sandbox(lease.worktree, settings, settings.sandbox)
