"""One node, as seen from here: a gate runner that raises `NodeError` when it has no verdict."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count

import anyio

from codex_worker.config import Config, Gate
from codex_worker.errors import CodexWorkerError
from codex_worker.gates.cluster.link import Link, connect
from codex_worker.gates.cluster.order import Order
from codex_worker.gates.cluster.sending import send
from codex_worker.gates.runner import GateJob, GateReport, GateResult, GateWatcher
from codex_worker.repo.repository import Repository

JOIN_SECONDS = 120
ANSWER_SECONDS = 60
STOP_SECONDS = 5

FindNodes = Callable[[], Awaitable[list["Remote"]]]


@asynccontextmanager
async def reach_cluster(repo: Repository, config: Config, gates: Sequence[Gate]) -> AsyncIterator[FindNodes]:
    """Connect to the cluster that `config` names. The function lists its nodes by name, each yet to `join`."""
    order, keys = await Order.of(repo, config, gates), count()
    async with connect((config.cluster or "").strip()) as link:

        async def find_nodes() -> list[Remote]:
            machines = await link.call("machines", within=ANSWER_SECONDS)
            nodes = (Remote(repo, order, link, next(keys), *machine) for machine in machines)
            return sorted(nodes, key=lambda node: node.name)

        yield find_nodes


class Remote:
    def __init__(
        self, repo: Repository, order: Order, link: Link, key: int, machine: str, name: str, cpus: int
    ) -> None:
        self.machine, self.name = machine, name
        self.slots, self.fingerprint = 0, ""
        """Both are known once it has joined."""
        self._repo, self._order, self._link, self._key, self._cpus = repo, order, link, key, cpus
        # The node keeps the time-outs, so one whose disk has stalled would keep us for ever. To Ray it looks well.
        longest = max([order.config.setup_timeout, *(gate.timeout for gate in order.config.gates or ())])
        self._ask = partial(link.call, "ask", key, within=longest + ANSWER_SECONDS)
        self._jobs, self._sending = count(), anyio.Lock()

    async def join(self) -> None:
        """Have the node show that it can run the gates."""
        call = self._link.call("join", self._key, self.machine, self._order, within=JOIN_SECONDS)
        slots, self.fingerprint = await call
        self.slots = max(1, min(slots, self._cpus // 2))

    async def leave(self) -> None:
        """End all that runs there for us."""
        with suppress(CodexWorkerError):
            await self._link.call("leave", self._key, within=STOP_SECONDS)

    async def run(self, job: GateJob, watcher: GateWatcher) -> GateReport:
        async with self._sending:  # or each of the first jobs would send the whole history
            await send(self._repo, job.commit, partial(self._ask, "mirror"))
        return await self._follow(job, watcher)

    async def _follow(self, job: GateJob, watcher: GateWatcher) -> GateReport:
        key = next(self._jobs)
        try:
            while True:
                for item in await self._ask("follow", key, job):
                    match item:
                        case str():
                            watcher.started(item, self.name)
                        case bytes() | bytearray():  # Ray turns one into the other, where it can
                            watcher.output(bytes(item))
                        case GateResult():
                            watcher.ended(item)
                        case GateReport():
                            return item
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(STOP_SECONDS, shield=True), suppress(CodexWorkerError):
                await self._ask("stop", key)
            raise
