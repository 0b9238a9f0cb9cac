"""An unexpected error becomes one line, and a log file with what a bug report needs."""

import os
import platform
import tempfile
import traceback
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from codex_worker.text import one_line

_PACKAGES = ("codex-worker", "openai-codex-cli-bin", "anyio", "pydantic", "gitpython", "typer")


def report_crash(error: BaseException, folder: Path | None = None) -> str:
    """Write the log to `folder`, or among the temporary files. Returns the line to show."""
    line = f"Unexpected {type(error).__name__}: {one_line(str(error))}"
    with suppress(OSError):
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        descriptor, path = tempfile.mkstemp(prefix="codex-worker-error-", suffix=".log", dir=folder)
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="replace") as log:
            print(*_versions(), sep="\n", end="\n\n", file=log)
            traceback.print_exception(error, file=log)
        return f"{line}. The details are in {path}"
    return line


def _versions() -> list[str]:
    lines = [f"Python {platform.python_version()} on {platform.platform()}"]
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            lines.append(f"{name} {version(name)}")
    return lines
