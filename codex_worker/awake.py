"""Keeping the machine from going to sleep during a run."""

import os
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from codex_worker import processes
from codex_worker.concurrency import background

SYSTEMD_FOLDER = Path("/run/systemd/system")
"""Exists only where systemd runs."""


@asynccontextmanager
async def keep_awake() -> AsyncIterator[None]:
    """Keep the machine awake for the block, where the system offers that. The display may still go dark."""
    async with background(_inhibit_sleep):
        yield


async def _inhibit_sleep() -> None:
    quiet = subprocess.DEVNULL
    for inhibitor in _inhibitors():
        # It holds for as long as `cat` runs, and that ends with its input, which is a pipe from us.
        child = processes.spawn([*inhibitor, "cat"], cwd=Path("/"), env=os.environ, stdout=quiet, stderr=quiet)
        with suppress(OSError):
            async with child as process:
                await process.wait()


def _inhibitors() -> list[list[str]]:
    """The commands to try, the best first."""
    if sys.platform == "darwin":
        return [["caffeinate", "-i", "-s"]]
    if SYSTEMD_FOLDER.exists() and shutil.which("systemd-inhibit"):
        named = ["systemd-inhibit", "--who=codex-worker", "--why=Workers are running"]
        # Desktops heed only `sleep`, which a remote session is not allowed to block.
        return [[*named, "--what=idle:sleep"], [*named, "--what=idle"]]
    return []
