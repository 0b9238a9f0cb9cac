"""Hands events to listeners in such a way that a slow or failing one cannot stall a run."""

import inspect
import logging
import queue
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.from_thread import BlockingPortal

from codex_worker.concurrency import first_failure
from codex_worker.events import Emit, Event, TokensUsed, WorkerActed

MAX_BACKLOG = 10_000
"""A listener that is this far behind misses workers' chatter. It never misses a change of state."""

Listener = Callable[[Event], object]

_log = logging.getLogger("codex_worker")


def is_worth_queueing(event: Event, backlog: int) -> bool:
    return backlog < MAX_BACKLOG or not isinstance(event, WorkerActed | TokensUsed)


@asynccontextmanager
async def relay(listener: Listener | None, patience: float | None) -> AsyncIterator[Emit]:
    """Call `listener` for each event, in order, on a thread of its own; an async one is awaited on the event loop.

    When the block ends, the listener has `patience` seconds to catch up.
    """
    if listener is None:
        yield lambda _: None
        return
    backlog: queue.SimpleQueue[Event | None] = queue.SimpleQueue()

    def emit(event: Event) -> None:
        if is_worth_queueing(event, backlog.qsize()):
            backlog.put(event)

    def deliver() -> None:
        while event := backlog.get():
            try:
                if inspect.isawaitable(result := listener(event)):
                    portal.call(_wait_for, result)
            except Exception:
                _log.exception("A listener failed on %s", event.type)

    thread = threading.Thread(target=deliver, name="codex-worker events", daemon=True)
    async with first_failure(), BlockingPortal() as portal:
        thread.start()
        try:
            yield emit
        finally:
            backlog.put(None)
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(thread.join, patience)
                await portal.stop(cancel_remaining=True)


async def _wait_for(result: Awaitable[object]) -> None:
    await result
