"""What each row of a table says, going by what the header calls its columns."""

import re
from functools import cache, partial
from typing import NamedTuple

from codex_worker.plan import words
from codex_worker.plan.entries import Entry
from codex_worker.plan.labels import Label, read_label, split_id, status_marker, tidy
from codex_worker.plan.markers import Mark, Markers, Status, find_box
from codex_worker.plan.outline import Node, Outline
from codex_worker.plan.task import OPEN, TaskState, fold

# In a column of its own, an id may be any word; under "Task", one with a digit or in capitals.
_ANY_ID = re.compile(r"\w[\w.-]*", re.ASCII)
_LIKELY_ID = re.compile(r"(?=\S*\d)\w[\w.-]*|[A-Z][A-Z_.-]*", re.ASCII)


_Span = tuple[int, int]


def read_rows(outline: Outline, markers: Markers) -> dict[Node, Entry]:
    """The rows that have a state and a title."""
    table_at = cache(partial(_Table, outline, markers))
    rows = (table_at(node.block).read(node) for node in outline.nodes if node.kind == "row")
    return {row.node: row for row in rows if row}


class _StatusCell(NamedTuple):
    column: int
    status: Status
    marked: bool = False
    """A marker proper gives the state."""


class _Table:
    def __init__(self, outline: Outline, markers: Markers, header: int) -> None:
        self._outline = outline
        self._markers = markers
        self._headers = [tidy(outline.lines[header][start:end]) for start, end in outline.cells(header)]
        self._ids = self._columns(words.ID_COLUMN)
        self._tasks = self._columns(words.TASK_COLUMN)
        self._texts = self._columns(words.TEXT_COLUMN)
        self._depends = self._columns(words.DEPENDS)
        self._status = self._columns(words.STATUS)[:1]
        summing = self._columns(words.SUMMARY_COLUMN)
        # "Tasks" heads the tasks themselves in the first column, and a count of them in any other.
        has_titles = bool(set(self._tasks) - set(summing)) or self._tasks == summing == [0]
        self._lists_tasks = bool(self._ids or self._depends) or has_titles
        self._sums_up = not self._lists_tasks and bool(summing or self._status == [0])

    def read(self, node: Node) -> Entry | None:
        if self._sums_up:
            return None
        spans = self._spans(node.line)
        found = self._find_status(node.line, spans)
        if not found or (found.column == 0 and not self._lists_tasks):
            return None
        label = Label()
        cells = self._take_tags(label, node.line, spans, found)
        if len(cells) > 1:
            label.id = self._take_id(cells)
        if not cells:
            return None
        title = next(at for at in (*self._tasks, *self._texts, *cells) if at in cells)
        label.take_title(cells.pop(title))
        columns = [self._with_header(at, cell) for at, cell in cells.items()]
        return Entry(node, label, found.status, columns, found.marked)

    def _columns(self, pattern: re.Pattern[str] | str) -> list[int]:
        return [at for at, header in enumerate(self._headers) if re.fullmatch(pattern, fold(header))]

    def _spans(self, line: int) -> list[_Span]:
        spans = self._outline.cells(line, len(self._headers))
        # A stray pipe is most often in the description, so the columns after it are counted from the right.
        extra = len(spans) - len(self._headers)
        if extra > 0 and len(self._headers) > 2:
            spans[1 : extra + 2] = [(spans[1][0], spans[extra + 1][1])]
        return spans

    def _take_tags(self, label: Label, line: int, spans: list[_Span], found: _StatusCell) -> dict[int, str]:
        """Record a row's dependencies and tags in `label`, and return the cells that have words left."""
        text = self._outline.lines[line]
        cells = {at: text[start:end].strip().replace("\\|", "|") for at, (start, end) in enumerate(spans)}
        if found.marked:
            start, end = spans[found.column]
            box = found.status.box
            beside = read_label(text[:end], box.end + 1 if box else start, found.status.marker)
            label.add_tags(beside)
            label.parallel = beside.parallel
            cells[found.column] = f"{beside.caption} {beside.note}".strip()
        else:
            del cells[found.column]
        label.depends += [cells.pop(at) for at in self._depends if at in cells]
        cells = {at: label.take_tags(cell) for at, cell in cells.items()}
        return {at: cell for at, cell in cells.items() if re.search(r"\w", cell)}

    def _take_id(self, cells: dict[int, str]) -> str:
        at = [*self._ids, *self._tasks, 0][0]
        name = tidy(cells.get(at, "").replace("[P]", "")).strip("`~[]")
        found, rest = split_id(f"{name}:")
        if rest or not found:
            found = name if self._may_be_id(name) else ""
        if found:
            del cells[at]
        return found

    def _may_be_id(self, name: str) -> bool:
        if self._ids:
            return bool(_ANY_ID.fullmatch(name))
        return bool(self._texts and _LIKELY_ID.fullmatch(name))

    def _with_header(self, column: int, cell: str) -> str:
        header = self._headers[column] if column < len(self._headers) else ""
        return re.sub(r"<br ?/?>", "\n", f"{header}: {cell}" if header else cell)

    def _find_status(self, line: int, spans: list[_Span]) -> _StatusCell | None:
        """From the status column, else from the last cell that holds a marker or only a box."""
        named = next((at for at in self._status if at < len(spans)), None)
        if named is not None and (found := self._in_status_column(line, named, spans[named])):
            return found
        for at in reversed(range(len(spans))):
            if at != named and (found := self._in_other_column(line, at, spans[at])):
                return found
        if named is not None and self._lists_tasks:
            return _StatusCell(named, Status(None, self._sign(line, spans[named])))
        return None

    def _in_status_column(self, line: int, column: int, span: _Span) -> _StatusCell | None:
        text = self._outline.lines[line]
        box = find_box(text, line, span[0])
        marker = next(iter(self._markers.find(text, line, *span)), None)
        word = None if box else self._markers.word(text, line, *span)
        if word and self._decides(word, marker):
            return _StatusCell(column, Status(None, word))
        return _StatusCell(column, Status(box, marker), bool(marker)) if box or marker else None

    def _decides(self, word: Mark, marker: Mark | None) -> bool:
        """Whether a plain word gives the state. It overrules a marker after it in "withdrawn (was cc:TODO)"."""
        if marker:
            return word.state not in ("unknown", *OPEN) and word.end < marker.start
        return self._lists_tasks

    def _in_other_column(self, line: int, column: int, span: _Span) -> _StatusCell | None:
        start, end = span
        text = self._outline.lines[line]
        box = find_box(text, line, start)
        marker = status_marker(text[:end], start, self._markers.find(text, line, start, end))
        if marker or (box and not text[box.end + 1 : end].strip()):
            return _StatusCell(column, Status(box, marker), bool(marker))
        return None

    def _sign(self, line: int, span: _Span) -> Mark:
        """A status with no word in it, such as ✅."""
        start, end = span
        text = self._outline.lines[line]
        sign = text[start:end].strip()
        state: TaskState = "done" if sign.startswith(("✅", "✔", "✓")) else "unknown"
        return Mark(line, text.index(sign, start), sign, state)
