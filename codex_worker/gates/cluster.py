"""Runs the gates on the nodes of a Ray cluster. Ray itself stays in another process: see `remote`."""

import math
import os
import pickle
import re
import socket
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.to_thread import run_sync

from codex_worker import processes
from codex_worker.concurrency import Bell, background, task_group
from codex_worker.config import MAX_JOBS, Config, Gate
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.gates.checkout import INCLUDE_FILE, Checkout
from codex_worker.gates.environment import digest
from codex_worker.gates.remote import LENGTH_BYTES, SENT, NodeError, NodeLost, Order, refs_of
from codex_worker.gates.runner import GateJob, GateReport, GateResult, GateRunner, GateWatcher
from codex_worker.repo.repository import SUBMODULE, Repository
from codex_worker.text import one_line

CONNECT_SECONDS = 5
ANSWER_SECONDS = 30
JOIN_SECONDS = 120
LOOK_SECONDS = 3
MAX_LOSSES = 3

_ADDRESS = re.compile(r"auto|(?:ray://)?\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{1,5})")
_DRIVE = "import sys; from codex_worker.gates.remote import drive; drive(sys.argv[1])"
_NO_ANSWER = object()
_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_NUM_REDIS_GET_RETRIES": "5",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would start the nodes' side with uv too
}


@asynccontextmanager
async def open_cluster(repo: Repository, config: Config, gates: Sequence[Gate]) -> AsyncIterator[GateRunner]:
    """A runner on the cluster that `config` names, each node of which is known to be ready."""
    address = (config.cluster or "").strip()
    await _require_reachable(address)
    order = await _order(repo, config, gates)
    tags = await refs_of(repo.git, "--merged=HEAD", "refs/tags") if await repo.resolve("HEAD") else {}
    env = {**os.environ, **_RAY_SETTINGS}
    # An empty folder, as Ray puts the driver's on the import path of each node.
    with tempfile.TemporaryDirectory(prefix="codex-worker-") as folder, Path(folder, "log").open("wb") as log:
        argv = [sys.executable, "-c", _DRIVE, address]
        async with processes.spawn(argv, cwd=Path(folder), env=env, stderr=log) as process:
            ray = _Ray(address, process, Path(log.name))
            async with background(ray.listen) as group:
                cluster = _Cluster(repo, ray, order, tags)
                await cluster.open(config.gate_jobs)
                group.start_soon(cluster.take_in_newcomers, group)
                yield cluster


class _Ray:
    """Our end of the pipe to the driver."""

    def __init__(self, address: str, process: Process, log: Path) -> None:
        assert process.stdin and process.stdout
        self.address, self._log = address, log
        self._calls, self._replies = process.stdin, BufferedByteReceiveStream(process.stdout)
        self._numbers, self._writing = count(), anyio.Lock()
        self._waiting: dict[int, anyio.Event] = {}
        self._answers: dict[int, object] = {}
        self._gone = False

    async def call(self, method: str, *args: object) -> Any:
        number = next(self._numbers)
        answered = self._waiting[number] = anyio.Event()
        try:
            async with self._writing:  # half a call would garble all later ones
                with anyio.CancelScope(shield=True), suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    await self._calls.send(pickle.dumps((number, method, args)))
            if not self._gone:
                await answered.wait()
        finally:
            del self._waiting[number]
            answer = self._answers.pop(number, _NO_ANSWER)
        if answer is _NO_ANSWER:
            raise CodexWorkerError(self.trouble())
        if isinstance(answer, NodeError):
            raise answer
        return answer

    async def listen(self) -> None:
        with suppress(anyio.IncompleteRead):
            while True:
                length = int.from_bytes(await self._replies.receive_exactly(LENGTH_BYTES))
                number, answer = pickle.loads(await self._replies.receive_exactly(length))
                if number in self._waiting:
                    self._answers[number] = answer
                    self._waiting[number].set()
        self._gone = True
        for answered in self._waiting.values():
            answered.set()

    def trouble(self) -> str:
        """Why there is no answer, by the last error that Ray printed, from Python or from C++."""
        errors = re.findall(r"^(?:[\w.]+Error: |\[.+? [CE] \d+ \d+\] \S+ )(.+)", self._log.read_text("latin-1"), re.M)
        cause = one_line(errors[-1], 600) if errors else "it does not answer."
        return (
            f"No connection to the Ray cluster at {self.address}: {cause}\n"
            "See that `ray status` works here, and that this machine has joined it or uses its ray:// address."
        )


@dataclass
class _Node:
    key: int
    machine: str
    name: str
    slots: int
    fingerprint: str
    busy: int = 0
    sending: anyio.Lock = field(default_factory=anyio.Lock)
    refs: dict[str, dict[str, str]] = field(default_factory=dict)
    """What its mirror holds, and those of the submodules, by path."""


class _Cluster:
    def __init__(self, repo: Repository, ray: _Ray, order: Order, tags: dict[str, str]) -> None:
        self.slots, self.fingerprint = 0, ""
        self._repo, self._ray, self._order, self._tags = repo, ray, order, tags
        self._keys = count()
        self._nodes: dict[str, _Node | None] = {}
        """By machine; None while it joins."""
        self._losses: Counter[str] = Counter()
        self._last_loss = "None offers a CPU."
        self._fewest_slots = 1
        """A node's even share of `gate_jobs`, where that is set."""
        self._queue, self._bell = anyio.Lock(), Bell()

    async def open(self, gate_jobs: int | None) -> None:
        machines = None
        # For each client, the head starts a server of its own, which takes a busy one a while.
        patience = JOIN_SECONDS if self._ray.address.startswith("ray://") else ANSWER_SECONDS
        with anyio.move_on_after(patience), suppress(CodexWorkerError, NodeError):
            machines = await self._ray.call("machines")
        if machines is None:
            raise SetupError(self._ray.trouble())
        self._fewest_slots = math.ceil((gate_jobs or 1) / (len(machines) or 1))
        async with task_group() as group:
            for machine, (name, cpus) in machines.items():
                group.start_soon(self._join, machine, name, cpus)
        if not self._ready:
            raise SetupError(self._no_node())
        self.slots = gate_jobs or min(MAX_JOBS, sum(node.slots for node in self._ready))
        self.fingerprint = digest("cluster", sorted({node.fingerprint for node in self._ready}))

    async def take_in_newcomers(self, group: TaskGroup) -> None:
        """A machine that joins late, or comes back, stands in for those that were lost."""
        while True:
            await anyio.sleep(LOOK_SECONDS)
            with suppress(CodexWorkerError, NodeError):
                for machine, (name, cpus) in (await self._ray.call("machines")).items():
                    if machine not in self._nodes and self._losses[machine] < MAX_LOSSES:
                        group.start_soon(self._join, machine, name, cpus)

    async def run(self, job: GateJob, watcher: GateWatcher) -> GateReport:
        for _ in range(MAX_LOSSES + len(self._nodes)):
            node = await self._take_slot()
            try:
                async with node.sending:
                    await self._send(node, self._repo, job.commit, "", self._tags)
                return await self._follow(node, job, watcher)
            except NodeError as error:
                if self._nodes.get(node.machine) is node:
                    await self._drop(node.key, node.machine, f"Node {node.name}: {error}")
            finally:
                node.busy -= 1
                self._bell.ring()
        raise CodexWorkerError(f"A gate lost one node after another. {self._last_loss} Mend that and run again.")

    @property
    def _ready(self) -> list[_Node]:
        return list(filter(None, self._nodes.values()))

    async def _join(self, machine: str, name: str, cpus: int) -> None:
        key, self._nodes[machine] = next(self._keys), None
        try:
            with anyio.fail_after(JOIN_SECONDS):
                slots, fingerprint = await self._ray.call("join", key, machine, self._order)
        except (NodeError, CodexWorkerError, TimeoutError) as error:
            why = f"Node {name}: {str(error) or 'it does not answer. See its Ray logs.'}"
            if not (self.slots or isinstance(error, NodeLost)):  # once the run has begun, it goes on without
                raise SetupError(why) from error
            await self._drop(key, machine, why)
        else:
            self._nodes[machine] = _Node(
                key, machine, name, max(self._fewest_slots, min(slots, cpus // 2)), fingerprint
            )
            self._bell.ring()

    async def _drop(self, key: int, machine: str, why: str) -> None:
        del self._nodes[machine]
        self._losses[machine] += 1
        self._last_loss = one_line(why, 400)
        self._bell.ring()
        with suppress(CodexWorkerError, NodeError):
            await self._ray.call("leave", key)

    async def _take_slot(self) -> _Node:
        async with self._queue:
            while not (free := [node for node in self._ready if node.busy < node.slots]):
                with anyio.move_on_after(None if self._nodes else ANSWER_SECONDS) as patience:
                    await self._bell.wait()
                if patience.cancelled_caught:
                    raise CodexWorkerError(self._no_node())
            node = min(free, key=lambda node: (self._losses[node.machine], node.busy / node.slots))
            node.busy += 1
            return node

    async def _send(self, node: _Node, repo: Repository, commit: str, path: str, tags: dict[str, str]) -> None:
        """Send what the node lacks of a commit, as the thin pack of a bundle. Its header would need a ref of ours."""
        if path not in node.refs:
            node.refs[path] = await self._ray.call("ask", node.key, "refs", path)
        held = node.refs[path]
        if new := dict((tags | {SENT + commit: commit}).items() - held.items()):
            known = await repo.git("cat-file", "--batch-check=^%(objectname)", input="\n".join(held.values()).encode())
            revisions = [*new.values(), *(line for line in known.splitlines() if line.startswith("^")), ""]
            packing = ("pack-objects", "--revs", "--thin", "--delta-base-offset", "--stdout", "--quiet")
            pack = await repo.git.raw(*packing, input="\n".join(revisions).encode())
            await self._ray.call("ask", node.key, "receive", path, new, pack, _shallow(repo))
            held.update(new)
        if not (repo.root / ".gitmodules").exists():
            return
        for name, pinned in (await repo.files(commit)).items():
            if pinned.mode == SUBMODULE and (repo.root / name / ".git").exists():
                submodule = await Repository.open(repo.root / name)
                if await submodule.resolve(pinned.id):
                    await self._send(node, submodule, pinned.id, f"{path}{name}/", {})

    async def _follow(self, node: _Node, job: GateJob, watcher: GateWatcher) -> GateReport:
        key = next(self._keys)
        try:
            while True:
                for item in await self._ray.call("ask", node.key, "follow", key, job):
                    match item:
                        case str():
                            watcher.started(item, node.name)
                        case bytes() | bytearray():
                            watcher.output(bytes(item))
                        case GateResult():
                            watcher.ended(item)
                        case GateReport():
                            return item
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(CONNECT_SECONDS, shield=True), suppress(CodexWorkerError, NodeError):
                await self._ray.call("ask", node.key, "stop", key)
            raise

    def _no_node(self) -> str:
        return (
            f"The Ray cluster at {self._ray.address} has no node to run gates on. {self._last_loss}\n"
            "Add one with `ray start --address`, and run again."
        )


async def _require_reachable(address: str) -> None:
    """Ray would keep trying for minutes."""
    found = _ADDRESS.fullmatch(address)
    if not found or int(found["port"] or 0) > 65535:
        raise SetupError(f"{address!r} is not a Ray address. Give HOST:PORT, ray://HOST:PORT or auto.")
    if not find_spec("ray"):
        raise SetupError("Gates on a cluster need Ray. Install it with `pip install 'codex-worker[ray]'`.")
    try:
        with anyio.fail_after(CONNECT_SECONDS):
            if found["host"]:
                await (await anyio.connect_tcp(found["host"], int(found["port"]))).aclose()
    except (OSError, UnicodeError) as error:
        raise SetupError(f"Nothing answers at {address}. Start the Ray cluster, or mend its address.") from error


async def _order(repo: Repository, config: Config, gates: Sequence[Gate]) -> Order:
    for tool in ("lfs", "git-crypt"):
        if kept := await repo.git.fields("ls-files", "-z", "--", f":(attr:filter={tool})"):
            raise SetupError(f"Nodes cannot get {kept[0]}, which the {tool} filter keeps. Run without a cluster.")
    checkout = Checkout(repo.root)

    def included() -> dict[str, tuple[int, bytes]]:
        names = [INCLUDE_FILE, *checkout.included] if config.cluster_sends_included and checkout.included else []
        return {name: ((repo.root / name).stat().st_mode, (repo.root / name).read_bytes()) for name in names}

    passed = (env for env in (config.setup_env, *(gate.env for gate in gates)) if isinstance(env, list))
    return Order(
        mirror=digest(socket.gethostname(), str(repo.git_dir), _shallow(repo).hex())[:12],
        object_format=await repo.git("rev-parse", "--show-object-format"),
        config=config.model_copy(update={"gates": list(gates), "gate_jobs": None, "roles": {}}),  # roles hold tokens
        variables=[name for names in passed for name in names if name in os.environ],
        git_config=await run_sync(lambda: checkout.home_files[".gitconfig"]),
        included=await run_sync(included),
    )


def _shallow(repo: Repository) -> bytes:
    """Where the history of a shallow clone ends."""
    path = repo.git_dir / "shallow"
    return path.read_bytes() if path.exists() else b""
