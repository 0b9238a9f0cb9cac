"""One frame of the dashboard, as lines that fit the screen. Pure. All text goes through `Text`, never markup."""

from collections import Counter

from rich.cells import cell_len
from rich.text import Text

from codex_worker.cli.views.lines import LABELS, subject
from codex_worker.cli.views.model import RunView, TaskView
from codex_worker.cli.views.words import MAX_ID_WIDTH, cause, duration, gist, names, tally, tokens
from codex_worker.text import one_line
from codex_worker.values import State

# In the order in which tasks get a row when there are too few.
STYLES: dict[State, str] = {
    "working": "cyan",
    "checking": "bright_blue",
    "review": "magenta",
    "failed": "red",
    "blocked": "yellow",
    "cancelled": "yellow",
    "pending": "dim",
    "done": "green",
}
LONG_QUIET = 60  # seconds
MAX_WIDTH = 140
MAX_GATE_ROWS = 4
_FIGURES = {"TRY": 5, "TIME": 7, "TOKENS": 7, "QUIET": 7}
_STATE_WIDTH = 9


def draw(run: RunView, now: float, width: int, height: int) -> list[Text]:
    width = min(width, MAX_WIDTH)
    table = _Table(run, now, width)
    top, bottom = [Text(), _progress(run, now, width), Text(), table.heading()], [Text(), *_queue_and_gates(run, now)]
    lines = [*top, *table.rows(max(2, height - len(top) - len(bottom))), *bottom][:height]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _progress(run: RunView, now: float, width: int) -> Text:
    counts, total = Counter(task.now.state for task in run.tasks.values()), len(run.tasks)
    budget = f" of {tokens(run.started.token_budget)}" if run.started.token_budget else ""
    figures = f"{duration(now - run.started.time)}  {tokens(run.usage.total)}{budget} tokens"
    line = _cell(run.started.branch, min(cell_len(run.started.branch), 24), "bold") + "  "
    tail = Text.assemble((f"  {counts['done']}/{total} done  ", "bold"), figures)
    length, drawn, covered = max(0, width - line.cell_len - tail.cell_len), 0, 0
    for state in ("done", "failed", "blocked", "cancelled", "review", "checking", "working", "pending"):
        covered += counts[state]
        cells = length * covered // max(1, total) - drawn
        line.append(("─" if state in ("checking", "working", "pending") else "━") * cells, STYLES[state])
        drawn += cells
    return line + tail


class _Table:
    def __init__(self, run: RunView, now: float, width: int) -> None:
        self._run, self._now = run, now
        self._id_width = min(MAX_ID_WIDTH, max([2, *map(cell_len, run.tasks)]))
        self._indent = self._id_width + _STATE_WIDTH + 3
        self._title_width = max(8, width - self._indent - sum(_FIGURES.values()))

    def heading(self) -> Text:
        left = f"{'ID':{self._id_width}}  {'STATE':{_STATE_WIDTH}} {'TASK':{self._title_width}}"
        return Text(left + "".join(name.rjust(width) for name, width in _FIGURES.items()), "dim")

    def rows(self, room: int) -> list[Text]:
        """The tasks that matter most, in plan order. Where a row cannot have its note below it, the note moves in."""
        tasks = list(self._run.tasks.values())
        ranked = [task for state in STYLES for task in tasks if task.now.state == state]
        roomy = 2 * sum(task.now.state in ("working", "checking") for task in tasks) < room
        chosen: dict[str, list[Text]] = {}
        for task in ranked:
            note = self._note(task, self._title_width + (sum(_FIGURES.values()) if roomy else 0))
            room -= 2 if note and roomy else 1
            if room < (0 if task is ranked[-1] else 1):
                break
            if note and roomy:
                chosen[task.id] = [self._row(task, None), Text(" " * self._indent) + note]
            else:
                chosen[task.id] = [self._row(task, note)]
        lines = [line for task in tasks for line in chosen.get(task.id, ())]
        if hidden := [task.now.state for task in tasks if task.id not in chosen]:
            lines.append(Text(f"{'':{self._indent}}and {len(hidden)} more: {tally(hidden)}", "dim"))
        return lines

    def _row(self, task: TaskView, instead_of_title: Text | None) -> Text:
        state, latest = task.now.state, task.turns[-1].started if task.turns else None
        title = instead_of_title or Text(one_line(task.title), "dim" if state == "pending" else "")
        title.truncate(self._title_width, overflow="ellipsis", pad=True)
        quiet = self._now - task.turn.last_heard if task.turn and state == "working" else None
        figures = (
            (f"{latest.attempt}/{latest.max_attempts}", "yellow" if latest.attempt > 1 else "") if latest else ("", ""),
            (duration(seconds) if (seconds := task.seconds(self._now)) else "", ""),
            (tokens(task.usage.total) if task.usage.total else "", ""),
            ("", "") if quiet is None else (duration(quiet), "bold yellow" if quiet >= LONG_QUIET else ""),
        )
        return Text.assemble(
            _cell(task.id, self._id_width, "bold"),
            "  ",
            (f"{state:{_STATE_WIDTH}} ", STYLES[state]),
            title,
            *((text.rjust(width), style) for (text, style), width in zip(figures, _FIGURES.values(), strict=True)),
        )

    def _note(self, task: TaskView, width: int) -> Text | None:
        """What the task is doing this second, or why it is doing nothing."""
        span = task.now
        if span.state == "working":
            return Text(_activity(task, width), "dim")
        if span.state == "checking":
            return Text(self._check(task), "dim")
        why = cause(span.reason, span.detail)
        return Text(why, STYLES[span.state]) if why else None

    def _check(self, task: TaskView) -> str:
        for gate in self._run.running.values():
            if task.id in gate.started.tasks:
                return f"gate {one_line(gate.started.gate)} is running"
        if task.id in self._run.queue.waiting:
            return "waits for another change to land"
        return "in the merge queue" if task.id in self._run.queue.line else "being screened or reviewed"


def _activity(task: TaskView, width: int) -> str:
    if not task.turn:
        return "getting its worktree ready"
    if not task.turn.steps:
        return "thinking"
    step = task.turn.steps[-1]
    label = LABELS[step.kind] if step is task.turn.last else f"thinking after {LABELS[step.kind]}"
    room = max(9, width - len(label) - 1)
    too_wide_by = max(0, cell_len(gist(step.text, room)) - room)  # a Japanese character takes two cells
    return f"{label} {gist(step.text, max(room - too_wide_by, room // 2))}"


def _queue_and_gates(run: RunView, now: float) -> list[Text]:
    queue = Text.assemble(("Queue   ", "bold"), names(run.queue.line, 8) or ("empty", "dim"))
    if run.queue.waiting:
        queue.append(f"  waiting: {names(run.queue.waiting)}", "dim")
    slots = run.started.gate_jobs if run.started.gates else 0
    busy = {gate.slot: gate.started for gate in run.running.values()}
    shown = range(slots) if slots <= MAX_GATE_ROWS else sorted(busy)[: MAX_GATE_ROWS - 1]
    lines = [queue]
    for slot in shown:
        line = Text.assemble((f"Gate {slot + 1:<3}", "bold"))
        if gate := busy.get(slot):
            line.append(one_line(gate.gate, 30), STYLES["checking"])
            line.append(f" for {duration(now - gate.time)} on {subject(gate)}")
        else:
            line.append("idle", "dim")
        lines.append(line)
    if slots > MAX_GATE_ROWS:
        lines.append(Text.assemble(("Gates   ", "bold"), f"{len(busy)} of {slots} slots busy"))
    return lines


def _cell(text: str, width: int, style: str) -> Text:
    cell = Text.assemble((one_line(text), style))
    cell.truncate(width, overflow="ellipsis", pad=True)
    return cell
