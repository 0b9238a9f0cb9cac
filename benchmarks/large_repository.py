"""CPU time for 12 one-second tasks on 4 workers, in a repository of 20,000 files."""

from benchmarks.scratch import scratch
from codex_worker.testing import Turn

FILES, TASKS, WORKERS = 20_000, 12, 4


def turns(first: int) -> dict[str, Turn]:
    return {f"T{n}": Turn(f"echo done > T{n}.txt", think=1) for n in range(first, first + TASKS)}


if __name__ == "__main__":
    with scratch() as project:
        project.commit({f"src/{n % 200}/{n}.txt": f"file {n}\n" * 20 for n in range(FILES)})
        project.plan(turns(0), "true")
        script = project.with_make(list(turns(0)), "true", WORKERS)
        print(f"a worktree for each task: {script.cpu:.1f} CPU s, {script.seconds:.1f} s", flush=True)
        for number, name in enumerate(("first run", "second run"), 1):
            project.plan(turns(number * TASKS), "true")
            cost = project.run("codex-worker", "run", "--parallel", str(WORKERS))
            print(
                f"{name}: {cost.cpu:.1f} CPU s, {cost.cpu / script.cpu:.2f} of that; {cost.seconds:.1f} s", flush=True
            )
