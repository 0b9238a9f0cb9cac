"""Reading headings and list items, before it is known which of them are tasks."""

import re
from dataclasses import replace
from typing import get_args

from codex_worker.plan import words
from codex_worker.plan.entries import Entry
from codex_worker.plan.labels import ID, TAG_NAME, Label, read_label, status_marker
from codex_worker.plan.markers import Mark, Markers, Status, find_box
from codex_worker.plan.outline import Node, Outline
from codex_worker.plan.task import TaskState, fold

_DEPENDS_FIELD = re.compile(
    rf"[\W_]*+{words.DEPENDS}(?:[*_ ]*+[:：](?:\*\*|__)?|(?<=on|by) (?=(?-i:{ID})))(.*)", re.IGNORECASE
)
_TAG_FIELD = re.compile(rf"[\s`]*+{TAG_NAME}:", re.IGNORECASE)
_STATUS_FIELD = re.compile(rf"[\s*_]*+(?!state){words.STATUS_WORD}[*_ ]*+[:：][*_ ]*+", re.IGNORECASE)
# `[ ]* 2.1 Test` or `[ ] 2.1* Test`. Formatters escape the star.
_STAR = re.compile(r"(?: \d+(?:\.\d+)*+\.?)?(\\?\*)(?= )")
# Kiro ends each task with a line such as `_Requirements: 1.1, 2.3_`, in the language of the plan.
REQUIREMENTS = re.compile(r"\s*+- _[^\W\d_][^_:：]{0,20}[:：] ?\d")
_KIRO_BOXES: dict[str, TaskState] = {"-": "wip", "~": "todo"}


def read_headings_and_items(outline: Outline, markers: Markers) -> dict[Node, Entry]:
    return _Reader(outline, markers).entries


class _Reader:
    def __init__(self, outline: Outline, markers: Markers) -> None:
        self._lines = outline.lines
        self._markers = markers
        self._is_kiro = any(REQUIREMENTS.match(line) for line in outline.lines)
        self.entries = {node: self._first_line(node) for node in outline.nodes if node.kind != "row"}
        for entry in reversed(self.entries.values()):
            self._later_lines(entry)

    def _first_line(self, node: Node) -> Entry:
        text = self._lines[node.line]
        if node.kind == "heading":
            text = re.sub(r" #+$", "", text.rstrip())
        box = self._box(node, text)
        start = box.end + 1 if box else node.start
        star = _STAR.match(text, start) if box else None
        if star:
            text = text[: star.start(1)] + " " * len(star[1]) + text[star.end(1) :]
        found = self._markers.find(text, node.line, start)
        marker = status_marker(text, start, found, _states_with_remarks(node, box))
        return Entry(
            node,
            read_label(text, start, marker),
            Status(box, marker),
            marked=bool(marker),
            starred=bool(star),
            says_done=node.kind == "heading" and bool(words.DONE_REMARK.search(fold(text))),
        )

    def _box(self, node: Node, text: str) -> Mark | None:
        box = find_box(text, node.line, node.start)
        if box and self._is_kiro and box.text in _KIRO_BOXES:  # others use these for dropped work
            return replace(box, state=_KIRO_BOXES[box.text])
        return box

    def _later_lines(self, entry: Entry) -> None:
        """Take in `Depends: T1`, `Status: cc:TODO`, lines of tags, and the end of a wrapped item."""
        node = entry.node
        items = [self.entries[child] for child in node.children if child.kind == "item"]
        bullets = {item.node.line: item for item in items if not item.status.box}
        wrapped = _wrapped_lines(node)
        for line in sorted([*node.prose, *bullets]):
            bullet = bullets.get(line)
            if not self._take_dependencies(entry, line, bullet):
                self._take_field(entry, line, bullet, is_wrapped=line in wrapped)

    def _take_dependencies(self, entry: Entry, line: int, bullet: Entry | None) -> bool:
        declared = _DEPENDS_FIELD.match(self._lines[line], bullet.node.start if bullet else 0)
        if not declared:
            return False
        entry.label.depends.append(declared[1].rstrip(" _"))
        if bullet and not declared[1].strip():
            entry.label.depends += [self._lines[item.line][item.start :] for item in bullet.node.children]
        return True

    def _take_field(self, entry: Entry, line: int, bullet: Entry | None, *, is_wrapped: bool) -> None:
        text = self._lines[line]
        start = bullet.node.start if bullet else 0
        found = self._markers.find(text, line, start)
        marker = status_marker(text, start, found) if len(found) == 1 else None
        if marker or is_wrapped or _TAG_FIELD.match(text, start):
            label = read_label(text, start, marker)
            if is_wrapped or _is_field(label):
                _merge(entry, label, marker, bullet)
        else:
            self._take_status_word(entry, line, start)

    def _take_status_word(self, entry: Entry, line: int, start: int) -> None:
        """Read `Status: Done` at the top of a task heading's text. Further down, it describes something else."""
        text = self._lines[line]
        field = _STATUS_FIELD.match(text, start)
        is_at_top = entry.is_heading and line <= entry.node.line + 6
        if not (field and is_at_top and entry.has_task_id) or entry.status.marker:
            return
        word = self._markers.word(text, line, field.end(), len(text))
        if word and words.NOT_BEGUN.fullmatch(fold(word.text)):
            word = replace(word, state="todo")
        entry.status.marker = word
        entry.says_done |= text.startswith("✅", field.end())


def _states_with_remarks(node: Node, box: Mark | None) -> tuple[TaskState, ...]:
    """The states whose marker counts even with plain words after it."""
    if not box:
        return ()
    # A criterion that mentions a marker must not become a task, which would keep its parent from running.
    if node.parent and node.parent.kind == "item":
        return "blocked", "withdrawn"
    return get_args(TaskState)


def _wrapped_lines(node: Node) -> set[int]:
    """The lines that continue the first line of an item."""
    if node.kind != "item":
        return set()
    return {line for at, line in enumerate(node.prose, node.line + 1) if line == at}


def _is_field(label: Label) -> bool:
    return not label.title or bool(words.STATUS.fullmatch(fold(label.title).strip(":_ ")))


def _merge(entry: Entry, label: Label, marker: Mark | None, bullet: Entry | None) -> None:
    """Move what a later line says to the entry that it is about."""
    entry.label.add_tags(label)
    if marker and not entry.marked:
        entry.status.marker = marker
        entry.marked = True
    if bullet:
        bullet.status.marker = None
        bullet.marked = False
