"""Has a Python import the worktree's code wherever it would have imported the user's.

This file is copied beside each worktree, and runs as the project's Python starts, whichever version that is.
Every kind of editable install ends in a finder that names a file, so it is the finders' answers that are moved.
"""

# ruff: noqa: PTH114
from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # `typing` and `pathlib` would slow every start
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_moves: list[tuple[str, str]] = []
_folders: dict[str, str] = {}


def redirect(moves: dict[str, str]) -> None:
    """Move each key to its value. The longest key that fits a path counts, so a key can also hold a path in place."""
    installed = {prefix: prefix for prefix in map(os.path.realpath, (sys.prefix, sys.base_prefix))}
    _moves[:] = sorted({**installed, **moves}.items(), key=lambda move: -len(move[0]))
    sys.path[:] = [_moved(entry) if entry.startswith("/") else entry for entry in sys.path]
    for finder in sys.meta_path:
        find_spec = getattr(finder, "find_spec", None)
        ours = isinstance(getattr(find_spec, "__self__", None), _Redirected)
        if find_spec and not ours and getattr(finder, "__name__", "") not in ("BuiltinImporter", "FrozenImporter"):
            setattr(finder, "find_spec", _Redirected(find_spec).find_spec)  # noqa: B010


def run_next_sitecustomize() -> None:
    """Give way to the `sitecustomize` that ours hides, as Debian's and Homebrew's Pythons rely on theirs."""
    from importlib.machinery import PathFinder

    here = __file__.rpartition("/")[0]
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if spec and spec.loader and not (spec.origin or "").endswith("/redirect/sitecustomize.py"):
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def avoid_unix_sockets() -> None:
    """The sandbox forbids them, so `multiprocessing` gets the loopback for its managers, and no fork server."""
    if os.environ.get("CODEX_NETWORK_PROXY_ACTIVE") and sys.platform == "linux":
        sys.meta_path.insert(0, _WithoutUnixSockets())


class _WithoutUnixSockets:
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname not in ("multiprocessing.context", "multiprocessing.connection"):
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(fullname, path)
        execute = spec.loader.exec_module

        def execute_and_adjust(module: Any) -> None:
            execute(module)
            if fullname == "multiprocessing.connection":
                module.default_family = "AF_INET"
            elif sys.version_info >= (3, 14):  # where the fork server became the default
                module._default_context._default_context = module._concrete_contexts["spawn"]

        spec.loader.exec_module = execute_and_adjust
        return spec  # type: ignore[no-any-return]


class _Redirected:
    def __init__(self, find_spec: Any) -> None:
        self._find_spec = find_spec

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: ModuleSpec | None = self._find_spec(fullname, path and [_moved(str(entry)) for entry in path], target)
        if not (spec and spec.origin) or _moved(spec.origin) == spec.origin:
            return spec
        from importlib.util import spec_from_file_location

        origin = _moved(spec.origin)
        return spec_from_file_location(fullname, origin) if os.access(origin, os.F_OK) else None


def _moved(path: str) -> str:
    folder, _, name = path.rpartition("/")
    if not folder.startswith("/"):
        return path
    if folder not in _folders:
        _folders[folder] = os.path.realpath(folder)
    real = os.path.realpath(path) if os.path.islink(path) else f"{_folders[folder]}/{name}"
    for old, new in _moves:
        if (real + "/").startswith(old + "/"):
            rest = real[len(old) :]
            return path if old == new or "/site-packages" in rest else new + rest
    return path
