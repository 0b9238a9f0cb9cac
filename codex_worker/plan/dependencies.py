"""The dependencies that a plan declares, as ids."""

import re
from collections.abc import Container, Sequence
from typing import NamedTuple

from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.names import Names
from codex_worker.plan.order import follows_flags
from codex_worker.text import one_line


class Declared(NamedTuple):
    ids: tuple[str, ...] = ()
    unresolved: tuple[str, ...] = ()
    """The references that name nothing."""


class Dependencies:
    def __init__(self, document: Document, names: Names, optional: Container[Entry]) -> None:
        self._document = document
        self._names = names
        self._optional = optional
        self._by_flags = follows_flags(document)
        self._of_sections: dict[Entry, list[str]] = {}
        self._shared: dict[tuple[object, ...], Declared] = {}
        self.notes: list[tuple[int, str]] = []
        """Warnings, each with its line."""
        self.declared = {task: self._resolve(task, texts) for task in document.tasks if (texts := self._texts(task))}
        """For each task that declares any, be it "none"."""

    def _texts(self, task: Entry) -> tuple[str, ...]:
        inherited = [text for holder in task.above() for text in self._passed_down(holder)]
        return (*inherited, *self._own(task))

    def _own(self, task: Entry) -> Sequence[str]:
        """Under a heading with no marker, "Dependencies: react" is about packages, as it is under a section."""
        if not task.is_heading or task.marked:
            return task.label.depends
        return [text for text in task.label.depends if re.search(r"\d", text) or self._is_usable(text, task)]

    def _passed_down(self, holder: Entry) -> Sequence[str]:
        """The dependencies that a container gives its tasks."""
        if not holder.is_heading:
            return holder.label.depends
        if self._by_flags:
            return ()
        if holder not in self._of_sections:
            self._of_sections[holder] = [text for text in holder.label.depends if self._is_usable(text, holder)]
        return self._of_sections[holder]

    def _is_usable(self, text: str, heading: Entry) -> bool:
        """Whether a section names tasks of other sections. Its "Dependencies:" is as often about packages."""
        tasks, lost = self._names.dependency(text, heading)
        if lost:
            note = f"this section depends on `{one_line(text, 60)}`, which is not in the plan."
            self.notes.append((heading.node.line, note))
            return False
        return not any(task.node.line in heading.node.span for task in tasks)

    def _resolve(self, task: Entry, texts: tuple[str, ...]) -> Declared:
        """Tasks that declare the same dependencies share one tuple."""
        view = (texts, self._names.viewpoint(texts, task))
        if view in self._shared:
            return self._shared[view]
        found, unresolved = self._look_up(task, texts)
        # A phase or a wildcard may take in the task itself. Naming itself alone is a cycle.
        is_in_group = task in found and len(found) > 1
        if is_in_group:
            found.remove(task)
        declared = Declared(tuple(self._document.ids[entry] for entry in found), unresolved)
        if not is_in_group:
            self._shared[view] = declared
        return declared

    def _look_up(self, task: Entry, texts: tuple[str, ...]) -> tuple[list[Entry], tuple[str, ...]]:
        found = []
        lost = []
        for text in texts:
            named, unknown = self._names.dependency(text, task)
            # The optional members of a phase or range would block the task for good.
            required = [entry for entry in named if entry not in self._optional]
            found += required or named
            lost += [_as_written(name, text) for name in unknown]
        return list(dict.fromkeys(found)), tuple(dict.fromkeys(lost))


def _as_written(name: str, text: str) -> str:
    at = text.lower().find(name)
    return text[at : at + len(name)] if at >= 0 else name
