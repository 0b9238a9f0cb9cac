"""What a run tells the world. Every view, stored or live, is drawn from this one stream."""

import time
from collections.abc import Callable
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from codex_worker.options import ReviewMode
from codex_worker.values import Finding, Pause, PauseCause, Reason, State, Usage, UsageWindow, Value, Wording

GatePurpose = Literal["base", "candidate", "alone", "replay", "rerun"]
ActivityKind = Literal["command", "output", "file", "tool", "message", "thinking", "warning"]


class _Event(Wording):
    time: float = Field(default_factory=time.time)


class TaskSummary(Value):
    id: str
    title: str
    state: State
    reason: Reason | None = None


class RunStarted(_Event):
    type: Literal["run_started"] = "run_started"
    branch: str
    parallel: int
    gate_jobs: int
    gates: list[str]
    token_budget: int | None = None
    review: ReviewMode | None = None
    tasks: list[TaskSummary]


class Notice(_Event):
    """Something a person should know that changes no task's state."""

    type: Literal["notice"] = "notice"
    level: Literal["info", "warning"] = "info"
    text: str
    task: str | None = None


class TaskChanged(_Event):
    type: Literal["task_changed"] = "task_changed"
    task: str
    state: State
    reason: Reason | None = None
    detail: str = ""
    waits_for: list[str] = []
    """The tasks that keep it from going on."""


class TaskJoined(_Event):
    """A task was added to the plan, or brought in by a decision."""

    type: Literal["task_joined"] = "task_joined"
    task: str
    title: str
    state: State


class TaskLeft(_Event):
    """A task is no longer open in the plan, and no longer counts for this run."""

    type: Literal["task_left"] = "task_left"
    task: str


class TurnStarted(_Event):
    """`turn` counts every Codex turn of the task; `attempt` only those that use up `max_attempts`."""

    type: Literal["turn_started"] = "turn_started"
    task: str
    turn: int
    attempt: int
    max_attempts: int
    prompt: str
    built_on: list[str] = []
    """The unlanded tasks whose work it starts from."""


class WorkerActed(_Event):
    """A worker starts a command, sees its output, edits a file, calls a tool or speaks. `text` is not trusted."""

    type: Literal["worker_acted"] = "worker_acted"
    task: str
    kind: ActivityKind
    text: str


class TokensUsed(_Event):
    """What this turn has used so far."""

    type: Literal["tokens_used"] = "tokens_used"
    task: str
    turn: int
    usage: Usage


class TurnEnded(_Event):
    """`verdict` is `accepted`, or what was wrong with the turn. `commit` holds the files as it left them."""

    type: Literal["turn_ended"] = "turn_ended"
    task: str
    turn: int
    verdict: str
    commit: str
    proof: str | None = None
    usage: Usage


class GateStarted(_Event):
    """One gate starts. `job` is shared by the gates that run in turn on one commit, in one slot."""

    type: Literal["gate_started"] = "gate_started"
    job: int
    gate: str
    purpose: GatePurpose
    commit: str
    tasks: list[str]
    node: str | None = None


class GateEnded(_Event):
    type: Literal["gate_ended"] = "gate_ended"
    job: int
    gate: str
    purpose: GatePurpose
    tasks: list[str]
    outcome: Literal["passed", "failed", "cancelled"]
    seconds: float
    failed_tests: list[str] = []
    """The first hundred."""
    changed: list[str] = []
    """The tracked files that the gate changed, which fails it."""


class Flaked(_Event):
    """These tests, or whole gates, failed and then passed on the same tree."""

    type: Literal["flaked"] = "flaked"
    names: list[str]


class Paused(_Event):
    """The run waits for something that is no task's fault. It is told again after each try that fails."""

    type: Literal["paused"] = "paused"
    pause: Pause


class Resumed(_Event):
    type: Literal["resumed"] = "resumed"
    cause: PauseCause


class UsageWindowChanged(_Event):
    type: Literal["usage_window_changed"] = "usage_window_changed"
    window: UsageWindow


class Reviewed(_Event):
    """A change has been through the screen and its reviewer, if it has one. `findings` are those that stand."""

    type: Literal["reviewed"] = "reviewed"
    task: str
    action: Literal["land", "send_back", "hold"]
    text: str
    findings: list[Finding]
    usage: Usage


class QueueChanged(_Event):
    """`line` holds the tasks that are merged and under test, oldest first; `waiting` those held back by another."""

    type: Literal["queue_changed"] = "queue_changed"
    line: list[str]
    waiting: list[str]


class Landed(_Event):
    type: Literal["landed"] = "landed"
    tasks: list[str]
    commit: str


class RunEnded(_Event):
    """`stopped` says why the run ended with work left, if it did."""

    type: Literal["run_ended"] = "run_ended"
    exit_status: int
    stopped: str | None = None
    usage: Usage
    review_usage: Usage = Field(default_factory=Usage)
    """The part of `usage` that reviewers spent."""


Event = Annotated[
    RunStarted
    | Notice
    | TaskChanged
    | TaskJoined
    | TaskLeft
    | TurnStarted
    | WorkerActed
    | TokensUsed
    | TurnEnded
    | GateStarted
    | GateEnded
    | Flaked
    | Paused
    | Resumed
    | UsageWindowChanged
    | Reviewed
    | QueueChanged
    | Landed
    | RunEnded,
    Field(discriminator="type"),
]
Emit = Callable[[Event], None]


def parse_event(line: str) -> Event:
    """The event on one line of `run --json`."""
    return _adapter().validate_json(line)


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)
