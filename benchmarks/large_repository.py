"""CPU time for 12 one-second tasks on 4 workers, in a repository of 20,000 files.

The gate only waits. The longer it takes, the more changes share one gate run and one landing.
"""

import statistics
from collections.abc import Callable
from functools import partial
from itertools import count

from benchmarks.landing import GATE
from benchmarks.scratch import Cost, scratch
from codex_worker.testing import Turn

FILES, TASKS, WORKERS, LATER_RUNS = 20_000, 12, 4, 3
BASELINE = "a script that makes a worktree for each task"


def measure(files: int, gate: str) -> dict[str, float]:
    numbers = count()

    def cost(job: Callable[[list[str]], Cost]) -> float:
        """Writing the files to disk is part of the job, and must not fall into the next one's time."""
        names = [f"T{next(numbers)}" for _ in range(TASKS)]
        project.plan({name: Turn(f"echo done > {name}.txt", think=1) for name in names}, gate)
        project.run("sync")
        return job(names).cpu + project.run("sync").cpu

    def ours(_: list[str]) -> Cost:
        return project.run("codex-worker", "run", "--parallel", str(WORKERS))

    with scratch() as project:
        project.commit({f"src/{n % 200}/{n}.txt": f"file {n}\n" * 20 for n in range(files)})
        script = partial(project.with_make, gate=gate, jobs=WORKERS)
        costs = {BASELINE: cost(script), "our first run": cost(ours)}
        costs["our later runs"] = statistics.median(cost(ours) for _ in range(LATER_RUNS))
        _, costs["a later run of a script that reuses them"] = (cost(partial(script, reuse=True)) for _ in range(2))
    return costs


if __name__ == "__main__":
    for files, gate in ((FILES, GATE), (FILES, "true"), (1, "true")):
        print(f"{files:,} files, and the gate `{gate}`:")
        costs = measure(files, gate)
        for name, seconds in costs.items():
            print(f"  {name}: {seconds:.1f} CPU s, {seconds / costs[BASELINE]:.2f}", flush=True)
