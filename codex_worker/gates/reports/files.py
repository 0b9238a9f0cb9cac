"""Reads files that the code under test may have written, and so may be anything."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

MAX_REPORT_BYTES = 32 * 1024 * 1024
MAX_SOURCE_BYTES = 1024 * 1024


class Unusable(Exception):
    """A report cannot be trusted to tell all that happened. The message says why."""


def read_file(path: Path, inside: Path, limit: int) -> bytes:
    """The bytes of a regular file that really lies `inside` a folder, as a link could lead to the user's secrets."""
    try:
        real = Path(os.path.realpath(path))
        if not (real.is_relative_to(inside.resolve()) and real.is_file()):
            raise Unusable("its report is no regular file of the worktree")
        if real.stat().st_size > limit:
            raise Unusable(f"its reports are over the limit of {MAX_REPORT_BYTES >> 20} MB")
        return real.read_bytes()
    except (OSError, ValueError) as error:
        raise Unusable("its report cannot be read") from error


def read_reports(paths: Iterable[Path], inside: Path) -> Iterator[bytes]:
    room = MAX_REPORT_BYTES
    for path in paths:
        report = read_file(path, inside, room)
        room -= len(report)
        yield report


def read_source(path: Path, inside: Path) -> str:
    """The text of a script or a source file, or nothing if it cannot be had."""
    try:
        data = read_file(path, inside, MAX_SOURCE_BYTES)
    except Unusable:
        return ""
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def locate(file: str | None, folders: Iterable[Path], root: Path) -> str | None:
    """The path from `root` of a file that a report names, relative to one of `folders`."""
    if not file:
        return None
    for folder in folders:
        path = Path(os.path.normpath(folder / file))
        if path.is_relative_to(root) and os.path.isfile(path):  # noqa: PTH113 (never raises)
            return path.relative_to(root).as_posix()
    return None
