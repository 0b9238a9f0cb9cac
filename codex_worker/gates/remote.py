"""What runs under Ray: a `Node` on each machine, and the `Driver` that passes calls to them.

The driver is a process of its own, because Ray takes over the one that connects: it sets signal handlers, prints,
allows one connection, and exits when the cluster is gone.
"""

import asyncio
import hashlib
import os
import pickle
import sys
import tempfile
import threading
from collections import defaultdict
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import anyio
import platformdirs
from anyio.to_thread import run_sync

from codex_worker import processes
from codex_worker.codex import Codex, require_sandbox
from codex_worker.concurrency import Bell
from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.gates.checkout import INCLUDE_FILE, Checkout
from codex_worker.gates.local import LocalGates
from codex_worker.gates.runner import GateJob, GateReport, GateResult
from codex_worker.locks import in_turn
from codex_worker.logs import KEPT_BYTES, MAX_LOG_BYTES
from codex_worker.repo.git import Git
from codex_worker.repo.repository import Repository

SENT = "refs/sent/"
KEPT_COMMITS = 100
GRACE_SECONDS = 1
LENGTH_BYTES = 8

News = str | bytes | bytearray | GateResult | GateReport
"""A gate starts, prints or ends, or the job is done."""


@dataclass(frozen=True)
class Order:
    """All that a node is told of a project, besides its commits."""

    mirror: str
    object_format: str
    config: Config
    variables: list[str]
    """The names that the config passes through. Their values are the node's own."""
    git_config: bytes
    included: dict[str, tuple[int, bytes]]
    """The mode and the contents of each file."""


class NodeError(Exception):
    """A call to a node had no result."""


class NodeLost(NodeError):
    """The node went away, rather than refused."""


class Node:
    """Keeps a mirror of the project, and runs the same gate code on it as a single machine does."""

    async def open(self, order: Order) -> tuple[int, str]:
        """Get ready, and tell the slots and the fingerprint of this machine."""
        if unset := [name for name in order.variables if name not in os.environ]:
            raise SetupError(f"{unset[0]}, which the config passes through, is not set there. Set it for `ray start`.")
        codex = Codex.find()
        with tempfile.TemporaryDirectory(prefix="codex-worker-") as scratch:
            await require_sandbox(codex, Path(scratch))
        self._root = platformdirs.user_cache_path("codex-worker") / "mirrors" / order.mirror
        self._format = order.object_format
        self._runs: dict[int, _Run] = defaultdict(_Run)
        await self.refs("")
        async with self._lock():
            (self._root / ".git/user").write_bytes(order.git_config)
            await Git(self._root)("config", "include.path", "user")
            await run_sync(self._include, order.included)
        self._gates = LocalGates(await Repository.open(self._root), order.config, codex, order.config.gates or [])
        return self._gates.slots, await run_sync(lambda: self._gates.fingerprint)

    async def refs(self, path: str) -> dict[str, str]:
        """What the mirror holds, or that of the submodule at `path`. It is made or tidied first."""
        git = Git(self._root / path)
        git.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        async with self._lock():
            await git("init", "--quiet", "--template=", f"--object-format={self._format}")
            await git("repack", "-dqn", "--geometric=2")
            deletions = await git.raw("for-each-ref", "--sort=-committerdate", "--format=delete %(refname)", SENT)
            await git("update-ref", "--stdin", input=b"".join(deletions.splitlines(True)[KEPT_COMMITS:]))
            return await refs_of(git)

    async def receive(self, path: str, refs: dict[str, str], pack: bytes, shallow: bytes) -> None:
        git = Git(self._root / path)
        updates = "".join(f"update {name} {target}\n" for name, target in refs.items())
        async with self._lock():
            if shallow:
                (git.folder / ".git/shallow").write_bytes(shallow)
            await git("index-pack", "--stdin", "--fix-thin", input=pack)
            await git("update-ref", "--stdin", input=os.fsencode(updates))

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
        run = self._runs[key]
        run.scope.cancel()
        if run.task:
            await run.task
        run.news.clear()

    def _lock(self) -> AbstractAsyncContextManager[None]:
        """A `check` may use the mirror beside a run."""
        return in_turn(self._root.with_suffix(".lock"))

    def _include(self, files: dict[str, tuple[int, bytes]]) -> None:
        for name in {*Checkout(self._root).included, INCLUDE_FILE} - files.keys():
            (self._root / name).unlink(missing_ok=True)
        for name, (mode, data) in files.items():
            draft = self._root / ".git/draft"
            draft.write_bytes(data)
            draft.chmod(mode)
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(self._root / name)


class _Run:
    """Watches one job on a node, and keeps its news until they are fetched."""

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


class Driver:
    """Its calls block, each on a thread of its own."""

    def __init__(self, address: str) -> None:
        self._ray: Any = import_module("ray")
        for tries_left in (2, 1, 0):
            try:
                self._ray.init(address, log_to_driver=False, logging_level="error")
                break
            except ConnectionAbortedError:  # the server that a head forks for a ray:// client sometimes dies at birth
                if not tries_left:
                    raise
        self._actors: dict[int, Any] = {}
        self._release = release()

    def machines(self) -> dict[str, tuple[str, int]]:
        """The name and the CPUs of each live node that offers any, by id."""
        live = (node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU"))
        return {node["NodeID"]: (node["NodeManagerHostname"], int(node["Resources"]["CPU"])) for node in live}

    def join(self, key: int, machine: str, order: Order) -> Any:
        def installed() -> str:  # Ray sends a nested function whole, so it also runs where this module is missing
            try:
                return str(import_module("codex_worker.gates.remote").release())
            except ImportError as error:
                return f"none that works ({error})"

        there = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(machine, soft=False)
        place = self._ray.remote(num_cpus=0, scheduling_strategy=there)
        if (theirs := self._ray.get(place(installed).remote())) != self._release:
            raise SetupError(f"its codex-worker is {theirs}, and ours is {self._release}. Install the same on both.")
        self._actors[key] = place(Node).remote()
        return self.ask(key, "open", order)

    def ask(self, key: int, method: str, *args: object) -> Any:
        return self._ray.get(getattr(self._actors[key], method).remote(*args))

    def leave(self, key: int) -> None:
        if actor := self._actors.pop(key, None):
            self._ray.kill(actor)

    def answer(self, method: str, args: tuple[object, ...]) -> object:
        try:
            return getattr(self, method)(*args)
        except self._ray.exceptions.RayTaskError as error:
            return NodeError(str(error.cause))
        except self._ray.exceptions.RayError as error:
            return NodeLost(str(error))
        except Exception as error:
            return NodeError(str(error))


def drive(address: str) -> None:
    """Answer the calls that come on stdin, for as long as the caller lets us live."""
    replies, writing = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)
    driver = Driver(address)

    def answer(number: int, method: str, args: tuple[object, ...]) -> None:
        reply = pickle.dumps((number, driver.answer(method, args)))
        with writing:
            replies.write(len(reply).to_bytes(LENGTH_BYTES) + reply)
            replies.flush()

    while True:
        threading.Thread(target=answer, args=pickle.load(sys.stdin.buffer), daemon=True).start()


def release() -> str:
    """The version, and a digest of the code, since every install from git has the same version."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return f"{metadata.version('codex-worker')}+{code.hexdigest()[:8]}"


async def refs_of(git: Git, *which: str) -> dict[str, str]:
    listing = await git.raw("for-each-ref", "--format=%(refname) %(objectname)", *which)
    return {os.fsdecode(name): target.decode() for name, target in map(bytes.split, listing.splitlines())}
