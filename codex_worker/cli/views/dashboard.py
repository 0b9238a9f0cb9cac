"""One frame of the dashboard, as lines that fit the screen. Pure. All text goes through `Text`, never markup."""

from collections import Counter

from rich.cells import cell_len
from rich.text import Text

from codex_worker.cli.views.lines import LABELS, subject
from codex_worker.cli.views.model import RunView, TaskView
from codex_worker.cli.views.words import (
    MAX_ID_WIDTH,
    cause,
    duration,
    gist,
    names,
    tally,
    tokens,
    waiting,
    window_spent,
)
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
NEARLY_SPENT = 90  # percent
MAX_WIDTH = 140
MAX_GATE_ROWS = 4
_FIGURES = {"TRY": 5, "TIME": 7, "TOKENS": 7, "QUIET": 7}
_STATE_WIDTH = 9


def draw(run: RunView, now: float, width: int, height: int) -> list[Text]:
    width = min(width, MAX_WIDTH)
    table = _Table(run, now, width)
    top = [Text(), _progress(run, now, width), *_pauses(run, now), Text(), table.heading()]
    bottom = [Text(), _queue(run), *_gates(run, now), *_window(run, now)]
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


def _pauses(run: RunView, now: float) -> list[Text]:
    return [
        Text.assemble(("Paused  ", "bold yellow"), (waiting(pause, now), "yellow")) for pause in run.pauses.values()
    ]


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
        """The tasks that matter most, in plan order, and a line that counts the rest."""
        tasks = self._run.tasks.values()
        chosen = self._choose(room)
        lines = [line for task in tasks for line in chosen.get(task.id, ())]
        if hidden := [task.now.state for task in tasks if task.id not in chosen]:
            lines.append(Text(f"{'':{self._indent}}and {len(hidden)} more: {tally(hidden)}", "dim"))
        return lines

    def _choose(self, room: int) -> dict[str, list[Text]]:
        """The lines of each task that fits."""
        tasks = self._run.tasks.values()
        ranked = [task for state in STYLES for task in tasks if task.now.state == state]
        busy = sum(task.now.state in ("working", "checking") for task in tasks)
        notes_below = 2 * busy < room
        chosen = {}
        for task in ranked:
            lines = self._lines(task, notes_below)
            room -= len(lines)
            kept_for_the_count = 0 if task is ranked[-1] else 1
            if room < kept_for_the_count:
                break
            chosen[task.id] = lines
        return chosen

    def _lines(self, task: TaskView, note_below: bool) -> list[Text]:
        """A note that cannot have a line of its own takes the place of the title."""
        if not note_below:
            return [self._row(task, self._note(task, self._title_width))]
        note = self._note(task, self._title_width + sum(_FIGURES.values()))
        row = self._row(task, None)
        return [row, Text(" " * self._indent) + note] if note else [row]

    def _row(self, task: TaskView, instead_of_title: Text | None) -> Text:
        state = task.now.state
        title = instead_of_title or _title(task)
        title.truncate(self._title_width, overflow="ellipsis", pad=True)
        row = Text.assemble(
            _cell(task.id, self._id_width, "bold"), "  ", (f"{state:{_STATE_WIDTH}} ", STYLES[state]), title
        )
        figures = self._figures(task)
        for name, width in _FIGURES.items():
            text, style = figures.get(name, ("", ""))
            row.append(text.rjust(width), style)
        return row

    def _figures(self, task: TaskView) -> dict[str, tuple[str, str]]:
        """The text and style of each column that the task has a figure for."""
        figures = {}
        if task.turns:
            latest = task.turns[-1].started
            figures["TRY"] = f"{latest.attempt}/{latest.max_attempts}", "yellow" if latest.attempt > 1 else ""
        if seconds := task.seconds(self._now):
            figures["TIME"] = duration(seconds), ""
        if task.usage.total:
            figures["TOKENS"] = tokens(task.usage.total), ""
        if task.turn and task.now.state == "working":
            quiet = self._now - task.turn.last_heard
            figures["QUIET"] = duration(quiet), "bold yellow" if quiet >= LONG_QUIET else ""
        return figures

    def _note(self, task: TaskView, width: int) -> Text | None:
        """What the task is doing this second, or why it is doing nothing."""
        span = task.now
        if span.state == "working":
            return Text(_activity(task, width), "dim")
        if span.state == "checking":
            return Text(self._check(task), "dim")
        if task.waits_for and not task.turns:
            return None  # most of a long plan is in this state, and its title says what it waits for
        why = cause(span.reason, span.detail)
        return Text(why, STYLES[span.state]) if why else None

    def _check(self, task: TaskView) -> str:
        for gate in self._run.running.values():
            if task.id in gate.started.tasks:
                return f"gate {one_line(gate.started.gate)} is running"
        if task.id in self._run.queue.waiting:
            return "waits for another change to land"
        return "in the merge queue" if task.id in self._run.queue.line else "being screened or reviewed"


def _title(task: TaskView) -> Text:
    """With the unlanded tasks that it was built on or, before its first turn, those that it waits for."""
    title = Text(one_line(task.title), "dim" if task.now.state == "pending" else "")
    built_on = task.turns[-1].started.built_on if task.turns else []
    if built_on and task.now.state != "done":
        title.append(f" (on {names(built_on, 3)})", "dim")
    elif task.waits_for and not task.turns:
        title.append(f" (after {names(task.waits_for, 3)})", "dim")
    return title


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


def _queue(run: RunView) -> Text:
    queue = Text.assemble(("Queue   ", "bold"), names(run.queue.line, 8) or ("empty", "dim"))
    if run.queue.waiting:
        queue.append(f"  waiting: {names(run.queue.waiting)}", "dim")
    return queue


def _gates(run: RunView, now: float) -> list[Text]:
    slots = run.started.gate_jobs if run.started.gates else 0
    busy = {gate.slot: gate.started for gate in run.running.values()}
    shown = range(slots) if slots <= MAX_GATE_ROWS else sorted(busy)[: MAX_GATE_ROWS - 1]
    lines = []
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


def _window(run: RunView, now: float) -> list[Text]:
    window = run.window
    if not window or (window.resets_at and window.resets_at < now):
        return []
    style = "yellow" if window.used_percent >= NEARLY_SPENT else ""
    return [Text.assemble(("Usage   ", "bold"), (window_spent(window, now), style))]


def _cell(text: str, width: int, style: str) -> Text:
    cell = Text.assemble((one_line(text), style))
    cell.truncate(width, overflow="ellipsis", pad=True)
    return cell
