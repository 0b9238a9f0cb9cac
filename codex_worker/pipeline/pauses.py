"""Waiting for something that is no task's fault, and stopping when waiting does not help."""

import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio

from codex_worker import clock
from codex_worker.events import Paused, Resumed
from codex_worker.pipeline.state import RunState
from codex_worker.values import Pause, PauseCause

FIRST_INTERVAL = 2.0  # seconds
MAX_INTERVAL = 900.0
# A timer does not run while the machine sleeps, so the time of day is looked at again this often.
WAKE_INTERVAL = 30.0


class Stopped(Exception):
    """What was asked for is paused, and the run is stopping."""


class Stop:
    """Why no further turn may begin. What is already written still goes as far as it can."""

    def __init__(self, state: RunState) -> None:
        self.reason: str | None = None
        self._state = state
        self._listeners: list[Callable[[], None]] = []

    def request(self, reason: str) -> None:
        if self.reason:
            return
        self.reason = reason
        self._state.warn(reason)
        for listener in self._listeners:
            listener()

    def subscribe(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)


class CircuitBreaker:
    """Guards one resource. After a failure it lets one caller at a time through, at growing intervals, as a probe."""

    def __init__(self, cause: PauseCause, max_wait: float, state: RunState, stop: Stop) -> None:
        self.pause: Pause | None = None
        self._cause = cause
        self._max_wait = max_wait
        self._state = state
        self._stop = stop
        self._interval = FIRST_INTERVAL
        self._began = 0.0
        self._waiting: deque[object] = deque()
        self._probe: object = None
        self._changed = anyio.Event()
        stop.subscribe(self._notify)

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        """Wait until the resource may be tried. Call `failed` or `succeeded` within the block."""
        ticket = object()
        try:
            if self.pause:
                await self._wait(ticket)
            yield
        finally:
            if self._probe is ticket:
                self._probe = None
                self._notify()

    def failed(self, why: str, resets_at: float | None = None) -> None:
        now = time.time()
        if self.pause and now < self.pause.next_try:  # one that was under way as the pause began
            return
        if self.pause:
            self._interval = min(2 * self._interval, MAX_INTERVAL)
        else:
            self._interval, self._began = FIRST_INTERVAL, clock.now()
        left = self._max_wait - (clock.now() - self._began)
        next_try = now + min(self._interval, left)
        if resets_at and resets_at > now:
            next_try = min(next_try, resets_at + 1)
        since = self.pause.since if self.pause else now
        self.pause = Pause(
            cause=self._cause, why=why, since=since, next_try=next_try, gives_up=now + left, resets_at=resets_at
        )
        if left <= 0:
            waited = f" after {self._max_wait:g} s (`max_wait`)" if self._max_wait else ", as `max_wait` is 0"
            self._stop.request(
                f"Stopped waiting{waited}: {why.rstrip('.')}. Once that is over, the same command resumes."
            )
        elif not self._stop.reason:
            self._publish(self.pause)
            self._state.emit(Paused(pause=self.pause))
        self._notify()

    def give_up(self, why: str) -> None:
        """Waiting cannot cure this."""
        self._stop.request(why)
        self.failed(why)

    def succeeded(self) -> None:
        if not self.pause:
            return
        self.pause = self._probe = None
        self._publish(None)
        self._state.emit(Resumed(cause=self._cause))
        self._notify()

    async def _wait(self, ticket: object) -> None:
        """Callers take turns as the probe, so that an error which only one of them gets cannot hold up the rest."""
        self._waiting.append(ticket)
        try:
            while self.pause:
                if self._stop.reason:
                    raise Stopped
                is_next = self._probe is None and self._waiting[0] is ticket
                delay = self.pause.next_try - time.time() if is_next else math.inf
                if delay <= 0:
                    self._probe = ticket
                    return
                with anyio.move_on_after(min(delay, WAKE_INTERVAL)):
                    await self._changed.wait()
        finally:
            self._waiting.remove(ticket)
            self._notify()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def _publish(self, pause: Pause | None) -> None:
        run = self._state.run
        others = tuple(other for other in run.pauses if other.cause != self._cause)
        self._state.save_run(replace(run, pauses=(*others, pause) if pause else others))
