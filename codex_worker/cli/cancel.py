"""`codex-worker cancel`."""

from pathlib import Path

import anyio

from codex_worker.api.orchestrator import Orchestrator
from codex_worker.cli.advice import command
from codex_worker.text import one_line


def cancel_work(folder: Path, ids: list[str]) -> None:
    orchestrator = Orchestrator(folder)
    was_live = orchestrator.run_status().live
    anyio.run(orchestrator.cancel, *ids)
    if ids:
        print(f"Cancelled {one_line(' '.join(ids), 500)}. The work is kept. To resume: {command('retry', *ids)}")
    elif was_live:
        print("Cancelled the run. Its work is kept. Next: codex-worker status")
    else:
        print("No run is live.")
