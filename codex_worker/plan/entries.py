"""A heading, list item or table row, and what it says about itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from codex_worker.plan import words
from codex_worker.plan.labels import Label
from codex_worker.plan.markers import Status
from codex_worker.plan.numbering import Number, read_number
from codex_worker.plan.outline import Node
from codex_worker.plan.task import TaskState, fold

_TASK_ID = re.compile(r"T(?:ASK|ask)?[-_]?\d")


@dataclass(eq=False)
class Entry:
    node: Node
    label: Label
    status: Status
    columns: list[str] = field(default_factory=list)
    """A row's other cells, each under its header."""
    marked: bool = False
    """It has a marker proper, and not only a box or a plain word."""
    starred: bool = False
    """It has Kiro's sign for an optional task: `[ ]*`."""
    says_done: bool = False
    """It is a heading with a remark such as ✅ or `(done)`."""
    steps: list["Entry"] = field(default_factory=list, repr=False)
    """The boxes that are ticked along with a task heading."""
    parent: "Entry | None" = field(default=None, repr=False)
    children: list["Entry"] = field(default_factory=list, repr=False)

    @property
    def is_heading(self) -> bool:
        return self.node.kind == "heading"

    @property
    def is_row(self) -> bool:
        return self.node.kind == "row"

    @property
    def is_checkbox(self) -> bool:
        return self.node.kind == "item" and self.status.box is not None

    @property
    def state(self) -> TaskState:
        """What its box and marker say. A heading with neither is done when all its steps are."""
        if self.status.box or self.status.marker:
            return self.status.state
        all_ticked = self.steps and all(step.state == "done" for step in self.steps)
        return "done" if self.says_done or all_ticked else "todo"

    @cached_property
    def name(self) -> str:
        """The folded start of its title, from the first word on."""
        return re.sub(r"^\W+", "", fold(self.label.title[:80]))

    @cached_property
    def phase(self) -> str | None:
        """Such as `phase 2`, where it calls itself one."""
        found = words.PHASE.match(self.name)
        return found and words.phase_name(found)

    @cached_property
    def number(self) -> Number | None:
        """Its place in an outline: `2.1`, `Task 3`, `Phase 2`. An id such as `T1` is none."""
        if self.phase:
            return Number(*self.phase.split())
        return read_number(self.label, self.name, self.node)

    @property
    def has_task_id(self) -> bool:
        """Whether it is named as only tasks are: `Task 3`, `Tarea 3`, `T003`."""
        word = self.number.word if self.number else self.label.id_word
        return bool(words.TASK_WORD.fullmatch(word) or _TASK_ID.match(self.label.id))

    @property
    def is_task_heading(self) -> bool:
        """The plan's title may name the task that the whole plan serves, so it does not count."""
        return self.is_heading and self.has_task_id and not self.node.is_title

    def above(self) -> list["Entry"]:
        """The headings and items that hold it, outermost first."""
        return [*self.parent.above(), self.parent] if self.parent else []

    def below(self) -> Iterator["Entry"]:
        """All that it holds, in the order of the plan."""
        for child in self.children:
            yield child
            yield from child.below()
