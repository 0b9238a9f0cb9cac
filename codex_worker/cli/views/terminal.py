"""The dashboard on a terminal: the present is redrawn in place, and news scrolls away above it."""

import threading
import time

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from codex_worker.cli.views.dashboard import STYLES, draw
from codex_worker.cli.views.lines import describe, stamp
from codex_worker.cli.views.model import RunView
from codex_worker.cli.views.output import reader_may_leave
from codex_worker.cli.views.words import tally
from codex_worker.events import (
    Event,
    Flaked,
    Notice,
    Paused,
    Resumed,
    RunEnded,
    RunStarted,
    TaskChanged,
    TaskJoined,
    TaskLeft,
    WorkerActed,
)

FRAME = 0.15  # seconds; however many events come, no more frames than this allows
TICK = 1  # seconds; a quiet run is redrawn only for its clocks


class Terminal:
    """Draws on a thread of its own, so that a terminal which is slow or paused holds up no event."""

    def __init__(self, started: RunStarted) -> None:
        self._run = RunView(started)
        self._news: list[Text] = []
        self._lock, self._changed, self._closing = threading.Lock(), threading.Event(), threading.Event()
        self._painter = threading.Thread(target=self._paint, name="codex-worker dashboard", daemon=True)
        self._painter.start()

    def hear(self, event: Event) -> None:
        with self._lock:
            repeats = isinstance(event, Paused) and event.pause.cause in self._run.pauses
            self._run.apply(event)
            if not repeats and (news := as_news(event)):
                self._news.append(news)
            elif isinstance(event, RunEnded) and event.stopped:  # after Ctrl-C, no summary follows
                states = tally(task.now.state for task in self._run.tasks.values())
                self._news.append(Text.assemble((stamp(event), "dim"), f" stopped with {states}"))
        self._changed.set()

    def close(self) -> None:
        self._closing.set()
        self._changed.set()
        self._painter.join()

    def _paint(self) -> None:
        console = Console(force_terminal=True, force_interactive=True)
        with reader_may_leave(), Live(console=console, auto_refresh=False, transient=True) as live:
            while True:
                self._changed.clear()
                closing, (width, height) = self._closing.is_set(), console.size
                with self._lock:
                    news, self._news = self._news, []
                    frame = draw(self._run, time.time(), width - 1, height - 1)
                if news:
                    console.print(*news, sep="\n", soft_wrap=True)
                live.update(Group(*frame), refresh=True)
                if closing:
                    return
                if not self._closing.wait(FRAME):
                    self._changed.wait(TICK - (time.time() - self._run.started.time) % TICK)


def as_news(event: Event) -> Text | None:
    """A line for what should not vanish with the next frame."""
    match event:
        case Notice(level="info") | TaskJoined() | TaskLeft() | Resumed():
            style = ""
        case Notice() | Paused() | Flaked() | WorkerActed(kind="warning") | TaskChanged(state="pending", reason=str()):
            style = "yellow"
        case TaskChanged(state="failed" | "review" as state):
            style = STYLES[state]
        case _:
            return None
    return Text.assemble((stamp(event), "dim"), " ", (describe(event) or "", style))
