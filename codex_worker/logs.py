"""Output that may never end: keep its start and its end, within fixed bounds."""

import os
from pathlib import Path
from typing import Self

MAX_LOG_BYTES = 4 * 1024 * 1024
KEPT_BYTES = 256 * 1024


class Capture:
    """The first and last `KEPT_BYTES` of a stream, in memory."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def write(self, data: bytes) -> None:
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(0, len(self._tail) - KEPT_BYTES)
        self._dropped += excess
        del self._tail[:excess]

    def text(self) -> str:
        gap = f"\n[… {self._dropped:,} bytes left out …]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class Log:
    """Appends to a file that only the user can read. Past `MAX_LOG_BYTES`, the rest is captured until closing."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab", buffering=0)
        self._room = MAX_LOG_BYTES
        self._overflow = Capture()

    def write(self, data: bytes) -> None:
        now, later = data[: self._room], data[self._room :]
        if now:
            self._file.write(now)
        self._room -= len(now)
        self._overflow.write(later)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self._file.write(self._overflow.text().encode())
