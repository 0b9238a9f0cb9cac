"""The two changes ever made to a plan's text: a task's boxes and marker, and a new task at the end."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import filterfalse

from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.kinds import is_optional, sets_aside
from codex_worker.plan.markers import Mark
from codex_worker.plan.structure import ADDED
from codex_worker.plan.task import OPEN, Progress, Task


def set_state(document: Document, task: Entry, state: Progress, todo: str | None, *, reopen: bool) -> None:
    """Rewrite the boxes and marker of `task`, keeping `document` true to its lines. `todo` is its old spelling."""
    was = document.state(task)
    if state in OPEN and was not in OPEN and not (reopen and was == "done"):
        return
    _set_marker(document, task, state, todo)
    if state == "done" or was == "done":
        _set_boxes(document, task, ticked=state == "done")


def update_containers(document: Document, tasks: Iterable[Entry], *, reopen: bool) -> None:
    """In a plain checklist, tick the boxes above `tasks` whose required work is now all done."""
    if document.has_markers:
        return
    for container in {outer for task in tasks for outer in task.above() if outer.status.box}:
        if not document.is_task(container):
            required = filterfalse(is_optional, filter(document.is_task, container.below()))
            is_done = all(task.state == "done" for task in required)
            if is_done or reopen:
                _set_box(document, container, ticked=is_done)


def appended(document: Document, task: Task) -> str:
    """The text of `document` with `task` as an open task at its end."""
    text = "".join(document.lines)
    found = re.search(r"\r\n?|\n", text)
    newline = found[0] if found else "\n"
    lines = [*_heading(document), _first_line(document, task), *_body(task.body)]
    if text and not text.endswith(("\r", "\n")):
        text += newline
    return text + "".join(line + newline for line in lines)


def _set_marker(document: Document, task: Entry, state: Progress, todo: str | None) -> None:
    marker = task.status.marker
    if marker and marker.state != state:
        text = todo if state == "todo" and todo else document.style.spell(state, marker.text)
        task.status.marker = _rewrite(document, marker, text, state)


def _set_boxes(document: Document, task: Entry, *, ticked: bool) -> None:
    for entry in (task, *task.steps):
        _set_box(document, entry, ticked=ticked)
    if task.is_heading and not task.status.box and (task.state == "done") != ticked:
        # It has nowhere else to hold its state. A marker would change how the plan's other boxes are read.
        _rewrite(document, Mark(task.node.line, task.node.start, "", "todo"), "[ ] ", "todo")
        task.status.box = Mark(task.node.line, task.node.start + 1, " ", "todo")
        _set_box(document, task, ticked=ticked)


def _set_box(document: Document, entry: Entry, *, ticked: bool) -> None:
    status = entry.status
    box = status.box
    if not box or (box.state == "done") == ticked:
        return
    if ticked:
        status.box = _rewrite(document, box, document.style.tick, "done")
    else:
        status.box = _rewrite(document, box, " ", "todo")
    if status.marker and status.marker.line == box.line and status.marker.start > box.start:
        status.marker = replace(status.marker, start=status.marker.start + status.box.end - box.end)


def _rewrite(document: Document, mark: Mark, text: str, state: Progress) -> Mark:
    line = document.lines[mark.line]
    document.lines[mark.line] = line[: mark.start] + text + line[mark.end :]
    return replace(mark, text=text, state=state)


def _heading(document: Document) -> list[str]:
    """The lines that keep a new task out of the last task or section, where it does not belong there."""
    if not any(map(str.strip, document.lines)):
        return ["# Plans", ""]
    if _ends_in_plain_list(document):
        return []
    top = next((entry for entry in reversed(document.tree.top) if entry.is_heading), None)
    must_leave_top = top and not document.lines[top.node.line].startswith("##") and _passes_down(top)
    return ["", f"{'#' if must_leave_top else '##'} {ADDED}", ""]


def _ends_in_plain_list(document: Document) -> bool:
    if not document.tasks:
        return False
    last = document.tasks[-1]
    if last.node.kind != "item" or any(map(str.strip, document.lines[last.node.end :])):
        return False
    return not any(_passes_down(outer) for outer in last.above() if outer.is_heading)


def _first_line(document: Document, task: Task) -> str:
    parts = [_bullet(document), "[ ]", task.title]
    # One marker in a plain checklist would turn all its other checkboxes into criteria.
    if document.has_markers or not document.tasks:
        parts.append(_marker(document))
    for name in ("role", "model", "effort", "depends", "owns", "allow"):
        if value := getattr(task, name):
            parts.append(f"{name}:{value if isinstance(value, str) else ','.join(value)}")
    return " ".join(parts)


def _bullet(document: Document) -> str:
    items = [task for task in document.tasks if task.node.kind == "item"]
    found = re.match(r"\s*([-*+])", document.lines[items[-1].node.line]) if items else None
    return found[1] if found else "-"


def _passes_down(heading: Entry) -> bool:
    """Whether a task placed under `heading` would take on what is not its own, such as a state or tags."""
    has_settings = heading.marked or heading.label.depends or heading.label.tags
    return bool(has_settings or heading.has_task_id or sets_aside(heading))


def _marker(document: Document) -> str:
    """The file's marker for an open task, wrapped as the last task wraps its own."""
    last = next((entry.status.marker for entry in reversed(document.tasks) if entry.marked), None)
    if not last:
        return f"`{document.style.spell('todo', 'cc:TODO')}`"
    before = document.lines[last.line][: last.start]
    wrap = before[len(before.rstrip("`*")) :]
    return f"{wrap}{document.style.spell('todo', last.text)}{wrap[::-1]}"


def _body(body: str) -> list[str]:
    """Indented, and quoted if any of it could be read as a task or a field."""
    prefix = "  > " if re.search(r"\[.?\]|[:：]|```|~~~|<!--", body) else "  "
    return [(prefix + line).rstrip() for line in body.splitlines()]
