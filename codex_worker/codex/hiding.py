"""From private paths and exceptions to them, to a list that Codex can deny.

Codex's sandbox does not start if it is told to deny a link, or a path inside a denied folder. It keeps an exception
inside a denied folder hidden, and makes an empty file for a missing path inside a writable one.
"""

# ruff: noqa: PTH110 (pathlib raises where a folder may not be searched)

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def paths_to_deny(private: Iterable[Path], *, granted: Iterable[Path], needed: Iterable[Path]) -> list[Path]:
    """All of `private` but for what lies in a `granted` path.

    A `needed` path stays readable too, but opens nothing that is private within it.
    """
    grants = _real(granted)
    exceptions = grants | _real(needed)
    on_the_way = {parent for exception in exceptions for parent in exception.parents}
    denied: set[Path] = set()
    for path in _real(private):
        if not _is_within(path, grants):
            denied.update(_around(path, exceptions, on_the_way))
    return sorted(path for path in denied if not _is_within(path.parent, denied))


def _around(path: Path, exceptions: set[Path], on_the_way: set[Path]) -> Iterator[Path]:
    """`path`, or if an exception lies in it, all that lies beside the way there."""
    if path in exceptions:
        return
    if path not in on_the_way:
        yield path
        return
    with suppress(OSError):
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _around(child, exceptions, on_the_way)


def _is_within(path: Path, folders: set[Path]) -> bool:
    return not folders.isdisjoint((path, *path.parents))


def _real(paths: Iterable[Path]) -> set[Path]:
    """Those that exist, with links resolved. A variable may name a device to say "none"."""
    real = (os.path.realpath(path) for path in paths if os.path.exists(path))
    return {Path(path) for path in real if not path.startswith("/dev/")}
