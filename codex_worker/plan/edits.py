"""The two changes ever made to a plan's text: a task's box and marker, and a new task at the end."""

import re
from dataclasses import replace

from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.markers import Mark
from codex_worker.plan.task import OPEN, Progress, Task


def set_state(document: Document, entry: Entry, state: Progress, todo: str | None, *, reopen: bool) -> None:
    """Rewrite the box and marker of `entry`, keeping `document` true to its lines. `todo` is its old spelling."""
    status = entry.status
    was = document.state(entry)
    if state in OPEN and was not in OPEN and not (reopen and was == "done"):
        return
    if (marker := status.marker) and marker.state != state:
        text = todo if state == "todo" and todo else document.style.spell(state, marker.text)
        status.marker = _rewrite(document, marker, text, state)
    if (box := status.box) and (state == "done") != (box.state == "done"):
        tick = document.style.tick if state == "done" else " "
        status.box = _rewrite(document, box, tick, "done" if state == "done" else "todo")
        if status.marker and status.marker.line == box.line:
            status.marker = replace(status.marker, start=status.marker.start + status.box.end - box.end)


def _rewrite(document: Document, mark: Mark, text: str, state: Progress) -> Mark:
    line = document.lines[mark.line]
    document.lines[mark.line] = line[: mark.start] + text + line[mark.end :]
    return replace(mark, text=text, state=state)


def appended(document: Document, task: Task) -> str:
    """The text of `document` with `task` as an open task at its end."""
    text = "".join(document.lines)
    newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
    last = document.tasks[-1] if document.tasks else None
    items = [entry for entry in document.tasks if entry.node.kind == "item"]
    bullet = re.match(r"\s*([-*+])", document.lines[items[-1].node.line]) if items else None
    tags = [f"{name}:{value}" for name in ("role", "model", "effort") if (value := getattr(task, name))]
    tags += [f"{name}:{','.join(values)}" for name in ("depends", "owns", "allow") if (values := getattr(task, name))]
    # One marker in a plain checklist would turn all its other checkboxes into criteria.
    marker = [_marker(document)] if document.has_markers or not document.tasks else []
    lines = [" ".join([bullet[1] if bullet else "-", "[ ]", task.title, *marker, *tags])]
    lines += _body(task.body)
    end = max((at + 1 for at, line in enumerate(document.lines) if line.strip()), default=0)
    sections = [holder for holder in document.above(last) if holder.node.kind == "heading"] if last else []
    if not last or last.node.kind != "item" or last.node.end < end or any(map(_passes_down, sections)):
        top = next((node for node in reversed(document.outline.root.children) if node.kind == "heading"), None)
        escapes = top and not document.lines[top.line].startswith("##") and _passes_down(document.entries[top])
        heading = "#" if escapes else "##"
        lines[:0] = ["", f"{heading} Added tasks", ""] if text.strip() else ["# Plans", ""]
    return text + (newline if text and text[-1] not in "\r\n" else "") + "".join(line + newline for line in lines)


def _passes_down(heading: Entry) -> bool:
    """Whether a task placed under `heading` would take on a state, dependencies or tags that are not its own."""
    return bool(heading.marked or heading.label.depends or heading.label.tags)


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
