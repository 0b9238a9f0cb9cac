"""A run laid out along time: a lane for each task and each gate slot. Places are percentages. Pure."""

from dataclasses import dataclass
from itertools import zip_longest

from codex_worker.cli.views.lines import subject
from codex_worker.cli.views.model import RunView, Span, TaskView
from codex_worker.cli.views.words import duration, exact_duration, standing
from codex_worker.text import one_line

MAX_TICKS = 8
_TICK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


@dataclass(frozen=True)
class Bar:
    kind: str
    """A task's state, or a gate's outcome."""
    left: float
    width: float
    about: str
    retry: bool = False
    """It ends with the task being sent back."""


@dataclass(frozen=True)
class Lane:
    name: str
    title: str
    bars: list[Bar]


class Timeline:
    def __init__(self, run: RunView, end: float) -> None:
        """`end` is now for a live run, and its last event for any other."""
        self._run, self._start, self._end = run, run.started.time, end
        self.seconds = max(end - self._start, 0.001)

    def ticks(self) -> list[tuple[float, str]]:
        days = 86400 * int(self.seconds / 86400 / MAX_TICKS + 1)
        step = next((step for step in _TICK_STEPS if self.seconds / step <= MAX_TICKS), days)
        return [(self._share(moment), duration(moment)) for moment in range(0, int(self.seconds * 0.96) + 1, step)]

    def tasks(self) -> list[Lane]:
        """Those that did more in this run than wait."""
        busy = (task for task in self._run.tasks.values() if task.seconds(self._end))
        return [Lane(task.id, task.title, self._bars(task)) for task in busy]

    def gates(self) -> list[Lane]:
        slots: dict[int, list[Bar]] = {}
        for gate in self._run.gates:
            outcome, end = (gate.ended.outcome, gate.ended.time) if gate.ended else ("unfinished", None)
            about = f"{one_line(gate.started.gate)} on {subject(gate.started)}: {outcome}"
            slots.setdefault(gate.slot, []).append(self._bar(outcome, gate.started.time, end, about))
        return [Lane("", f"Gate slot {slot + 1}", bars) for slot, bars in sorted(slots.items())]

    def _bars(self, task: TaskView) -> list[Bar]:
        return [
            self._span(span, following)
            for span, following in zip_longest(task.spans, task.spans[1:])
            if span.state not in ("done", "failed", "cancelled")
        ]

    def _span(self, span: Span, following: Span | None) -> Bar:
        about = standing(span.state, span.reason, span.detail)
        if following and following.is_retry:
            return self._bar(span.state, span.start, span.end, f"{about}, then {following.reason}", retry=True)
        return self._bar(span.state, span.start, span.end, about)

    def _bar(self, kind: str, start: float, end: float | None, about: str, *, retry: bool = False) -> Bar:
        seconds = max(0, (end or self._end) - start)
        about = f"{about} ({exact_duration(seconds)})"
        return Bar(kind, self._share(start - self._start), self._share(seconds), about, retry)

    def _share(self, seconds: float) -> float:
        return round(100 * seconds / self.seconds, 3)
