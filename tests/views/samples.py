"""Events made by hand, for the views that are pure."""

from codex_worker import events
from codex_worker.cli.views.model import RunView
from codex_worker.values import Pause, Usage

HOSTILE = "<script>alert(1)</script> [bold red]x[/] [/oops] \x1b[2J\x1b]0;owned\x07\x9b\r\u202eend"


def started(count=1, title="A title", *, gate_jobs=2, **more):
    tasks = [events.TaskSummary(id=f"T{n}", title=title, state="pending") for n in range(1, count + 1)]
    fields = {"time": 100, "branch": "main", "parallel": 3, "gate_jobs": gate_jobs, "gates": ["test"], "tasks": tasks}
    return events.RunStarted(**fields | more)


def moved(task, state, time=100, **more):
    return events.TaskChanged(task=task, state=state, time=time, **more)


def turn_begins(task, turn=1, time=100, **more):
    begun = events.TurnStarted(task=task, turn=turn, attempt=turn, max_attempts=3, prompt="Do it.", time=time, **more)
    return [moved(task, "working", time), begun]


def acts(task, text, kind="command", time=100):
    return events.WorkerActed(task=task, kind=kind, text=text, time=time)


def uses(task, tokens, turn=1):
    return events.TokensUsed(task=task, turn=turn, usage=Usage(input=tokens), time=100)


def turn_ends(task, tokens, turn=1, time=100):
    usage = Usage(input=tokens)
    return events.TurnEnded(task=task, turn=turn, verdict="accepted", commit="c" * 40, usage=usage, time=time)


def gate_begins(job, tasks, gate="test", time=100):
    return events.GateStarted(job=job, gate=gate, purpose="candidate", commit="c" * 40, tasks=tasks, time=time)


def gate_ends(job, tasks, gate="test", outcome="passed", **more):
    fields = {"purpose": "candidate", "seconds": 1, "time": 100}
    return events.GateEnded(job=job, gate=gate, tasks=tasks, outcome=outcome, **fields | more)


def paused(**more):
    fields = {"cause": "model", "why": "The usage limit is reached.", "since": 100, "next_try": 160, "gives_up": 43300}
    return events.Paused(pause=Pause(**fields | more), time=100)


def fold(first, *rest):
    view = RunView(first)
    for event in rest:
        view.apply(event)
    return view
