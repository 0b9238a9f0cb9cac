"""`steer`, `cancel`, `open` and `clean`."""

import shlex
from pathlib import Path

import anyio

from codex_worker.cli.advice import command
from codex_worker.cli.views.words import counted
from codex_worker.codex import Codex, resume_command
from codex_worker.pipeline.by_hand import OpenTask
from codex_worker.pipeline.cleaning import clean
from codex_worker.pipeline.orchestrator import Orchestrator
from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from codex_worker.text import one_line


def steer_worker(folder: Path, task_id: str, text: str) -> None:
    anyio.run(Orchestrator(folder).steer, task_id, text)
    print(f"Told {task_id}'s worker. Next: codex-worker wait")


def cancel_work(folder: Path, task_id: str | None) -> None:
    with Store(Repository.locate(folder).state_dir) as store:
        was_live = store.is_live()
    anyio.run(Orchestrator(folder).cancel, task_id)
    if task_id:
        print(f"Cancelled {task_id}. Its work is kept. To go on: {command('retry', task_id)}")
    else:
        print("Cancelled the run. Its work is kept. Next: codex-worker status" if was_live else "No run is live.")


def open_task(folder: Path, task_id: str) -> None:
    repo = anyio.run(Repository.open, folder)
    with Store(repo.state_dir) as store:
        record = store.named(task_id)
        path = anyio.run(OpenTask(repo, record).open, store)
    print(path)
    if record.thread:
        print(f"To talk to its worker there: {shlex.join(resume_command(Codex.find(), record.thread.id, path))}")
    if record.state != "done":
        print(f"To hand your edits back: {command('retry', record.id)}")


def clean_up(folder: Path, unlanded: bool) -> None:
    cleaned = anyio.run(lambda: clean(folder, unlanded=unlanded))
    print(f"Removed {counted(cleaned.worktrees, 'worktree')} and the logs of {counted(cleaned.logs, 'run')}.")
    if cleaned.kept:
        names = one_line(", ".join(record.id for record in cleaned.kept))
        print(f"Kept the unlanded work of {names}. To drop it too: codex-worker clean --unlanded")
