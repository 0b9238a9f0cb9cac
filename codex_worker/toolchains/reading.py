"""Reading manifests that may hold anything, and asking the user's tools."""

import subprocess
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from codex_worker.errors import SetupError
from codex_worker.text import read_text

_ANSWER_SECONDS = 60


def ask(*argv: str | Path, cwd: Path) -> str:
    """What one of the user's own tools prints, or nothing if it cannot say. This blocks."""
    try:
        done = subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="surrogateescape").strip()


def text_of(path: Path) -> str:
    """A manifest's text. One that cannot be read declares nothing; its own tool will say what is wrong with it."""
    try:
        return read_text(path) if path.is_file() else ""
    except SetupError:
        return ""


def parsed(path: Path, parse: Callable[[str], object] = tomllib.loads) -> dict[str, Any]:
    try:
        return table(parse(text_of(path)))
    except (ValueError, RecursionError):
        return {}


def table(value: object, *keys: str) -> dict[str, Any]:
    """The table at `keys` in a manifest, or an empty one where it holds anything else."""
    found = value if isinstance(value, dict) else {}
    return table(found.get(keys[0]), *keys[1:]) if keys else found


def tables(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def modified_at(*paths: Path) -> int:
    """When the newest of these was written, or 0 if none exists."""
    return max((path.stat().st_mtime_ns for path in paths if path.exists()), default=0)
