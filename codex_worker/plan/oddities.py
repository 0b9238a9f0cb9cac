"""Lines that look like open work and are not read as tasks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from codex_worker.plan import words
from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.kinds import is_optional

_STRAY_TASK = re.compile(r"\s*(?:\||\*\*[^*]+\*\* *`?\w+:\w+`?\s*$)")
_OPEN_BOX = re.compile(r"[\s>]*+(?:[-*+]|\d+[.)]) +\[ \]")


class Oddity(NamedTuple):
    line: int
    message: str
    is_due: bool = True
    """Nothing suggests that this work is meant for later."""


def find_oddities(document: Document, details: set[int]) -> list[Oddity]:
    """In the order of the plan. `details` are the lines that tasks take from elsewhere."""
    covered = details.union(*(task.node.span for task in document.tasks))
    found = [*_hidden_boxes(document, covered), *_stray_markers(document, covered), *_unused_boxes(document, covered)]
    return sorted(found)


def _hidden_boxes(document: Document, covered: set[int]) -> Iterator[Oddity]:
    for lines, why in document.outline.skipped:
        if lost := [line for line in lines if line not in covered and _OPEN_BOX.match(document.lines[line])]:
            yield Oddity(lost[0], f"this checkbox {why}, so it is not a task.")


def _stray_markers(document: Document, covered: set[int]) -> Iterator[Oddity]:
    outline = document.outline
    for line in (line for node in (outline.root, *outline.nodes) for line in node.prose):
        text = outline.lines[line]
        if line in covered or not _STRAY_TASK.match(text):
            continue
        if [mark.state for mark in document.markers.find(text, line)] == ["todo"]:
            yield Oddity(line, "this marked line is in no list, heading or table with a header, so it is not a task.")


def _unused_boxes(document: Document, covered: set[int]) -> Iterator[Oddity]:
    holders = {outer for task in document.tasks for outer in task.above()}
    lists: defaultdict[int, list[Entry]] = defaultdict(list)
    for entry in filter(_is_open_box, document.entries.values()):
        if entry.node.line not in covered and entry not in holders:
            lists[entry.node.block].append(entry)
    for boxes in lists.values():
        if message := _why_unused(document, boxes):
            yield Oddity(boxes[0].node.line, message, _is_due(boxes[0]))


def _is_open_box(entry: Entry) -> bool:
    return bool(entry.status.box and entry.label.title) and entry.state == "todo"


def _why_unused(document: Document, boxes: list[Entry]) -> str | None:
    """None for the criteria of a plan that has tasks."""
    these = f"these {len(boxes)} checkboxes" if len(boxes) > 1 else "this checkbox"
    have, stand = ("have", "stand") if len(boxes) > 1 else ("has", "stands")
    if boxes[0] in document.criteria or words.CHECKLIST.search(document.tree.introduction(boxes[0])):
        if document.tasks:
            return None
        return f"{these} {stand} among criteria, and there is no task. Put a heading such as `## Task 1: ...` above."
    if document.has_markers:
        return f"{these} {have} no marker, in a plan that uses them. Add `cc:TODO` to make a task."
    return f"{these} {stand} outside every task heading. Put one above to make a task."


def _is_due(box: Entry) -> bool:
    return not is_optional(box) and not any(words.BACKLOG.search(outer.name) for outer in box.above())
