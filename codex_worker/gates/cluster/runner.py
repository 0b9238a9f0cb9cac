"""Shares the gate jobs out among the nodes, and finds another for a job whose node is lost.

Ray's scheduler is not used for this: a node's slots depend on the gates, and Ray's resources are fixed at `ray start`.
"""

import math
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio

from codex_worker import clock
from codex_worker.concurrency import Bell, background, task_group
from codex_worker.config import MAX_JOBS, Config, Gate
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.gates.cluster.driver import NodeError, NodeLost
from codex_worker.gates.cluster.remote import FindNodes, Remote, reach_cluster
from codex_worker.gates.environment import digest
from codex_worker.gates.runner import GateJob, GateReport, GateRunner, GateWatcher
from codex_worker.repo.repository import Repository
from codex_worker.text import one_line

POLL_SECONDS = 3
NO_NODE_SECONDS = 30
MAX_LOSSES = 3


@asynccontextmanager
async def open_cluster(repo: Repository, config: Config, gates: Sequence[Gate]) -> AsyncIterator[GateRunner]:
    """A runner on the cluster that `config` names, each node of which is known to be ready."""
    async with reach_cluster(repo, config, gates) as find_nodes:
        cluster = _Cluster(find_nodes)
        await cluster.open(config.gate_jobs)
        async with background(cluster.watch_for_new_nodes):
            yield cluster


class _Cluster:
    def __init__(self, find_nodes: FindNodes) -> None:
        self.slots, self.fingerprint = 0, ""
        self._find_nodes = find_nodes
        self._nodes: dict[str, Remote] = {}
        """By machine. One that has no slots is still joining."""
        self._busy: Counter[Remote] = Counter()
        self._losses: Counter[str] = Counter()
        self._last_loss = "None offers a CPU."
        self._slots_per_node = 1
        """A node's even share of `gate_jobs`, where that is set."""
        self._queue, self._bell = anyio.Lock(), Bell()

    async def open(self, gate_jobs: int | None) -> None:
        async with task_group() as group:
            for node in await self._find_nodes():
                group.start_soon(self._join, node)
        if not (nodes := self._nodes.values()):
            raise SetupError(self._no_node())
        self._slots_per_node = math.ceil((gate_jobs or 1) / len(nodes))
        self.slots = gate_jobs or min(MAX_JOBS, sum(node.slots for node in nodes))
        self.fingerprint = digest("cluster", sorted({node.fingerprint for node in nodes}))

    async def watch_for_new_nodes(self) -> None:
        """A machine that joins late, or comes back, stands in for those that were lost."""
        async with task_group() as group:
            while True:
                await anyio.sleep(POLL_SECONDS)
                with suppress(CodexWorkerError):
                    for node in await self._find_nodes():
                        if node.machine not in self._nodes and self._losses[node.machine] < MAX_LOSSES:
                            group.start_soon(self._join, node)

    async def run(self, job: GateJob, watcher: GateWatcher) -> GateReport:
        for _ in range(MAX_LOSSES + len(self._nodes)):
            node = await self._take_slot()
            try:
                return await node.run(job, watcher)
            except NodeError as error:
                await self._drop(node, error)
                watcher.output(f"\nNo verdict. {self._last_loss}\n".encode(errors="replace"))
            finally:
                self._busy[node] -= 1
                self._bell.ring()
        raise CodexWorkerError(f"A gate lost one node after another. {self._last_loss} Fix that and run again.")

    async def _join(self, node: Remote) -> None:
        self._nodes[node.machine] = node
        try:
            await node.join()
        except CodexWorkerError as error:
            if not (self.slots or isinstance(error, NodeLost)):  # once the run has begun, it goes on without
                raise SetupError(f"Node {node.name}: {error}") from error
            await self._drop(node, error)
        self._bell.ring()

    async def _drop(self, node: Remote, error: CodexWorkerError) -> None:
        if self._nodes.get(node.machine) is node:  # each of its jobs comes here
            del self._nodes[node.machine]
            self._losses[node.machine] += 1
            self._last_loss = one_line(f"Node {node.name}: {error}", 400)
            await node.leave()

    async def _take_slot(self) -> Remote:
        async with self._queue:
            while not (free := [node for node in self._nodes.values() if self._load(node) < 1]):
                async with clock.time_limit(None if self._nodes else NO_NODE_SECONDS) as limit:
                    await self._bell.wait()
                if limit.expired and not self._nodes:
                    raise CodexWorkerError(self._no_node())
            node = min(free, key=lambda node: (self._losses[node.machine], self._load(node)))
            self._busy[node] += 1
            return node

    def _load(self, node: Remote) -> float:
        return self._busy[node] / max(node.slots, self._slots_per_node) if node.slots else 1

    def _no_node(self) -> str:
        return (
            f"The Ray cluster has no node to run gates on. {self._last_loss}\n"
            "Add one with `ray start --address`, and run again."
        )
