"""Locks between processes. The kernel lets go of one when its holder dies, so none is ever stale."""

import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio


@contextmanager
def locked(path: Path, *, wait: bool = False, shared: bool = False) -> Iterator[bool]:
    """Hold the lock at `path` for the block. Without `wait`, yields False if someone else has it."""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)) as file:  # `status` may have no right to write
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            ours = True
        except BlockingIOError:
            ours = False
        try:
            yield ours
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # a child that another thread is just starting shares the open file


@asynccontextmanager
async def in_turn(path: Path) -> AsyncIterator[None]:
    """Wait for the lock at `path`, and hold it for the block."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    while True:
        with locked(path) as ours:
            if ours:
                yield
                return
        await anyio.sleep(0.003)  # threads that waited instead could leave the holder none for its git
