"""Time limits that count only the time during which this process was running.

A machine that sleeps, or a process tree that is stopped and continued, must not make a healthy turn or gate look hung.
"""

import math
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from codex_worker.concurrency import background

TICK_SECONDS = 0.25
LONGEST_TICK_SECONDS = 2 * TICK_SECONDS
"""All that a stop counts for, however long it was."""


class _RunningTime:
    """A thread reads the system's clock all the time, so a long gap between two readings means that we were stopped."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ticker: threading.Thread | None = None
        self._last_reading = time.monotonic()
        self._total = 0.0

    def now(self) -> float:
        with self._lock:
            if not (self._ticker and self._ticker.is_alive()):
                self._ticker = threading.Thread(target=self._tick, name="codex-worker clock", daemon=True)
                self._ticker.start()
            reading = time.monotonic()
            self._total += min(reading - self._last_reading, LONGEST_TICK_SECONDS)
            self._last_reading = reading
            return self._total

    def _tick(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            self.now()


_running_time = _RunningTime()


def now() -> float:
    """Seconds of running time since an arbitrary moment. Only differences have a meaning."""
    return _running_time.now()


class TimeLimit:
    """A deadline on the clock of `now`. It can be moved while it is enforced."""

    def __init__(self, seconds: float | None) -> None:
        self.deadline = math.inf
        self.expired = False
        """Whether it cut its block short."""
        self.restart(seconds)

    def restart(self, seconds: float | None) -> None:
        """Allow `seconds` from now on. None is no limit."""
        self.deadline = math.inf if seconds is None else now() + seconds

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator["TimeLimit"]:
        """Cancel the block at the deadline, and go on after it."""
        scope = anyio.CancelScope()

        async def cancel_at_the_deadline() -> None:
            while (left := self.deadline - now()) > 0:
                await anyio.sleep(min(left, TICK_SECONDS))
            scope.cancel()

        async with background(cancel_at_the_deadline):
            with scope:
                yield self
        self.expired = scope.cancelled_caught


@asynccontextmanager
async def time_limit(seconds: float | None) -> AsyncIterator[TimeLimit]:
    """As `anyio.move_on_after`, in running time. Afterwards, `expired` tells whether the block was cut short."""
    async with TimeLimit(seconds).enforced() as limit:
        yield limit
