"""Reads files that the code under test may have written, and so may be anything."""

import os
from collections.abc import Iterable
from pathlib import Path

MAX_REPORT_BYTES = 32 * 1024 * 1024


class Unusable(Exception):
    """A report cannot be trusted to tell all that happened. The message says why."""


def read_file(path: Path, inside: Path, limit: int = MAX_REPORT_BYTES) -> bytes:
    """The bytes of a regular file that really lies `inside` a folder, as a link could lead to the user's secrets."""
    try:
        real = Path(os.path.realpath(path))
        if not (real.is_relative_to(inside.resolve()) and real.is_file()):
            raise Unusable("no report was written")
        if real.stat().st_size > limit:
            raise Unusable(f"the report is over the limit of {MAX_REPORT_BYTES >> 20} MB")
        return real.read_bytes()
    except (OSError, ValueError) as error:
        raise Unusable("the report cannot be read") from error


def locate(file: str | None, folders: Iterable[Path], root: Path) -> str | None:
    """The path from `root` of a file that a report names, relative to one of `folders`."""
    if not file:
        return None
    for folder in folders:
        path = Path(os.path.normpath(folder / file))
        if path.is_relative_to(root) and os.path.isfile(path):  # noqa: PTH113 (never raises)
            return path.relative_to(root).as_posix()
    return None
