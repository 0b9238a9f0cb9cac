"""Noticing that somebody else has changed a file, at the cost of a `stat` while nobody has."""

import time
from pathlib import Path

from codex_worker.errors import SetupError
from codex_worker.text import read_bytes

# Two writes this close together may get the same time stamp.
_SETTLE_SECONDS = 2


class Watch:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: bytes | None = None
        """None for a file that is missing or unreadable."""
        self._stamp: tuple[int, ...] | None = None
        self._overwritten = False

    def was_read(self, data: bytes | None) -> None:
        self._known = data
        self._stamp = None
        self._overwritten = False

    def was_rewritten(self, old: bytes, new: bytes) -> None:
        """Note our own edit. One that somebody else made before it still counts."""
        self._overwritten |= old != self._known
        self._known = new
        self._stamp = None

    def changed(self) -> bool:
        if self._overwritten:
            return True
        stamp = self._settled_stamp()
        if stamp and stamp == self._stamp:
            return False
        if self._content() != self._known:
            return True
        self._stamp = stamp
        return False

    def _settled_stamp(self) -> tuple[int, ...] | None:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        if time.time() - stat.st_ctime < _SETTLE_SECONDS:
            return None
        return stat.st_ino, stat.st_size, stat.st_ctime_ns

    def _content(self) -> bytes | None:
        try:
            return read_bytes(self._path)
        except SetupError:
            return None
