"""`codex-worker clean`."""

from pathlib import Path

import anyio

from codex_worker.cli.views.words import counted
from codex_worker.pipeline.commands.cleaning import clean
from codex_worker.text import one_line


def clean_up(folder: Path, unlanded: bool) -> None:
    cleaned = anyio.run(lambda: clean(folder, unlanded=unlanded))
    print(f"Removed {counted(cleaned.worktrees, 'worktree')} and the logs of {counted(cleaned.logs, 'run')}.")
    if cleaned.kept:
        names = one_line(", ".join(record.id for record in cleaned.kept))
        print(f"Kept the unlanded work of {names}. To drop it too: codex-worker clean --unlanded")
