"""The orchestrator's own memory and CPU time on 32 workers, from 20 tasks to 200."""

import sys

from benchmarks.scratch import scratch
from codex_worker.testing import Turn

WORKERS = 32
MEASURED_RUN = f"""
import resource, sys, time
from codex_worker.cli import main
sys.argv[1:] = ["run", "--parallel", "{WORKERS}"]
try:
    main()
finally:
    print(time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""

if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (20, 200)):
        with scratch() as project:
            project.plan({f"T{n}": Turn(f"echo done > T{n}.txt", think=1) for n in range(count)}, "true")
            cost = project.run(sys.executable, "-c", MEASURED_RUN)
            turns = sum(len(project.model.turns(key)) for key in project.model.script)
        own, kilobytes = map(float, cost.output.split()[-2:])
        print(
            f"{count} tasks in {turns} turns: {own / count:.3f} CPU s of our own a task, "
            f"{cost.cpu / count:.2f} in all, {kilobytes / 1024:.0f} MB, {cost.seconds:.0f} s",
            flush=True,
        )
