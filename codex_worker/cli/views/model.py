"""A run as its events tell it. Pure: no clock, no store, no terminal. Texts in it are not trusted."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from codex_worker import events
from codex_worker.cli.views.words import gist
from codex_worker.events import Event, GateStarted, TurnEnded, TurnStarted, WorkerActed
from codex_worker.values import Pause, PauseCause, Reason, State, Usage, UsageWindow

MAX_STEPS = 100  # a turn; `logs` has them all
MAX_STEP_CHARACTERS = 600


@dataclass
class Span:
    """A stretch of time that a task spent in one state."""

    state: State
    reason: Reason | None
    detail: str
    start: float
    end: float | None = None

    @property
    def is_retry(self) -> bool:
        """It began with the task being sent back, or failing."""
        return self.state in ("pending", "failed") and self.reason is not None


@dataclass
class TurnView:
    started: TurnStarted
    ended: TurnEnded | None = None
    usage: Usage = field(default_factory=Usage)
    steps: deque[WorkerActed] = field(default_factory=lambda: deque(maxlen=MAX_STEPS))
    """The latest, each cut to a line, less what commands printed."""
    last: WorkerActed | None = None
    retry: Span | None = None
    """Why the task needed more than this turn, if it did."""

    @property
    def last_heard(self) -> float:
        return (self.last or self.started).time


@dataclass
class TaskView:
    id: str
    title: str
    spans: list[Span]
    turns: list[TurnView] = field(default_factory=list)
    reviews: list[events.Reviewed] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    waits_for: list[str] = field(default_factory=list)

    @property
    def now(self) -> Span:
        return self.spans[-1]

    @property
    def turn(self) -> TurnView | None:
        """The one under way."""
        return self.turns[-1] if self.turns and not self.turns[-1].ended else None

    def seconds(self, now: float) -> float:
        """How long it has been with a worker or under test."""
        return sum((span.end or now) - span.start for span in self.spans if span.state in ("working", "checking"))


@dataclass
class GateView:
    started: GateStarted
    slot: int
    ended: events.GateEnded | None = None


@dataclass
class RunView:
    started: events.RunStarted
    ended: events.RunEnded | None = None
    tasks: dict[str, TaskView] = field(default_factory=dict)
    gates: list[GateView] = field(default_factory=list)
    running: dict[int, GateView] = field(default_factory=dict)
    """The gates that have not ended, by job."""
    queue: events.QueueChanged = field(default_factory=lambda: events.QueueChanged(line=[], waiting=[]))
    notices: list[events.Notice] = field(default_factory=list)
    pauses: dict[PauseCause, Pause] = field(default_factory=dict)
    """What it waits for now."""
    window: UsageWindow | None = None
    usage: Usage = field(default_factory=Usage)
    time: float = 0
    """Of the latest event."""

    def __post_init__(self) -> None:
        self.time = self.started.time
        for task in self.started.tasks:
            self.tasks[task.id] = TaskView(task.id, task.title, [Span(task.state, task.reason, "", self.time)])

    def apply(self, event: Event) -> None:
        self.time = max(self.time, event.time)  # the system's clock can be set back
        self._apply_to_run(event)
        self._apply_to_task(event)
        self._apply_to_turn(event)
        self._apply_to_gates(event)

    def _apply_to_run(self, event: Event) -> None:
        match event:
            case events.Notice():
                self.notices.append(event)
            case events.Paused():
                self.pauses[event.pause.cause] = event.pause
            case events.Resumed():
                self.pauses.pop(event.cause, None)
            case events.UsageWindowChanged():
                self.window = event.window
            case events.RunEnded():
                self.ended, self.usage = event, event.usage
                self.pauses.clear()

    def _apply_to_task(self, event: Event) -> None:
        match event:
            case events.TaskJoined():
                self.tasks[event.task] = TaskView(event.task, event.title, [Span(event.state, None, "", self.time)])
            case events.TaskLeft():
                self.tasks.pop(event.task, None)
            case events.TaskChanged():
                task = self._task(event.task)
                task.waits_for = event.waits_for
                self._move(task, Span(event.state, event.reason, event.detail, self.time))
            case events.Reviewed():
                self._task(event.task).reviews.append(event)
                self._spend(event.task, event.usage)

    def _apply_to_turn(self, event: Event) -> None:
        match event:
            case TurnStarted():
                self._task(event.task).turns.append(TurnView(event))
            case WorkerActed() if turn := self._turn(event.task):
                turn.last = event.model_copy(update={"text": gist(event.text, MAX_STEP_CHARACTERS)})
                if event.kind != "output":
                    turn.steps.append(turn.last)
            case events.TokensUsed() | TurnEnded() if turn := self._turn(event.task):
                self._spend(event.task, event.usage.since(turn.usage))
                turn.usage = event.usage
                turn.ended = event if isinstance(event, TurnEnded) else None

    def _apply_to_gates(self, event: Event) -> None:
        match event:
            case GateStarted():
                taken = {gate.slot for gate in self.running.values()}
                self.running[event.job] = GateView(event, next(slot for slot in count() if slot not in taken))
                self.gates.append(self.running[event.job])
            case events.GateEnded() if event.job in self.running:
                self.running.pop(event.job).ended = event
            case events.QueueChanged():
                self.queue = event

    def _task(self, name: str) -> TaskView:
        """In a log of version 0.1, no event announces a task that a decision brought in."""
        if name not in self.tasks:
            self.tasks[name] = TaskView(name, "", [Span("pending", None, "", self.time)])
        return self.tasks[name]

    def _turn(self, name: str) -> TurnView | None:
        return self.tasks[name].turn if name in self.tasks else None

    def _move(self, task: TaskView, span: Span) -> None:
        task.now.end = span.start
        task.spans.append(span)
        if task.turns and span.is_retry:
            task.turns[-1].retry = task.turns[-1].retry or span

    def _spend(self, name: str, usage: Usage) -> None:
        self._task(name).usage += usage
        self.usage += usage


def fold(stream: Iterable[Event]) -> RunView | None:
    """None for a run that has no events."""
    view = None
    for event in stream:
        if isinstance(event, events.RunStarted):
            view = RunView(event)
        elif view:
            view.apply(event)
    return view
