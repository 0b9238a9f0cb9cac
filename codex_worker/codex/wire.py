"""JSON lines to and from a Codex process, and JSON-RPC on top of them."""

import json
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import anyio
import psutil
from anyio.abc import ByteReceiveStream, Process

from codex_worker import processes
from codex_worker.codex.faults import CodexFault
from codex_worker.concurrency import background

MAX_LINE_BYTES = 64 * 1024 * 1024
METHOD_NOT_FOUND = -32601

Json = dict[str, Any]


async def json_lines(stream: ByteReceiveStream) -> AsyncIterator[Json]:
    """The JSON objects on `stream`, one a line. Any other line is skipped."""
    pending = bytearray()
    async for chunk in stream:
        first, *others = chunk.split(b"\n")
        pending += first
        if len(pending) > MAX_LINE_BYTES:
            raise CodexFault("failed", f"Codex sent a line of over {MAX_LINE_BYTES >> 20} MB.")
        for start in others:
            line, pending = pending, bytearray(start)
            try:
                message = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError):
                continue
            if isinstance(message, dict):
                yield message


class Child:
    """A running Codex."""

    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.process = process
        self.stdin, self.stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self._complaints = b""
        self._silent = anyio.Event()

    async def keep_complaints(self) -> None:
        async for chunk in self._stderr:
            self._complaints = (self._complaints + chunk)[-4096:]
        self._silent.set()

    async def last_words(self) -> str:
        """Why it went away, as far as it said."""
        with anyio.move_on_after(1):
            await self.process.wait()
            await self._silent.wait()
        lines = self._complaints.decode(errors="replace").splitlines()
        said = " ".join(line for line in lines if not re.match("WARNING: proceeding", line))[-700:]
        return f"Codex ended with status {self.process.returncode}. {said}".strip()


@asynccontextmanager
async def start(argv: Sequence[str], *, cwd: Path, env: Mapping[str, str]) -> AsyncIterator[Child]:
    async with processes.spawn(argv, cwd=cwd, env=env) as process:
        child = Child(process)
        try:
            async with background(child.keep_complaints):
                yield child
        finally:
            with suppress(psutil.Error):
                for descendant in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        descendant.kill()


class Refused(CodexFault):
    """Codex answered a request with an error."""

    def __init__(self, message: str) -> None:
        super().__init__("failed", message)


class Connection:
    """Our end of JSON-RPC. Notifications go to `on_notification` in the order they came."""

    def __init__(self, child: Child) -> None:
        self.on_notification: Callable[[str, Json], None] = lambda method, params: None
        self._child = child
        self._ids = count(1)
        self._answers: dict[int, Json] = {}
        self._changed = anyio.Event()
        self._writing = anyio.Lock(fast_acquire=True)
        self._lost: CodexFault | None = None

    async def call(self, method: str, params: Json) -> Json:
        number = next(self._ids)
        await self.send({"id": number, "method": method, "params": params})
        await self.until(lambda: number in self._answers)
        answer = self._answers.pop(number)
        if "error" in answer:
            raise Refused(answer["error"]["message"])
        return answer["result"] or {}

    async def send(self, message: Json) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode(errors="replace") + b"\n"
        # When Codex is gone, the reader has the better account of it.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError):
            async with self._writing:
                await self._child.stdin.send(line)

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a message that makes `condition` true. Raises if Codex goes away first."""
        while not condition():
            if self._lost:
                raise self._lost
            await self._changed.wait()

    async def listen(self) -> None:
        try:
            async for message in json_lines(self._child.stdout):
                await self._route(message)
                self._wake()
            self._lost = CodexFault("failed", await self._child.last_words())
        except CodexFault as error:
            self._lost = error
        self._wake()

    async def _route(self, message: Json) -> None:
        match message:
            case {"id": number, "method": method}:
                # Nobody is there to approve or to answer, and a request left open would hang the turn.
                refusal = {"code": METHOD_NOT_FOUND, "message": f"An unattended worker cannot use {method}."}
                await self.send({"id": number, "error": refusal})
            case {"method": str(method)}:
                self.on_notification(method, message.get("params") or {})
            case {"id": int(number)}:
                self._answers[number] = message

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()


@asynccontextmanager
async def connect(argv: Sequence[str], *, cwd: Path, env: Mapping[str, str]) -> AsyncIterator[Connection]:
    async with start(argv, cwd=cwd, env=env) as child:
        connection = Connection(child)
        async with background(connection.listen):
            yield connection
