"""`run`, `approve` and `retry`: the commands that may execute a run, in the foreground or detached."""

import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from codex_worker.api.orchestrator import Orchestrator
from codex_worker.cli.detach import detached
from codex_worker.cli.progress import showing_progress
from codex_worker.cli.signals import until_signalled
from codex_worker.cli.summary import print_summary
from codex_worker.events import Event, RunStarted
from codex_worker.pipeline.result import RunResult
from codex_worker.repo.repository import Repository
from codex_worker.text import one_line

Action = Callable[[Orchestrator], Awaitable[RunResult | None]]


def start(
    folder: Path,
    action: Action,
    *,
    detach: bool = False,
    as_json: bool = False,
    confirmation: str = "Started.",
    **options: Any,
) -> int:
    """Carry out `action` and return the exit status. `confirmation` is said when another process has the run."""
    if detach:
        _start_detached(folder, action, options)
    else:
        with showing_progress(as_json) as listener:
            orchestrator = Orchestrator(folder, on_event=listener, listener_patience=None, **options)
            result = until_signalled(lambda: action(orchestrator))
        if result:
            if not as_json:
                print_summary(result)
            return result.exit_status
    print(f"{one_line(confirmation, 500)} Next: codex-worker wait", file=sys.stderr if as_json else sys.stdout)
    return 0


def _start_detached(folder: Path, action: Action, options: dict[str, Any]) -> None:
    def in_background(under_way: Callable[[], None]) -> None:
        def listener(event: Event) -> None:
            if isinstance(event, RunStarted):
                under_way()

        until_signalled(lambda: action(Orchestrator(folder, on_event=listener, **options)))

    detached(in_background, log_folder=Repository.locate(folder).state_dir / "logs")
