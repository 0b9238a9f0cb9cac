"""JSON lines to and from a Codex process, and JSON-RPC on top of them."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream
from pydantic import ValidationError

from codex_worker.codex.child import Child, start
from codex_worker.codex.faults import CodexFault, Fault, classify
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
            raise CodexFault(Fault("failed", f"Codex sent a line of over {MAX_LINE_BYTES >> 20} MB."))
        for piece in others:
            line, pending = pending, bytearray(piece)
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
        try:
            async for message in json_lines(self._child.stdout):
                await self._route(message)
                self._wake()
            self._lost = CodexFault(await self._child.last_words())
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
            yield connection
