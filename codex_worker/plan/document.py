"""A plan's text, and the tasks in it."""

import re
import textwrap
from collections.abc import Iterable
from functools import cached_property

from codex_worker.plan import identity
from codex_worker.plan.entries import Entry
from codex_worker.plan.markers import Markers, Style
from codex_worker.plan.outline import Outline
from codex_worker.plan.structure import Structure
from codex_worker.plan.task import OPEN, TaskState
from codex_worker.plan.tree import Tree

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")


class Document:
    def __init__(self, text: str, markers: Markers) -> None:
        self.lines: list[str] = _LINE.findall(text)
        self.markers = markers
        self.outline = Outline(self.lines)
        self.tree = Tree(self.outline, markers)
        self.entries = self.tree.entries
        self.has_markers = self.tree.has_markers
        structure = Structure(self.tree)
        self.tasks = structure.tasks
        self.criteria = structure.criteria
        self.places = identity.places_of(self.tasks)
        self.keys = identity.keys_of(self.places)
        self.ids = identity.ids_of(self.keys)

    @cached_property
    def style(self) -> Style:
        return Style(self.markers, self.lines, (entry.status for entry in self.entries.values()))

    @cached_property
    def by_key(self) -> dict[str, Entry]:
        """Each task under its key and its place."""
        return {name: task for task, key in self.keys.items() for name in (key, self.places[task])}

    def is_task(self, entry: Entry) -> bool:
        return entry in self.keys

    def state(self, entry: Entry) -> TaskState:
        """Its own state, unless it is struck out or stands under something blocked or withdrawn."""
        if entry.state not in OPEN:
            return entry.state
        if re.fullmatch(r"~~.+~~(?:\W.*)?", entry.label.title):
            return "withdrawn"
        for outer in entry.above():
            if outer.state in ("blocked", "withdrawn"):
                return outer.state
        return entry.state

    def body(self, task: Entry) -> str:
        lines = set(range(task.node.line + 1, task.node.end))
        for subtask in filter(self.is_task, task.children):
            lines.difference_update(subtask.node.span)
        return "\n".join(filter(None, [task.label.note, *task.columns, self.text(sorted(lines))]))

    def text(self, lines: Iterable[int]) -> str:
        """These lines without their common indent, or a rule at their end."""
        text = "\n".join(self.lines[line].rstrip() for line in lines)
        return textwrap.dedent(text).strip("\n").removesuffix("---").strip("\n")
