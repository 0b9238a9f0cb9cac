"""What each row of a table says, going by what the header calls its columns."""

import re
from functools import cache, partial

from codex_worker.plan import words
from codex_worker.plan.entries import Entry
from codex_worker.plan.labels import Label, read_label, split_id, status_marker, tidy
from codex_worker.plan.markers import Mark, Markers, Status, find_box
from codex_worker.plan.outline import Node, Outline
from codex_worker.plan.task import TaskState, fold

# In a column of its own, an id may be any word; under "Task", one with a digit or in capitals.
_ANY_ID = re.compile(r"\w[\w.-]*", re.ASCII)
_LIKELY_ID = re.compile(r"(?=\S*\d)\w[\w.-]*|[A-Z][A-Z_.-]*", re.ASCII)


def read_rows(outline: Outline, markers: Markers) -> dict[Node, Entry]:
    """The rows that have a state and a title."""
    table_at = cache(partial(_Table, outline, markers))
    return {node: row for node in outline.nodes if node.kind == "row" and (row := table_at(node.block).read(node))}


class _Table:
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
        # "Tasks" heads the tasks themselves in the first column, and a count of them in any other.
        has_titles = bool(set(self._tasks) - set(summing)) or self._tasks == summing == [0]
        self._lists_tasks = bool(self._ids or self._depends) or has_titles
        self._sums_up = not self._lists_tasks and bool(summing or self._status == [0])

    def read(self, node: Node) -> Entry | None:
        if self._sums_up:
            return None
        text = self._outline.lines[node.line]
        spans = self._outline.cells(node.line, len(self._headers))
        # A stray pipe is most often in the description, so the columns after it are counted from the right.
        if (extra := len(spans) - len(self._headers)) > 0 and len(self._headers) > 2:
            spans[1 : extra + 2] = [(spans[1][0], spans[extra + 1][1])]
        column, status, marked = self._find_status(text, node.line, spans)
        if column is None or (column == 0 and not self._lists_tasks):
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
                if not marker and word and self._lists_tasks:
                    return at, Status(None, word), False
            else:
                marker = status_marker(text[:end], start, found)
            if marker or (box and (at in named or not text[box.end + 1 : end].strip())):
                return at, Status(box, marker), bool(marker)
        if named and self._lists_tasks:
            start, end = spans[named[0]]
            sign = text[start:end].strip()
            state: TaskState = "done" if sign.startswith(("✅", "✔", "✓")) else "unknown"
            return named[0], Status(None, Mark(line, text.index(sign, start), sign, state)), False
        return None, Status(), False
