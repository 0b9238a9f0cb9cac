"""`codex-worker report`: the last run, and the earlier ones that its tasks went through, as one HTML file."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

import anyio

from codex_worker.cli.advice import next_command
from codex_worker.cli.views import words
from codex_worker.cli.views.feed import is_going, last_run_with_work, read_view
from codex_worker.cli.views.lines import LABELS, VERDICTS, subject
from codex_worker.cli.views.model import GateView, RunView, TurnView
from codex_worker.cli.views.timeline import Timeline
from codex_worker.errors import GitError, SetupError
from codex_worker.events import Reviewed
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from codex_worker.templating import render
from codex_worker.text import printable
from codex_worker.values import Usage

MAX_DIFF_CHARACTERS = 100_000
GATE_OUTPUT_BYTES = 4000


@dataclass(frozen=True)
class Entry:
    """One of a task's turns, its reviews, or the gates that it failed."""

    time: float
    turn: TurnView | None = None
    review: Reviewed | None = None
    gate: GateView | None = None
    gate_output: str = ""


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
    with Store(repo.state_dir) as store:
        run = last_run_with_work(store)
        if not run:
            raise SetupError("There has been no run to report on. Start one with `codex-worker run`.")
        page = anyio.run(_Report(repo, store, run).page)
    path = folder / output if output else repo.state_dir / "report.html"
    try:
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise SetupError(
            f"Cannot write {path}: {error.strerror}. Give --output a file in an existing folder."
        ) from error
    print(path)


class _Report:
    def __init__(self, repo: Repository, store: Store, run: RunRecord) -> None:
        self._repo, self._store, self._run = repo, store, run
        self._live = is_going(store, run.id)
        self._records = [record for key in run.keys if (record := store.task(key))]
        numbers = sorted({run.id, *(number for record in self._records for number in record.runs)})
        self._views = {number: view for number in numbers if (view := read_view(store, number))}

    async def page(self) -> str:
        run, view = self._run, self._views.get(self._run.id)
        return render(
            "report/report.html",
            self._repo.root,
            project=self._repo.root.name,
            run=run,
            state=words.run_state(run, live=self._live),
            date=time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started)),
            timelines={number: Timeline(view, self._end(view)) for number, view in reversed(self._views.items())},
            notices=view.notices if view else [],
            chapters=[await self._chapter(record) for record in self._records],
            usage=sum((record.usage for record in self._records), Usage()),
            words=words,
            text=printable,
            labels=LABELS,
            verdicts=VERDICTS,
            subject=subject,
        )

    def _end(self, view: RunView) -> float:
        return time.time() if self._live and view is self._views.get(self._run.id) else view.time

    async def _chapter(self, record: TaskRecord) -> Chapter:
        views = {number: self._views[number] for number in record.runs if number in self._views}
        seen = [(view, view.tasks[record.id]) for view in views.values() if record.id in view.tasks]
        history = [Entry(turn.started.time, turn=turn) for _, task in seen for turn in task.turns]
        history += [Entry(review.time, review=review) for _, task in seen for review in task.reviews]
        history += [
            Entry(gate.started.time, gate=gate, gate_output=self._gate_output(number, view, gate))
            for number, view in views.items()
            for gate in view.gates
            # A red line is cut down until one task is last in it. Those ahead of that one are not to blame.
            if gate.ended and gate.ended.outcome == "failed" and gate.started.tasks[-1:] == [record.id]
        ]
        return Chapter(
            record,
            history=sorted(history, key=lambda entry: entry.time),
            seconds=sum(task.seconds(self._end(view)) for view, task in seen),
            diff=_classified(await self._diff(record)),
            next=next_command(record, self._run.options, live=self._live),
        )

    def _gate_output(self, run: int, view: RunView, gate: GateView) -> str:
        """The end of this gate's part of the log that it shares with the rest of its job."""
        job, name = gate.started.job, gate.started.gate
        path = self._store.gate_log(run, job)
        output = path.read_bytes().split(f"== {name} ==\n".encode(), 1)[-1] if path.exists() else b""
        later = (other.started for other in view.gates if other.started.time > gate.started.time)
        if following := next((other.gate for other in later if other.job == job), None):
            output = output.rsplit(f"== {following} ==\n".encode(), 1)[0]
        return output[-GATE_OUTPUT_BYTES:].decode(errors="replace")

    async def _diff(self, record: TaskRecord) -> str:
        if record.landed:
            base, head = f"{record.landed}^", record.landed
        elif record.work:
            base, head = record.work.base, record.work.commit
        else:
            return ""
        try:
            diff = await self._repo.diff(base, head)
        except GitError:
            return "git no longer has this change."
        if len(diff) > MAX_DIFF_CHARACTERS:
            return f"{diff[:MAX_DIFF_CHARACTERS]}\n[… cut here. All of it: git diff {base} {head}]"
        return diff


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
