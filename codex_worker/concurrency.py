"""Task groups that raise a plain exception, so that callers can catch ours by name."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

A = TypeVar("A")
B = TypeVar("B")


@asynccontextmanager
async def first_failure() -> AsyncIterator[None]:
    """Raise the first of a group of failures by itself."""
    try:
        yield
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
        raise first from first.__cause__


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    async with first_failure(), anyio.create_task_group() as group:
        yield group


@asynccontextmanager
async def background(*jobs: Callable[[], Coroutine[Any, Any, object]]) -> AsyncIterator[TaskGroup]:
    """Run `jobs` for as long as the block does."""
    async with task_group() as group:
        for job in jobs:
            group.start_soon(job)
        try:
            yield group
        finally:
            group.cancel_scope.cancel()


async def both(first: Callable[[], Awaitable[A]], second: Callable[[], Awaitable[B]]) -> tuple[A, B]:
    """The results of two jobs that ran side by side."""
    results: list[B] = []

    async def run_second() -> None:
        results.append(await second())

    async with task_group() as group:
        group.start_soon(run_second)
        result = await first()
    return result, results[0]


async def both_to_the_end(first: Callable[[], Awaitable[A]], second: Callable[[], Awaitable[B]]) -> tuple[A, B]:
    """As `both`, but a failure cancels neither job. If both fail, the failure of `first` is raised."""
    one, other = await both(lambda: _outcome(first), lambda: _outcome(second))
    if isinstance(one, Exception):
        raise one
    if isinstance(other, Exception):
        raise other
    return one, other


async def _outcome(job: Callable[[], Awaitable[A]]) -> A | Exception:
    try:
        return await job()
    except Exception as error:
        return error


class Bell:
    """Wakes one loop. Rings that come while it is busy are not lost, and count as one."""

    def __init__(self) -> None:
        self._rung = anyio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self) -> None:
        await self._rung.wait()
        self._rung = anyio.Event()
