"""A run's events as they happen: a dashboard on a terminal, plain lines without one, or JSON Lines."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from codex_worker.cli.views import lines
from codex_worker.cli.views.output import say
from codex_worker.events import Emit, Event, GateEnded, GateStarted, Notice, RunStarted
from codex_worker.text import one_line


@contextmanager
def showing_progress(as_json: bool, *, for_a_run: bool = True) -> Iterator[Emit]:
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
        with _dashboard() as listener:
            yield listener


@contextmanager
def _dashboard() -> Iterator[Emit]:
    terminal = None

    def hear(event: Event) -> None:
        nonlocal terminal
        if terminal:
            terminal.hear(event)
        elif isinstance(event, RunStarted):
            from codex_worker.cli.views.terminal import Terminal  # rich is slow to import

            terminal = Terminal(event)
            stack.callback(terminal.close)

    with ExitStack() as stack:
        yield hear


def print_gate_progress(event: Event) -> None:
    """For the commands that run gates outside a run. It goes to stderr, so that stdout has only their result."""
    if isinstance(event, GateStarted | GateEnded):
        name = event.gate + lines.MANNERS.get(event.purpose, "")
        news = f"{event.outcome} in {event.seconds:.1f} s" if isinstance(event, GateEnded) else "started"
        print(one_line(f"{name}: {news}"), file=sys.stderr)
    elif isinstance(event, Notice):
        print(lines.describe(event), file=sys.stderr)
