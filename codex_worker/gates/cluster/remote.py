"""One node, as seen from here: a gate runner that raises `NodeError` when it has no verdict."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from typing import Any

import anyio

from codex_worker.config import Config, Gate
from codex_worker.errors import CodexWorkerError
from codex_worker.gates.cluster.link import Link, connect
from codex_worker.gates.cluster.sending import send
from codex_worker.gates.cluster.spec import ProjectSpec
from codex_worker.gates.runner import GateJob, GateReport, GateResult, GateWatcher
from codex_worker.repo.repository import Repository

JOIN_SECONDS = 120
ANSWER_SECONDS = 60
STOP_SECONDS = 5

FindNodes = Callable[[], Awaitable[list["Remote"]]]


@asynccontextmanager
async def reach_cluster(repo: Repository, config: Config, gates: Sequence[Gate]) -> AsyncIterator[FindNodes]:
    """Connect to the cluster that `config` names. The function lists its nodes by name, each yet to `join`."""
    spec, keys = await ProjectSpec.of(repo, config, gates), count()
    async with connect((config.cluster or "").strip()) as link:

        async def find_nodes() -> list[Remote]:
            machines = await link.call("machines", within=ANSWER_SECONDS)
            nodes = (Remote(repo, spec, link, next(keys), *machine) for machine in machines)
            return sorted(nodes, key=lambda node: node.name)

        yield find_nodes


class Remote:
    """`key` names its actor in the driver. A machine that is lost and comes back has a new one."""

    def __init__(
        self, repo: Repository, spec: ProjectSpec, link: Link, key: int, machine: str, name: str, cpus: int
    ) -> None:
        self.machine, self.name = machine, name
        self.slots, self.fingerprint = 0, ""
        """Both are known once it has joined."""
        self._repo = repo
        self._spec = spec
        self._link = link
        self._key = key
        self._cpus = cpus
        self._job_keys = count()
        self._sending = anyio.Lock()

    async def join(self) -> None:
        """Have the node show that it can run the gates."""
        call = self._link.call("join", self._key, self.machine, self._spec, within=JOIN_SECONDS)
        slots, self.fingerprint = await call
        self.slots = max(1, min(slots, self._cpus // 2))

    async def leave(self) -> None:
        """End all that runs there for us."""
        with suppress(CodexWorkerError):
            await self._link.call("leave", self._key, within=STOP_SECONDS)

    async def run(self, job: GateJob, watcher: GateWatcher) -> GateReport:
        ask = partial(self._link.call, "ask", self._key, within=self._longest_silence(job))
        async with self._sending:  # or each of the first jobs would send the whole history
            await send(self._repo, job.commit, partial(ask, "mirror"))
        key, started = next(self._job_keys), False
        try:
            await ask("start", key, job)
            started = True
            return await self._follow(partial(ask, "poll", key), watcher)
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(STOP_SECONDS, shield=True), suppress(CodexWorkerError):
                await ask("stop", key, started)
            raise

    def _longest_silence(self, job: GateJob) -> float:
        """The node enforces the time-outs, so one whose disk has stalled would never answer. To Ray it looks well."""
        gates = [*(self._spec.config.gates or ()), *job.extra]
        return max([self._spec.config.setup_timeout, *(gate.timeout for gate in gates)]) + ANSWER_SECONDS

    async def _follow(self, poll: Callable[[], Awaitable[Any]], watcher: GateWatcher) -> GateReport:
        while True:
            for event in await poll():
                match event:
                    case str():
                        watcher.started(event, self.name)
                    case bytes() | bytearray():  # Ray turns one into the other, where it can
                        watcher.output(bytes(event))
                    case GateResult():
                        watcher.ended(event)
                    case GateReport():
                        return event
