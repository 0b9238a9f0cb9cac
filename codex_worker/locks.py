"""Locks between processes. The kernel lets go of one when its holder dies, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, *, wait: bool = False, shared: bool = False) -> Iterator[bool]:
    """Hold the lock at `path` for the block. Without `wait`, yields False if someone else has it."""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)) as file:  # `status` may have no right to write
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            ours = True
        except BlockingIOError:
            ours = False
        yield ours
