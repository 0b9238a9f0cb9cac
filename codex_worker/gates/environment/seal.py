"""Keeps installed files as they were installed, although every run may write among them.

A seal records each file's change time, which any write moves on and which no program can set.
"""

import os
from pathlib import Path
from typing import TypeAlias

from codex_worker.repo.files import remove

Seal: TypeAlias = "int | dict[str, Seal]"
"""A file's change time, or the seals of a folder's entries."""


def seal(path: Path) -> Seal:
    if path.is_symlink() or not path.is_dir():
        return path.lstat().st_ctime_ns
    return {entry.name: seal(entry) for entry in path.iterdir()}


def sweep(path: Path, sealed: Seal) -> bool:
    """Remove what was added under `path`, and tell whether the rest is as it was sealed."""
    try:
        if isinstance(sealed, int):
            return path.lstat().st_ctime_ns == sealed
        return path.resolve() == path and _sweep_folder(str(path), sealed)
    except (OSError, RuntimeError):  # gone, unreadable, or a loop of links
        return False


def _sweep_folder(folder: str, sealed: dict[str, Seal]) -> bool:
    found = 0
    for entry in list(os.scandir(folder)):
        expected = sealed.get(entry.name)
        if expected is None:
            remove(Path(entry.path))
            continue
        found += 1
        if isinstance(expected, int):
            if entry.stat(follow_symlinks=False).st_ctime_ns != expected:
                return False
        elif not (entry.is_dir(follow_symlinks=False) and _sweep_folder(entry.path, expected)):
            return False
    return found == len(sealed)
