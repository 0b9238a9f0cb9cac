"""What each heading and list item says, before it is known which of them are tasks."""

import re
from dataclasses import dataclass, field
from typing import get_args

from codex_worker.plan import words
from codex_worker.plan.labels import ID, TAG_NAME, Label, read_label, status_marker
from codex_worker.plan.markers import Markers, Status, find_box
from codex_worker.plan.outline import Node, Outline
from codex_worker.plan.task import TaskState, fold

_DEPENDS_FIELD = re.compile(
    rf"[\W_]*+{words.DEPENDS}(?:[*_ ]*+[:：](?:\*\*|__)?|(?<=on|by) (?=(?-i:{ID})))(.*)", re.IGNORECASE
)
_TAG_FIELD = re.compile(rf"[\s`]*+{TAG_NAME}:", re.IGNORECASE)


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


def read_headings_and_items(outline: Outline, markers: Markers) -> dict[Node, Entry]:
    entries = {node: _read_line(outline, markers, node) for node in outline.nodes if node.kind != "row"}
    for entry in reversed(entries.values()):
        _read_fields(outline, markers, entry, entries)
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
    """Take in what stands on later lines: `Depends: T1`, `Status: cc:TODO`, tags, or the end of a wrapped item."""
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
        if not (marker or line in wrapped or _TAG_FIELD.match(text, start)):
            continue
        label = read_label(text, start, marker)
        is_field = not label.title or words.STATUS.fullmatch(fold(label.title).strip(":_ "))
        if is_field or line in wrapped:
            entry.label.depends += label.depends
            for name, values in label.tags.items():
                entry.label.tags.setdefault(name, []).extend(values)
            if marker and not entry.marked:
                entry.status.marker, entry.marked = marker, True
            if child:
                entries[child].status.marker, entries[child].marked = None, False
