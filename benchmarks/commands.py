"""How soon the short commands answer, beside a Python that does nothing."""

import statistics
import sys
from dataclasses import replace

from benchmarks.scratch import Scratch, scratch
from codex_worker.records import Key
from codex_worker.store import Store
from codex_worker.testing import Turn

PAST_TASKS = 1000


def time_of(project: Scratch, label: str, *argv: str) -> None:
    print(f"{label:32} {statistics.median(project.run(*argv).seconds for _ in range(9)):.3f} s", flush=True)


if __name__ == "__main__":
    with scratch() as project:
        project.plan({f"T{n}": Turn(f"touch {n}", say="Done. " * 200) for n in range(20)}, "true")
        time_of(project, "python -c pass", sys.executable, "-c", "pass")
        for command in ("--help", "plan"):
            time_of(project, command, "codex-worker", command)
        project.run("codex-worker", "run", "T0")
        for command in ("status", "wait", "show T0", "logs", "report", "run --dry-run"):
            time_of(project, command, "codex-worker", *command.split())
        with Store(project.repo / ".git/codex-worker") as store:
            real = store.named("T0")
            for number in range(PAST_TASKS):
                store.save(replace(real, key=Key(f"{number:012}"), id=f"P{number}"))
        for command in ("status", "status --json", "wait"):
            time_of(project, f"{command}, {PAST_TASKS} past tasks", "codex-worker", *command.split())
