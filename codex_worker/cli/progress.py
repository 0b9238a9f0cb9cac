"""A run's events as they happen: a dashboard on a terminal, plain lines without one, or JSON Lines."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from codex_worker.cli.views import lines
from codex_worker.cli.views.output import say
from codex_worker.events import Emit, Event, RunStarted
from codex_worker.repo.repository import Repository
from codex_worker.store import Store


@contextmanager
def showing_progress(as_json: bool, folder: Path, *, for_a_run: bool = True) -> Iterator[Emit]:
    """Yields the listener. Nothing is printed before its first event.

    A run goes on when its reader leaves. A command that only watches one ends, like any other in a pipe.
    """
    write = say if for_a_run else partial(print, flush=True)

    def print_line(event: Event) -> None:
        if line := lines.as_json(event) if as_json else lines.as_line(event):
            write(line)

    if as_json or not (sys.stdout and sys.stdout.isatty()) or os.environ.get("TERM") in ("dumb", "unknown"):
        yield print_line
    else:
        with _dashboard(folder) as listener:
            yield listener


@contextmanager
def _dashboard(folder: Path) -> Iterator[Emit]:
    terminal = None

    def title_of(task_id: str) -> str:
        with Store(Repository.locate(folder).state_dir) as store:
            return store.named(task_id).title

    def hear(event: Event) -> None:
        nonlocal terminal
        if terminal:
            terminal.hear(event)
        elif isinstance(event, RunStarted):
            from codex_worker.cli.views.terminal import Terminal  # rich is slow to import

            terminal = Terminal(event, title_of)
            stack.callback(terminal.close)

    with ExitStack() as stack:
        yield hear
