"""From `run` to the first worker's first request, with no config file: on an empty cache, and on the next run.

usage: python -m benchmarks.first_worker [CHECKOUT ...]

It needs the programs of .ci/toolchains. Each CHECKOUT is a throwaway clone, with its dependencies and an AGENTS.md.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from uuid import uuid4

from benchmarks.scratch import Scratch, scratch
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import remove
from codex_worker.testing import Turn
from tests.gates.samples import SAMPLES, create, user_variables
from tests.support import HOST_ENV, Checkout

ROUNDS = 3


def first_request(project: Scratch, folder: Path) -> float:
    """The worker gives no proof, so the run ends there and nothing lands."""
    task, asked = uuid4().hex, []
    project.model.script[task] = [Turn(proof="none", before=lambda: asked.append(time.monotonic()))]
    began = time.monotonic()
    done = subprocess.run(["codex-worker", "run", "--task", task], cwd=folder, capture_output=True, text=True)
    if not asked:
        raise SystemExit(done.stdout + done.stderr)
    return asked[0] - began


def measure(name: str, project: Scratch, folder: Path) -> None:
    cold, warm = [], []
    for _ in range(ROUNDS):
        remove(Repository.locate(folder).cache_dir)
        cold.append(first_request(project, folder))
        warm.append(first_request(project, folder))
    print(f"{name:16} cold {statistics.median(cold):.2f} s   warm {statistics.median(warm):.2f} s", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["no dependencies", *SAMPLES]:
        with scratch() as project:
            os.environ.clear()
            os.environ.update(project.env | user_variables(HOST_ENV, project.folder / "registry"))
            if sys.argv[1:]:
                measure(Path(name).resolve().name, project, Path(name))
            elif name in SAMPLES:
                checkout = Checkout(project.folder / name)
                create(checkout, SAMPLES[name], project.folder / "registry")
                measure(name, project, checkout.root)
            else:
                project.commit({"AGENTS.md": "Keep it green.\n", "Makefile": "test:\n\ttrue\n"})
                measure(name, project, project.repo)
