"""`codex-worker undo`."""

from pathlib import Path

from codex_worker.api.orchestrator import Orchestrator
from codex_worker.cli.progress import print_gate_progress
from codex_worker.cli.signals import until_signalled
from codex_worker.text import one_line


def undo_tasks(folder: Path, ids: list[str]) -> None:
    orchestrator = Orchestrator(folder, on_event=print_gate_progress)
    reverts = until_signalled(lambda: orchestrator.undo(*ids))
    how = f"Reverted in {', '.join(commit[:7] for commit in reverts)}" if reverts else "There was no commit to revert"
    print(f"{how}. Open again: {one_line(' '.join(ids), 500)}.")
    print("The next run does that work anew, unless you change the plan first.")
