"""Starts the driver, and is our end of the pipe to it."""

import math
import os
import pickle
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.buffered import BufferedByteReceiveStream

from codex_worker import clock, processes
from codex_worker.concurrency import background
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.gates.cluster.driver import LENGTH_BYTES, NodeError, NodeLost
from codex_worker.logs import Capture
from codex_worker.text import one_line

CONNECT_SECONDS = 5
START_SECONDS = 30
CLIENT_START_SECONDS = 120
"""Room for the driver's tries: Ray takes 40 s to give up on each that fails."""
SLOWEST_BYTES_A_SECOND = 50_000

_ADDRESS = re.compile(r"auto|(?:ray://)?\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{1,5})")
_DRIVE = "import sys; from codex_worker.gates.cluster.driver import drive; drive(sys.argv[1])"
_RAY_ERROR = re.compile(r"^(?:[\w.]+Error: |\[.+? [CE] \d+ \d+\] \S+ )(.+)", re.MULTILINE)  # Python's, or C++'s
_NO_ANSWER = object()
_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_NUM_REDIS_GET_RETRIES": "5",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would start the nodes' side with uv too
}


@asynccontextmanager
async def connect(address: str) -> AsyncIterator["Link"]:
    """A link to a cluster that has answered."""
    if address == "auto":  # as Ray reads it
        address = os.environ.get("RAY_ADDRESS") or address
    await _require_reachable(address)
    argv = [sys.executable, "-P", "-c", _DRIVE, address]
    # Ray puts the driver's folder on the import path of each node, so it must be one that nobody can write there.
    async with processes.spawn(argv, cwd=Path("/"), env={**os.environ, **_RAY_SETTINGS}) as process:
        assert process.stdin and process.stdout and process.stderr
        link = Link(address, process.stdin, process.stdout, process.stderr)
        async with background(link.serve):
            try:
                await link.require_answer()
                yield link
            finally:
                link.close()


class Link:
    def __init__(
        self, address: str, stdin: ByteSendStream, stdout: ByteReceiveStream, stderr: ByteReceiveStream
    ) -> None:
        self._address = address
        self._stdin, self._stdout, self._stderr = stdin, BufferedByteReceiveStream(stdout), stderr
        self._outbox, self._unwritten = anyio.create_memory_object_stream[bytes](math.inf)
        self._numbers = count()
        self._waiting: dict[int, anyio.Event] = {}
        self._answers: dict[int, object] = {}
        self._bytes_under_way = 0
        self._errors, self._all_errors_read = Capture(), anyio.Event()
        self._gone = False
        self._serving = anyio.CancelScope(shield=True)  # a job that is cancelled with us still has to tell its node

    async def serve(self) -> None:
        with self._serving, self._outbox, self._unwritten:
            async with background(self._read, self._read_errors):
                await self._write()

    def close(self) -> None:
        self._serving.cancel()

    async def require_answer(self) -> None:
        try:
            await self.call("machines", within=CLIENT_START_SECONDS if "://" in self._address else START_SECONDS)
        except CodexWorkerError as error:
            raise SetupError(self._trouble()) from error

    async def call(self, method: str, *args: object, within: float = math.inf) -> Any:
        """Call a method of the driver. `within` is extended by the time that the requests under way take to send."""
        if self._gone:
            raise CodexWorkerError(self._trouble())
        number = next(self._numbers)
        request = pickle.dumps((number, method, args))
        self._outbox.send_nowait(request)  # `_write` sends it whole, even if we are cancelled
        answered = self._waiting[number] = anyio.Event()
        self._bytes_under_way += len(request)
        try:
            async with clock.time_limit(within + self._bytes_under_way / SLOWEST_BYTES_A_SECOND):
                await answered.wait()
        finally:
            self._bytes_under_way -= len(request)
            del self._waiting[number]
            answer = self._answers.pop(number, _NO_ANSWER)
        if answer is _NO_ANSWER and self._gone:
            raise CodexWorkerError(self._trouble())
        if answer is _NO_ANSWER:
            raise NodeLost(f"it gave no answer in {within:g} s. See its Ray logs.")
        if isinstance(answer, NodeError):
            raise answer
        return answer

    async def _write(self) -> None:
        async for request in self._unwritten:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):  # `_read` finds the driver gone
                await self._stdin.send(request)

    async def _read(self) -> None:
        with suppress(anyio.IncompleteRead):
            while True:
                length = int.from_bytes(await self._stdout.receive_exactly(LENGTH_BYTES))
                number, answer = pickle.loads(await self._stdout.receive_exactly(length))
                if number in self._waiting:
                    self._answers[number] = answer
                    self._waiting[number].set()
        with anyio.move_on_after(CONNECT_SECONDS):
            await self._all_errors_read.wait()
        self._gone = True
        for answered in self._waiting.values():
            answered.set()

    async def _read_errors(self) -> None:
        async for data in self._stderr:
            self._errors.write(data)
        self._all_errors_read.set()

    def _trouble(self) -> str:
        """Why there is no answer, by the last error that Ray printed."""
        errors = _RAY_ERROR.findall(self._errors.text())
        cause = one_line(errors[-1], 600) if errors else "it does not answer."
        return (
            f"No connection to the Ray cluster at {self._address}: {cause}\n"
            "See that `ray status` works here, and that this machine has joined it or uses its ray:// address."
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
        raise SetupError(f"Nothing answers at {address}. Start the Ray cluster, or fix its address.") from error
