"""Task groups that raise a plain exception, so that callers can catch ours by name."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

A = TypeVar("A")
B = TypeVar("B")


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """anyio's task group, raising the first failure itself rather than a group of them."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
        raise first from first.__cause__


@asynccontextmanager
async def background(*jobs: Callable[[], Coroutine[Any, Any, object]]) -> AsyncIterator[TaskGroup]:
    """Run `jobs` for as long as the block does."""
    async with task_group() as group:
        for job in jobs:
            group.start_soon(job)
        yield group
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
