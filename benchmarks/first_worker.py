"""From `run` to the first worker's first request, with no config file: on an empty cache, and on the next run.
Also the disk that the worktrees and caches then take.

usage: python -m benchmarks.first_worker [CHECKOUT ...]

It needs the programs of .ci/toolchains. Each CHECKOUT is a throwaway clone, with its dependencies and an AGENTS.md.
"""

import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil

from benchmarks.scratch import Scratch, scratch
from codex_worker.repo.files import remove
from codex_worker.repo.repository import Repository
from codex_worker.testing import Turn
from tests.gates.samples import SAMPLES, create, user_variables
from tests.support import HOST_ENV, Checkout

ROUNDS = 3


def first_request(project: Scratch, folder: Path) -> tuple[float, float]:
    """Seconds, and CPU seconds of all that the run has started, the gates on the base included."""
    task, costs = uuid4().hex, []

    def note() -> None:
        seconds, cpu, top = time.monotonic() - began, 0.0, psutil.Process(run.pid)
        for process in (top, *top.children(recursive=True)):
            with suppress(psutil.Error):
                cpu += sum(process.cpu_times()[:4])
        costs.append((seconds, cpu))

    project.model.script[task] = [Turn(proof="none", before=note)]  # with no proof, the run ends and nothing lands
    began, argv = time.monotonic(), ["codex-worker", "run", "--task", task]
    run = subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    output, _ = run.communicate()
    if not costs:
        raise SystemExit(output)
    return costs[0]


def measure(name: str, project: Scratch, folder: Path) -> None:
    rounds: dict[str, list[tuple[float, float]]] = {"cold": [], "warm": []}
    for _ in range(ROUNDS):
        remove(Repository.locate(folder).cache_dir)
        for costs in rounds.values():
            costs.append(first_request(project, folder))
    medians = {label: map(statistics.median, zip(*costs, strict=True)) for label, costs in rounds.items()}
    times = ("{} {:.2f} s ({:.2f} CPU)".format(label, *cost) for label, cost in medians.items())
    print(f"{name:16}", *times, f"{megabytes(Repository.locate(folder).cache_dir)} MB", flush=True)


def megabytes(folder: Path) -> int:
    return int(subprocess.run(["du", "-sm", folder], capture_output=True, check=True).stdout.split()[0])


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
