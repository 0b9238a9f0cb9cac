"""`codex-worker steer`."""

from pathlib import Path

import anyio

from codex_worker.api.orchestrator import Orchestrator


def steer_worker(folder: Path, task_id: str, text: str) -> None:
    anyio.run(Orchestrator(folder).steer, task_id, text)
    print(f"Told {task_id}'s worker. Next: codex-worker wait")
