"""JSON lines to and from a Codex process, and JSON-RPC on top of them."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import anyio
import psutil
from anyio.abc import ByteReceiveStream, Process
from pydantic import ValidationError

from codex_worker import processes
from codex_worker.clock import time_limit
from codex_worker.codex.cleanup import end_family
from codex_worker.codex.faults import CodexFault, Fault, classify
from codex_worker.concurrency import background

MAX_LINE_BYTES = 64 * 1024 * 1024
METHOD_NOT_FOUND = -32601
NOWHERE = Path("/")
"""Where Codex is started. In a worktree, a version manager's shim for it or for Node would obey a worker's files."""

Json = dict[str, Any]


async def json_lines(stream: ByteReceiveStream) -> AsyncIterator[Json]:
    """The JSON objects on `stream`, one a line. Any other line is skipped."""
    pending = bytearray()
    async for chunk in stream:
        first, *others = chunk.split(b"\n")
        pending += first
        if len(pending) > MAX_LINE_BYTES:
            raise CodexFault(Fault("failed", f"Codex sent a line of over {MAX_LINE_BYTES >> 20} MB."))
        for start in others:
            line, pending = pending, bytearray(start)
            try:
                message = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError):
                continue
            if isinstance(message, dict):
                yield message


@contextmanager
def understood(what: str) -> Iterator[None]:
    """Unknown messages are skipped, but a known one in an unknown shape is a fault."""
    try:
        yield
    except (KeyError, TypeError, ValidationError) as error:
        message = f"Codex sent {what} in a form that codex-worker does not know. Update both. ({error!r:.300})"
        raise CodexFault(Fault("failed", message)) from error


class Child:
    """A running Codex."""

    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._stdin, self.stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self.on_complaint: Callable[[str], None] = lambda line: None
        """Gets each line of its log, or the end of a very long one."""
        self._complaints = b""
        self._silent = anyio.Event()

    async def keep_complaints(self) -> None:
        async for chunk in self._stderr:
            for line in (self._complaints.rpartition(b"\n")[2] + chunk).split(b"\n")[:-1]:
                self.on_complaint(line.decode(errors="replace"))
            self._complaints = (self._complaints + chunk)[-4096:]
        self._silent.set()

    async def write(self, text: str) -> None:
        # When Codex is gone, its output has the better account of that.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError):
            await self._stdin.send(text.encode(errors="replace"))

    async def end_input(self) -> None:
        with suppress(anyio.BrokenResourceError, ConnectionError):
            await self._stdin.aclose()

    async def last_words(self) -> Fault:
        """Why it went away, as far as it said."""
        async with time_limit(1):
            await self._process.wait()
            await self._silent.wait()
        lines = self._complaints.decode(errors="replace").splitlines()
        said = " ".join(line for line in lines if not line.startswith("WARNING: proceeding"))[-700:]
        fault = classify(f"Codex ended early (exit {self._process.returncode}). {said}", otherwise="failed")
        # Its log may tell of trouble that it got over long ago.
        return fault if fault.kind in ("thread_lost", "refused") else Fault("failed", fault.message)


@asynccontextmanager
async def start(argv: Sequence[str], *, env: Mapping[str, str]) -> AsyncIterator[Child]:
    """Run Codex for as long as the block does. Nothing that it started outlives that."""
    mark, older = processes.new_mark(), set(psutil.pids())
    async with AsyncExitStack() as stack:
        try:
            process = await stack.enter_async_context(processes.spawn(argv, cwd=NOWHERE, env=env, mark=mark))
        except OSError as error:
            raise CodexFault(Fault("failed", f"Codex could not be started: {error}")) from error
        child = Child(process)
        try:
            async with background(child.keep_complaints):
                yield child
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(end_family, process.pid, mark, older)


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
        self._listening = anyio.CancelScope(shield=True)

    async def call(self, method: str, params: Json | None) -> Json:
        number = next(self._ids)
        await self.send({"id": number, "method": method, "params": params})
        await self.until(lambda: number in self._answers)
        answer = self._answers.pop(number)
        with understood(f"its answer to {method}"):
            if "error" in answer:
                raise CodexFault(classify(answer["error"]["message"], otherwise="failed"))
            return answer["result"] or {}

    async def send(self, message: Json) -> None:
        async with self._writing:
            await self._child.write(json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False) + "\n")

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a message that makes `condition` true. Raises if Codex goes away first."""
        while not condition():
            if self._lost:
                raise self._lost
            await self._changed.wait()

    async def listen(self) -> None:
        """Only `stop_listening` ends this, so that a block that was cancelled can still have a last word with Codex."""
        with self._listening:
            try:
                async for message in json_lines(self._child.stdout):
                    await self._route(message)
                    self._wake()
                self._lost = CodexFault(await self._child.last_words())
            except CodexFault as error:
                self._lost = error
            finally:
                self._lost = self._lost or CodexFault(Fault("failed", "Codex is no longer heard."))
                self._wake()

    def stop_listening(self) -> None:
        self._listening.cancel()

    async def _route(self, message: Json) -> None:
        match message:
            case {"id": number, "method": method}:
                # Nobody is there to approve or to answer, and a request left open would hang the turn.
                refusal = {"code": METHOD_NOT_FOUND, "message": f"An unattended worker cannot use {method}."}
                await self.send({"id": number, "error": refusal})
            case {"method": str(method)}:
                with understood(method):
                    self.on_notification(method, message.get("params") or {})
            case {"id": int(number)}:
                self._answers[number] = message

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()


@asynccontextmanager
async def connect(argv: Sequence[str], *, env: Mapping[str, str]) -> AsyncIterator[Connection]:
    async with start(argv, env=env) as child:
        connection = Connection(child)
        async with background(connection.listen):
            try:
                yield connection
            finally:
                connection.stop_listening()
