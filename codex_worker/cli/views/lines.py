"""An event in one short line, or in one of JSON."""

import json

from codex_worker import events
from codex_worker.cli.views.words import (
    AWAITED,
    clock,
    counted,
    exact_duration,
    gist,
    long_names,
    names,
    standing,
    tokens,
    waiting,
)
from codex_worker.events import ActivityKind, Event
from codex_worker.text import one_line

LABELS: dict[ActivityKind, str] = {
    "command": "$",
    "output": "printed:",
    "file": "edits",
    "tool": "calls",
    "message": "says:",
    "thinking": "thinks:",
    "warning": "warning:",
}
VERDICTS = {"land": "approved", "send_back": "sent back", "hold": "held"}
MANNERS = {"alone": " alone", "replay": " with the base's tests", "rerun": " again"}


def as_json(event: Event) -> str:
    """In ASCII, so that no encoding garbles it, no terminal acts on it, and no reader finds a line break in it."""
    return json.dumps({"type": event.type} | event.model_dump())


def as_line(event: Event) -> str | None:
    """None for an event that is too small for a line."""
    text = describe(event)
    return text and f"{stamp(event)} {text}"


def stamp(event: Event) -> str:
    """When, and about whom."""
    gate = isinstance(event, events.GateStarted | events.GateEnded | events.Flaked)
    return f"{clock(event.time)} [{one_line(getattr(event, 'task', None) or ('gate' if gate else 'run'), 40)}]"


def describe(event: Event) -> str | None:
    return _about_run(event) or _about_task(event) or _about_worker(event) or _about_gates(event)


def _about_run(event: Event) -> str | None:
    match event:
        case events.RunStarted():
            gates = f"gates: {names(event.gates)}" if event.gates else "no gates"
            review = f"; review: {event.review}" if event.review else ""
            work = f"{counted(len(event.tasks), 'task')} for {one_line(event.branch)}"
            return f"{work}, {event.parallel} at a time; {gates}{review}"
        case events.Notice():
            return ("warning: " if event.level == "warning" else "") + one_line(event.text, 1000)
        case events.Paused():
            return f"paused, {waiting(event.pause, event.time)}: {one_line(event.pause.why, 500)}"
        case events.Resumed():
            return f"resumed: no longer waiting for {AWAITED[event.cause]}"
        case events.Landed():
            return f"landed {names(event.tasks)} at {event.commit[:7]}"
        case _:
            return None


def _about_task(event: Event) -> str | None:
    match event:
        case events.TaskJoined():
            return f"joined the run: {one_line(event.title)}"
        case events.TaskLeft():
            return "left the run: it is no longer open in the plan"
        case events.TaskChanged(state="pending", reason=str(reason)):
            return f"sent back ({reason}): {one_line(event.detail, 500)}"
        case events.TaskChanged() if event.state != "working":
            return standing(event.state, event.reason, event.detail)
        case events.Reviewed():
            return f"reviewed: {VERDICTS[event.action]}, {counted(len(event.findings), 'finding')}"
        case _:
            return None


def _about_worker(event: Event) -> str | None:
    match event:
        case events.TurnStarted():
            built_on = f", on top of {names(event.built_on)}" if event.built_on else ""
            return f"working: attempt {event.attempt} of {event.max_attempts}{built_on}"
        case events.WorkerActed() if event.kind not in ("output", "thinking"):
            return f"{LABELS[event.kind]} {gist(event.text, 120)}"
        case events.TurnEnded():
            return f"turn {event.turn} ended: {event.verdict}, {tokens(event.usage.total)} tokens"
        case _:
            return None


def _about_gates(event: Event) -> str | None:
    match event:
        case events.GateStarted():
            return f"{one_line(event.gate)} runs on {subject(event)}"
        case events.GateEnded():
            line = f"{one_line(event.gate)} {event.outcome} on {subject(event)} ({exact_duration(event.seconds)})"
            return f"{line}: {why}" if (why := failure(event)) else line
        case events.Flaked():
            return f"flaky, passed on a second run: {long_names(event.names)}"
        case _:
            return None


def subject(gate: events.GateStarted | events.GateEnded) -> str:
    """What a gate is testing."""
    node = f", at {one_line(gate.node)}" if isinstance(gate, events.GateStarted) and gate.node else ""
    return (names(gate.tasks) or "the base") + MANNERS.get(gate.purpose, "") + node


def failure(gate: events.GateEnded) -> str:
    """The files or tests that a gate failed on, where they are known."""
    if gate.changed:
        return f"it changed {long_names(gate.changed)}, which git tracks"
    return long_names(gate.failed_tests)
