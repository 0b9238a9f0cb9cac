"""`codex-worker init`: says what it wrote, and what comes next."""

from pathlib import Path

from codex_worker import onboarding
from codex_worker.config import FILE_NAME
from codex_worker.gates.detection.coverage import summarise
from codex_worker.text import one_line


def initialize(folder: Path) -> None:
    done = onboarding.initialize(folder)
    for name, written in done.files.items():
        print(f"{'Wrote' if written else 'Kept':6} {one_line(name)}")
    print()
    for gate in done.gates:
        print(one_line(f"Gate {gate.name}: {gate.run}"))
    if done.ungated:
        print(one_line(f"No tests were found for {summarise(done.ungated)}. Add a gate to {FILE_NAME}.", 400))
    print(f"Next: add tasks to {one_line(done.plan)}, check with `codex-worker doctor`, then `codex-worker run`.")
