"""`codex-worker report`: the last run, and the earlier ones that its tasks went through, as one HTML file."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio

from codex_worker.api.logs import RunLog
from codex_worker.api.report import Report, read_report
from codex_worker.cli.advice import next_command
from codex_worker.cli.views import words
from codex_worker.cli.views.lines import LABELS, VERDICTS, failure, subject
from codex_worker.cli.views.listing import dependencies
from codex_worker.cli.views.model import GateView, RunView, TurnView, fold
from codex_worker.cli.views.notes import run_notes
from codex_worker.cli.views.timeline import Timeline
from codex_worker.errors import SetupError
from codex_worker.events import Reviewed
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.templating import render
from codex_worker.text import printable
from codex_worker.values import Usage

GATE_OUTPUT_BYTES = 4000


@dataclass(frozen=True)
class Entry:
    """One of a task's turns, its reviews, or the gates that it failed."""

    time: float
    turn: TurnView | None = None
    review: Reviewed | None = None
    gate: GateView | None = None
    gate_output: str = ""
    tests: Sequence[tuple[str, str]] = ()
    """The tests that the gate failed and the base passes, each after its label."""


@dataclass(frozen=True)
class Chapter:
    """All that the report says of one task."""

    record: TaskRecord
    history: list[Entry]
    seconds: float
    diff: list[tuple[str, str]]
    """Each line, after its kind."""
    next: str | None


def write_report(folder: Path, output: Path | None) -> None:
    repo = Repository.locate(folder)
    page = _Page(anyio.run(read_report, folder)).render(repo.project)
    path = folder / output if output else repo.state_dir / "report.html"
    try:
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise SetupError(
            f"Cannot write {path}: {error.strerror}. Give --output a file in an existing folder."
        ) from error
    print(path)


class _Page:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._live = report.state == "live"
        self._logs = {log.number: log for log in report.logs}
        self._views = {log.number: view for log in report.logs if (view := fold(log.events()))}

    def render(self, project: Path) -> str:
        run, tasks = self._report.run, self._report.tasks
        last = self._views.get(run.id)
        return render(
            "report/report.html",
            project,
            project=project.name,
            run=run,
            state=self._report.state,
            date=time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started)),
            timelines={number: Timeline(view, self._end(number)) for number, view in self._views.items()},
            notes=run_notes(run, tasks, live=self._live),
            notices=last.notices if last else [],
            chapters=[self._chapter(record) for record in tasks],
            usage=sum((record.usage for record in tasks), Usage()),
            words=words,
            text=printable,
            labels=LABELS,
            verdicts=VERDICTS,
            subject=subject,
            failure=failure,
            dependencies=dependencies,
        )

    def _end(self, number: int) -> float:
        return time.time() if self._live and number == self._report.run.id else self._views[number].time

    def _chapter(self, record: TaskRecord) -> Chapter:
        history: list[Entry] = []
        seconds = 0.0
        for number in record.runs:
            view = self._views.get(number)
            if view and record.id in view.tasks:
                history += _history(record.id, view, self._logs[number])
                seconds += view.tasks[record.id].seconds(self._end(number))
        return Chapter(
            record,
            history=sorted(history, key=lambda entry: entry.time),
            seconds=seconds,
            diff=_classified(self._report.diffs[record.id]),
            next=next_command(record, self._report.run.options, live=self._live),
        )


def _history(task_id: str, view: RunView, log: RunLog) -> list[Entry]:
    task = view.tasks[task_id]
    history = [Entry(turn.started.time, turn=turn) for turn in task.turns]
    history += [Entry(review.time, review=review) for review in task.reviews]
    for gate in view.gates:
        # A red line is cut down until one task is last in it. Those ahead of that one are not to blame.
        if gate.ended and gate.ended.outcome == "failed" and gate.started.tasks[-1:] == [task_id]:
            output, tests = _gate_output(gate, view, log), _labelled(gate.ended.failed_tests, log.record())
            history.append(Entry(gate.started.time, gate=gate, gate_output=output, tests=tests))
    return history


def _labelled(failed: Sequence[str], run: RunRecord) -> list[tuple[str, str]]:
    new = (name for name in failed if name not in run.base_failures)
    return [("Flaky" if name in run.flaky else "Newly failing", name) for name in new]


def _gate_output(gate: GateView, view: RunView, log: RunLog) -> str:
    """The end of this gate's part of the log that it shares with the rest of its job."""
    job, name = gate.started.job, gate.started.gate
    path = log.gate_log(job)
    output = path.read_bytes().split(f"== {name} ==\n".encode(), 1)[-1] if path.exists() else b""
    later = (other.started for other in view.gates if other.started.time > gate.started.time)
    if following := next((other.gate for other in later if other.job == job), None):
        output = output.rsplit(f"== {following} ==\n".encode(), 1)[0]
    return output[-GATE_OUTPUT_BYTES:].decode(errors="replace")


def _classified(diff: str) -> list[tuple[str, str]]:
    """A header and a changed line can look the same, so a line's kind depends on whether a hunk has begun."""
    lines, in_hunk = [], False
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        if line.startswith("diff --git "):
            in_hunk = False
            lines.append(("file", re.sub(r"^diff --git a/(.*) b/\1$", r"\1", line)))
        elif line.startswith("@@"):
            in_hunk = True
            lines.append(("hunk", line))
        elif in_hunk:
            lines.append(({"+": "added", "-": "removed"}.get(line[:1], "same"), line.removesuffix("\r")))
        elif not line.startswith(("index ", "--- ", "+++ ", "new file mode 100644")):
            lines.append(("hunk", line))
    return lines
