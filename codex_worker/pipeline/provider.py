"""Errors from a model's provider: which of them pause the run, stop it, or are one task's own."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Literal

from codex_worker.codex import Fault
from codex_worker.pipeline.pauses import CircuitBreaker
from codex_worker.records import Key

MAX_BACKOFF = 120  # seconds

_KINDS = ("quota", "rate_limit", "outage", "interrupted", "login", "no_credit", "refused")


def is_providers(fault: Fault) -> bool:
    return fault.kind in _KINDS


def backoff(outages: int) -> float:
    """How long a task waits after that many errors of its own in a row."""
    return float(min(2 ** (outages - 1), MAX_BACKOFF))


class Provider:
    def __init__(self, breaker: CircuitBreaker, is_logged_in: Callable[[], Awaitable[bool]]) -> None:
        self._breaker = breaker
        self._is_logged_in = is_logged_in
        self._answers = 0
        self._answers_at_failure: dict[Key, int] = {}
        self._singled_out: set[Key] = set()

    def attempt(self) -> AbstractAsyncContextManager[None]:
        return self._breaker.attempt()

    def answered(self) -> None:
        """The model has answered somebody."""
        self._answers += 1
        self._breaker.succeeded()

    def completed(self, key: Key) -> None:
        self._answers_at_failure.pop(key, None)
        self._singled_out.discard(key)
        self.answered()

    async def failed(self, key: Key, fault: Fault) -> Literal["pause", "outage"]:
        """`outage` if the error is this task's own. Otherwise the run waits, or stops."""
        if incurable := await self._incurable(fault):
            self._breaker.give_up(incurable)
            return "pause"
        if fault.kind == "quota":
            self._breaker.failed(f"the usage limit is reached ({fault.message})", fault.resets_at)
            return "pause"
        # It has failed twice in a row, and the model has answered in between.
        if self._answers_at_failure.get(key, self._answers) < self._answers:
            self._singled_out.add(key)
        self._answers_at_failure[key] = self._answers
        if key in self._singled_out and not self._breaker.pause:
            return "outage"
        self._breaker.failed(f"the model does not answer ({fault.message})", fault.resets_at)
        return "pause"

    async def _incurable(self, fault: Fault) -> str | None:
        if fault.kind == "no_credit":
            return f"The account has no credit left ({fault.message}). Once it has, the same command resumes."
        if fault.kind == "refused":
            return (
                f"The model or its settings are refused ({fault.message}). Change them, and the same command resumes."
            )
        # Several workers may have raced to renew one token, and then the login is good.
        if fault.kind == "login" and not await self._is_logged_in():
            return f"Codex has lost its login ({fault.message}). After `codex login`, the same command resumes."
        return None
