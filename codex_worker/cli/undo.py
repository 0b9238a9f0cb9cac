"""`codex-worker undo`."""

from pathlib import Path

from codex_worker.api.logs import RunLog
from codex_worker.api.orchestrator import Orchestrator
from codex_worker.cli.progress import print_gate_progress
from codex_worker.cli.signals import until_signalled
from codex_worker.cli.views.words import names
from codex_worker.records import TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.text import one_line

SHOWN = 20


def undo_tasks(folder: Path, ids: list[str]) -> None:
    orchestrator = Orchestrator(folder, on_event=print_gate_progress)
    before = orchestrator.status()
    reverts = until_signalled(lambda: orchestrator.undo(*ids))
    left = {task.key for task in orchestrator.status()}
    undone = [task for task in before if task.key not in left]

    how = (
        f"Reverted in {names([commit[:7] for commit in reverts], SHOWN)}"
        if reverts
        else "There was no commit to revert"
    )
    print(f"{how}. Open again: {names([task.id for task in undone], SHOWN)}.")
    print("The next run does that work anew, unless you change the plan first.")
    _warn_of_pull_request(folder, undone)


def _warn_of_pull_request(folder: Path, undone: list[TaskRecord]) -> None:
    state_dir = Repository.locate(folder).state_dir
    runs = (RunLog(state_dir, task.runs[-1]).record() for task in undone)
    if published := next((run for run in runs if run.pull_request), None):
        print(f"Nothing was pushed: the pull request has that work until you push {one_line(published.branch)}.")
