"""What each heading, item and row says, before it is known which of them are tasks."""

import re
from dataclasses import dataclass, field
from typing import get_args

from codex_worker.plan import words
from codex_worker.plan.labels import ID, Label, read_label, split_id, status_marker, tidy
from codex_worker.plan.markers import Mark, Markers, Status, find_box
from codex_worker.plan.outline import Node, Outline
from codex_worker.plan.task import TaskState, fold

_DEPENDS_FIELD = re.compile(
    rf"[\W_]*+{words.DEPENDS}(?:[*_ ]*+[:：](?:\*\*|__)?|(?<=on|by) (?=(?-i:{ID})))(.*)", re.IGNORECASE
)
# In a column of its own, an id may be any word; under "Task", one with a digit or in capitals.
_ANY_ID = re.compile(r"\w[\w.-]*", re.ASCII)
_LIKELY_ID = re.compile(r"(?=\S*\d)\w[\w.-]*|[A-Z][A-Z_.-]*", re.ASCII)


@dataclass(eq=False, slots=True)
class Entry:
    node: Node
    label: Label
    status: Status
    columns: list[str] = field(default_factory=list)
    """A row's other cells, each under its header."""
    marked: bool = False
    """It has a marker proper, and not only a box or a plain word."""

    @property
    def phase(self) -> str | None:
        """Such as `phase 2`, where it calls itself one."""
        found = words.PHASE.match(re.sub(r"^\W+", "", fold(self.label.title[:80])))
        return found and words.phase_name(found)


def read_entries(outline: Outline, markers: Markers) -> dict[Node, Entry]:
    entries: dict[Node, Entry] = {}
    tables: dict[int, _Table] = {}
    for node in outline.nodes:
        if node.kind != "row":
            entries[node] = _read_line(outline, markers, node)
            continue
        if node.block not in tables:
            tables[node.block] = _Table(outline, markers, node.block)
        if entry := tables[node.block].read(node):
            entries[node] = entry
    for node in reversed(outline.nodes):
        if node.kind != "row":
            _read_fields(outline, markers, entries[node], entries)
    return entries


def _read_line(outline: Outline, markers: Markers, node: Node) -> Entry:
    text = outline.lines[node.line]
    if node.kind == "heading":
        text = re.sub(r" #+$", "", text.rstrip())
    box = find_box(text, node.line, node.start)
    start = box.end + 1 if box else node.start
    # A criterion that mentions a marker must not become a task, which would keep its parent from running.
    nested = node.parent is not None and node.parent.kind == "item"
    remarks = () if not box else ("blocked", "withdrawn") if nested else get_args(TaskState)
    marker = status_marker(text, start, markers.find(text, node.line, start), remarks)
    return Entry(node, read_label(text, start, marker), Status(box, marker), marked=bool(marker))


def _read_fields(outline: Outline, markers: Markers, entry: Entry, entries: dict[Node, Entry]) -> None:
    """Take in what stands on later lines: `Depends: T1`, `Status: cc:TODO`, or the end of a wrapped item."""
    node = entry.node
    bullets = {child.line: child for child in node.children if child.kind == "item" and not entries[child].status.box}
    wrapped = {line for at, line in enumerate(node.prose, node.line + 1) if line == at and node.kind == "item"}
    for line in sorted([*node.prose, *bullets]):
        text, child = outline.lines[line], bullets.get(line)
        start = child.start if child else 0
        if declared := _DEPENDS_FIELD.match(text, start):
            listed = child.children if child and not declared[1].strip() else []
            entry.label.depends += [declared[1], *(outline.lines[item.line][item.start :] for item in listed)]
            continue
        found = markers.find(text, line, start)
        marker = status_marker(text, start, found) if len(found) == 1 else None
        label = read_label(text, start, marker) if marker or line in wrapped else None
        if not label:
            continue
        is_field = not label.title or words.STATUS.fullmatch(fold(label.title).strip(":_ "))
        if is_field or line in wrapped:
            entry.label.depends += label.depends
            entry.label.tags = label.tags | entry.label.tags
            if marker and not entry.marked:
                entry.status.marker, entry.marked = marker, True
            if child:
                entries[child].status.marker, entries[child].marked = None, False


class _Table:
    """Reads rows by what the header calls their columns."""

    def __init__(self, outline: Outline, markers: Markers, header: int) -> None:
        self._outline, self._markers = outline, markers
        self._headers = [tidy(outline.lines[header][start:end]) for start, end in outline.cells(header)]
        names = [fold(name) for name in self._headers]

        def columns(pattern: re.Pattern[str] | str) -> list[int]:
            return [at for at, name in enumerate(names) if re.fullmatch(pattern, name)]

        self._ids, self._tasks = columns(words.ID_COLUMN), columns(words.TASK_COLUMN)
        self._texts, self._depends = columns(words.TEXT_COLUMN), columns(words.DEPENDS)
        self._status = columns(words.STATUS)[:1]
        summing = columns(words.SUMMARY_COLUMN)
        self._named = bool(self._ids or self._depends or set(self._tasks) - set(summing)) or self._tasks == summing == [
            0
        ]
        self._summary = not self._named and bool(summing or self._status == [0])

    def read(self, node: Node) -> Entry | None:
        if self._summary:
            return None
        text = self._outline.lines[node.line]
        spans = self._outline.cells(node.line, len(self._headers))
        # A stray pipe is most often in the description, so the columns after it are counted from the right.
        if (extra := len(spans) - len(self._headers)) > 0 and len(self._headers) > 2:
            spans[1 : extra + 2] = [(spans[1][0], spans[extra + 1][1])]
        column, status, marked = self._find_status(text, node.line, spans)
        if column is None or (column == 0 and not self._named):
            return None
        label = Label()
        cells = {at: text[start:end].strip().replace("\\|", "|") for at, (start, end) in enumerate(spans)}
        if status.marker and marked:
            start, end = spans[column]
            beside = read_label(text[:end], status.box.end + 1 if status.box else start, status.marker)
            label.depends, label.tags, label.parallel = beside.depends, beside.tags, beside.parallel
            cells[column] = f"{beside.caption} {beside.note}".strip()
        else:
            del cells[column]
        label.depends += [cells.pop(at) for at in self._depends if at in cells]
        cells = {at: label.take_tags(cell) for at, cell in cells.items()}
        cells = {at: cell for at, cell in cells.items() if re.search(r"\w", cell)}
        if len(cells) > 1:
            label.id = self._take_id(cells)
        title = next((at for at in (*self._tasks, *self._texts, *cells) if at in cells), None)
        if title is None:
            return None
        label.take_title(cells.pop(title))
        headers = dict(enumerate(self._headers))
        columns = [f"{headers.get(at, '')}: {cell}".removeprefix(": ") for at, cell in cells.items()]
        return Entry(node, label, status, [re.sub(r"<br ?/?>", "\n", column) for column in columns], marked)

    def _take_id(self, cells: dict[int, str]) -> str:
        at = [*self._ids, *self._tasks, 0][0]
        name = tidy(cells.get(at, "").replace("[P]", "")).strip("`~[]")
        found, rest = split_id(f"{name}:")
        if rest or not found:
            is_id = _ANY_ID.fullmatch(name) if self._ids else self._texts and _LIKELY_ID.fullmatch(name)
            found = name if is_id else ""
        if found:
            del cells[at]
        return found

    def _find_status(self, text: str, line: int, spans: list[tuple[int, int]]) -> tuple[int | None, Status, bool]:
        """The column that gives the row's state, that state, and whether a marker proper gives it."""
        named = [at for at in self._status if at < len(spans)]
        for at in [*named, *reversed(range(len(spans)))]:
            start, end = spans[at]
            box, found = find_box(text, line, start), self._markers.find(text, line, start, end)
            marker = found[0] if found else None
            if at in named:
                word = None if box else self._markers.word(text, line, start, end)
                if word and word.state not in ("unknown", "todo", "wip") and marker and word.end < marker.start:
                    return at, Status(None, word), False  # "withdrawn (was cc:TODO)"
                if not marker and word and self._named:
                    return at, Status(None, word), False
            else:
                marker = status_marker(text[:end], start, found)
            if marker or (box and (at in named or not text[box.end + 1 : end].strip())):
                return at, Status(box, marker), bool(marker)
        if named and self._named:
            start, end = spans[named[0]]
            sign = text[start:end].strip()
            state: TaskState = "done" if sign.startswith(("✅", "✔", "✓")) else "unknown"
            return named[0], Status(None, Mark(line, text.index(sign, start), sign, state)), False
        return None, Status(), False
