"""`codex-worker open`."""

import shlex
from pathlib import Path

import anyio

from codex_worker.api.checkouts import check_out_task
from codex_worker.cli.advice import command


def open_task(folder: Path, task_id: str) -> None:
    opened = anyio.run(check_out_task, folder, task_id)
    print(opened.path)
    if opened.resume_command:
        print(f"To talk to its worker there: {shlex.join(opened.resume_command)}")
    if opened.record.state != "done":
        print(f"To hand your edits back: {command('retry', opened.record.id)}")
