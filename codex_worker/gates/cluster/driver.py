"""The process that is connected to Ray, and passes our calls to the nodes.

It is a process of its own, because Ray takes over the one that connects: it sets signal handlers, prints, allows one
connection, and exits when the cluster is gone.
"""

import hashlib
import os
import pickle
import sys
import threading
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import codex_worker
from codex_worker.errors import CodexWorkerError
from codex_worker.gates.cluster.node import Node
from codex_worker.gates.cluster.spec import ProjectSpec
from codex_worker.text import one_line

LENGTH_BYTES = 8

# The head forks a server for each ray:// client while gRPC's threads are busy, and gRPC's fork handlers sometimes
# kill that child before it starts (ray-project/ray#63202). Only the head's own environment can turn them off.
_DIED_IN_FORK = "Starting Ray client server failed"
_TRIES = 3


class NodeError(CodexWorkerError):
    """A call to a node had no result."""


class NodeLost(NodeError):
    """The node went away, rather than refused."""


class _Driver:
    """Its calls block, each on a thread of its own."""

    def __init__(self, address: str) -> None:
        self._ray: Any = import_module("ray")
        for tries_left in reversed(range(_TRIES)):
            try:
                self._ray.init(address, log_to_driver=False, logging_level="error")
                break
            except ConnectionAbortedError as error:
                if not (tries_left and _DIED_IN_FORK in str(error)):
                    raise
        self._actors: dict[int, Any] = {}
        self._release = release()

    def machines(self) -> list[tuple[str, str, int]]:
        """The id, the name and the CPUs of each live node that offers any."""
        live = (node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU"))
        return [(node["NodeID"], node["NodeManagerHostname"], int(node["Resources"]["CPU"])) for node in live]

    def join(self, key: int, machine: str, spec: ProjectSpec) -> Any:
        def installed() -> str:  # Ray sends a nested function whole, so it also runs where this module is missing
            try:
                return str(import_module("codex_worker.gates.cluster.driver").release())
            except ImportError as error:
                return f"none that works ({error})"

        there = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(machine, soft=False)
        place = self._ray.remote(num_cpus=0, scheduling_strategy=there)
        if (theirs := self._ray.get(place(installed).remote())) != self._release:
            raise NodeError(f"its codex-worker is {theirs}, and ours is {self._release}. Install the same on both.")
        self._actors[key] = place(Node).remote()
        return self.ask(key, "open", spec)

    def ask(self, key: int, method: str, *args: object) -> Any:
        return self._ray.get(getattr(self._actors[key], method).remote(*args))

    def leave(self, key: int) -> None:
        if actor := self._actors.pop(key, None):
            self._ray.kill(actor)

    def answer(self, method: str, args: tuple[object, ...]) -> object:
        try:
            return getattr(self, method)(*args)
        except self._ray.exceptions.RayTaskError as error:
            return NodeError(str(error.cause) or repr(error.cause))
        except self._ray.exceptions.RayError as error:
            return NodeLost(f"Ray has lost it. See `ray status`. ({one_line(str(error), 200)})")
        except Exception as error:
            return NodeError(str(error))


def drive(address: str) -> None:
    """Answer the calls that come on stdin, for as long as the caller lets us live."""
    replies, writing = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)
    driver = _Driver(address)

    def answer(number: int, method: str, args: tuple[object, ...]) -> None:
        reply = pickle.dumps((number, driver.answer(method, args)))
        with writing:
            replies.write(len(reply).to_bytes(LENGTH_BYTES) + reply)
            replies.flush()

    while True:
        threading.Thread(target=answer, args=pickle.load(sys.stdin.buffer), daemon=True).start()


def release() -> str:
    """The version, and a digest of the code, since every install from git has the same version."""
    sources = sorted(Path(codex_worker.__file__).parent.rglob("*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return f"{metadata.version('codex-worker')}+{code.hexdigest()[:8]}"
