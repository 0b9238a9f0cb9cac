"""The Ray actor on each machine. It runs the same gate code on its mirror as a single machine does on a checkout."""

import asyncio
import os
from collections import defaultdict

import anyio
from anyio.to_thread import run_sync

from codex_worker import processes
from codex_worker.codex import Codex, require_sandbox
from codex_worker.concurrency import Bell
from codex_worker.errors import SetupError
from codex_worker.gates.cluster.mirror import Mirror
from codex_worker.gates.cluster.order import Order
from codex_worker.gates.environment import Environment
from codex_worker.gates.local import LocalGates
from codex_worker.gates.runner import GateJob, GateReport, GateResult
from codex_worker.logs import KEPT_BYTES, MAX_LOG_BYTES

GRACE_SECONDS = 1

News = str | bytearray | GateResult | GateReport
"""A gate starts, prints or ends, or the job is done."""


class Node:
    async def open(self, order: Order) -> tuple[int, str]:
        """Get ready, and tell the slots and the fingerprint of this machine."""
        if unset := [name for name in order.variables if name not in os.environ]:
            raise SetupError(f"{unset[0]}, which the config passes through, is not set there. Set it for `ray start`.")
        codex = Codex.find()
        await require_sandbox(codex)
        self._mirror = Mirror(order)
        self._runs: dict[int, _Run] = defaultdict(_Run)
        self._gates = LocalGates(Environment(await self._mirror.open(), order.config, codex), order.config.gates or [])
        return self._gates.slots, await run_sync(lambda: self._gates.fingerprint)

    async def mirror(self, method: str, *args: object) -> object:
        return await getattr(self._mirror, method)(*args)

    async def follow(self, key: int, job: GateJob) -> list[News]:
        """What has happened to a job since the last call. The first call starts it."""
        run = self._runs[key]
        if not run.task:
            run.task = asyncio.create_task(run.carry_out(self._gates, job))
            run.task.add_done_callback(lambda _: run.bell.ring())
        await run.bell.wait()
        news, run.news = run.news, []
        if run.task.done():
            news += run.task.result()
        if any(isinstance(item, GateResult) and not item.passed for item in news):
            # A machine that shuts down may end a gate before it ends us. Red counts only from one that lives on.
            await anyio.sleep(GRACE_SECONDS)
        return news

    async def stop(self, key: int) -> None:
        """End a job, or keep it from starting: Ray may deliver this call ahead of the first `follow`."""
        run = self._runs[key]
        run.scope.cancel()
        if run.task:
            await run.task
        run.news.clear()


class _Run:
    """Watches one job, and keeps its news until they are fetched."""

    def __init__(self) -> None:
        self.news: list[News] = []
        self.bell = Bell()
        self.scope = anyio.CancelScope()
        self.task: asyncio.Task[list[News]] | None = None

    async def carry_out(self, gates: LocalGates, job: GateJob) -> list[News]:
        with processes.owned_by(os.urandom(16).hex()), self.scope:
            return [await gates.run(job, self)]
        return []

    def started(self, gate: str, node: str | None) -> None:
        self._tell(gate)

    def output(self, data: bytes) -> None:
        if self.news and isinstance(unsent := self.news[-1], bytearray):
            unsent += data
            del unsent[MAX_LOG_BYTES:-KEPT_BYTES]  # no log would keep it
        else:
            self._tell(bytearray(data))

    def ended(self, result: GateResult) -> None:
        self._tell(result)

    def _tell(self, item: News) -> None:
        self.news.append(item)
        self.bell.ring()
