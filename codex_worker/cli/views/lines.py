"""An event in one short line, or in one of JSON."""

import json

from codex_worker import events
from codex_worker.cli.views.words import clock, counted, exact_duration, gist, names, standing, tokens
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


def as_json(event: Event) -> str:
    """In ASCII, so that no encoding garbles it, no terminal acts on it, and no reader finds a line break in it."""
    return json.dumps({"type": event.type} | event.model_dump())


def as_line(event: Event) -> str | None:
    """None for an event that is too small for a line."""
    text = describe(event)
    return text and f"{stamp(event)} {text}"


def stamp(event: Event) -> str:
    """When, and about whom."""
    gate = isinstance(event, events.GateStarted | events.GateEnded)
    return f"{clock(event.time)} [{one_line(getattr(event, 'task', None) or ('gate' if gate else 'run'), 40)}]"


def describe(event: Event) -> str | None:
    match event:
        case events.RunStarted():
            gates = f"gates: {names(event.gates)}" if event.gates else "no gates"
            return (
                f"{counted(len(event.tasks), 'task')} for {one_line(event.branch)}, {event.parallel} at a time; {gates}"
            )
        case events.Notice():
            return ("warning: " if event.level == "warning" else "") + one_line(event.text, 1000)
        case events.TaskChanged(state="pending", reason=str(reason)):
            return f"sent back ({reason}): {one_line(event.detail, 500)}"
        case events.TaskChanged() if event.state != "working":
            return standing(event.state, event.reason, event.detail)
        case events.TurnStarted():
            return f"working: attempt {event.attempt} of {event.max_attempts}"
        case events.WorkerActed() if event.kind not in ("output", "thinking"):
            return f"{LABELS[event.kind]} {gist(event.text, 120)}"
        case events.TurnEnded():
            return f"turn {event.turn} ended: {event.verdict}, {tokens(event.usage.total)} tokens"
        case events.Reviewed():
            return f"reviewed: {VERDICTS[event.action]}, {counted(len(event.findings), 'finding')}"
        case events.GateStarted():
            return f"{one_line(event.gate)} runs on {subject(event)}"
        case events.GateEnded():
            return f"{one_line(event.gate)} {event.outcome} on {subject(event)} ({exact_duration(event.seconds)})"
        case events.Landed():
            return f"landed {names(event.tasks)} at {event.commit[:7]}"
        case _:
            return None


def subject(gate: events.GateStarted | events.GateEnded) -> str:
    """What a gate is testing."""
    manner = {"alone": " alone", "replay": " with the base's tests"}.get(gate.purpose, "")
    node = f", at {one_line(gate.node)}" if isinstance(gate, events.GateStarted) and gate.node else ""
    return (names(gate.tasks) or "the base") + manner + node
