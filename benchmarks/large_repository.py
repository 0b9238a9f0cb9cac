"""CPU time for 12 one-second tasks on 4 workers, in a repository of 20,000 files."""

from collections.abc import Callable

from benchmarks.scratch import Cost, Scratch, scratch
from codex_worker.testing import Turn

FILES, TASKS, WORKERS = 20_000, 12, 4


def turns(first: int) -> dict[str, Turn]:
    return {f"T{n}": Turn(f"echo done > T{n}.txt", think=1) for n in range(first, first + TASKS)}


def cpu_seconds(job: Callable[[], Cost], project: Scratch) -> float:
    """Writing the files to disk is part of the job, and must not fall into the next one's time."""
    project.run("sync")
    return job().cpu + project.run("sync").cpu


def measure(files: int) -> list[float]:
    with scratch() as project:
        project.commit({f"src/{n % 200}/{n}.txt": f"file {n}\n" * 20 for n in range(files)})
        project.plan(turns(0), "true")
        costs = [cpu_seconds(lambda: project.with_make(list(turns(0)), "true", WORKERS), project)]
        for first in (TASKS, 2 * TASKS):
            project.plan(turns(first), "true")
            costs.append(cpu_seconds(lambda: project.run("codex-worker", "run", "--parallel", str(WORKERS)), project))
    return costs


if __name__ == "__main__":
    small, large = measure(1), measure(FILES)
    for name, cost, floor in zip(("a worktree for each task", "first run", "second run"), large, small, strict=True):
        print(f"{name}: {cost:.1f} CPU s, {cost / large[0]:.2f} of the script's; with one file, {floor:.1f} CPU s")
