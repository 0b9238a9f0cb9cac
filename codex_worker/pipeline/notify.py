"""The `notify` program: told when a run ends, has paused for long, or first holds a change."""

import math
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from codex_worker import processes
from codex_worker.concurrency import task_group
from codex_worker.events import Emit, Event, Paused, RunEnded, TaskChanged

TIMEOUT = 20  # seconds
LONG_PAUSE = 60


@asynccontextmanager
async def notifying(command: Sequence[str], folder: Path, listener: Emit) -> AsyncIterator[Emit]:
    """`listener`, with the events that a person should hear of also given to `command`, as JSON on stdin."""
    if not command:
        yield listener
        return
    told: set[object] = set()
    send, receive = anyio.create_memory_object_stream[Event](math.inf)

    def emit(event: Event) -> None:
        listener(event)
        if (occasion := _occasion(event)) and occasion not in told:
            told.add(occasion)
            send.send_nowait(event)

    async def deliver() -> None:
        with anyio.CancelScope(shield=True), receive:  # the end of an interrupted run is news too
            async for event in receive:
                with suppress(Exception):  # whatever is wrong with the program, it must not fail the run
                    data = f"{event.model_dump_json()}\n".encode()
                    await processes.run(command, cwd=folder, env=os.environ, input=data, timeout=TIMEOUT)

    async with task_group() as group:
        group.start_soon(deliver)
        with send:
            yield emit


def _occasion(event: Event) -> object:
    """What the event is news of, if anything. Each is told once."""
    if isinstance(event, RunEnded):
        return "end"
    if isinstance(event, TaskChanged) and event.state == "review":
        return "hold"
    if isinstance(event, Paused):
        pause = event.pause
        if max(time.time(), pause.next_try, pause.resets_at or 0) - pause.since >= LONG_PAUSE:
            return pause.cause, pause.since
    return None
