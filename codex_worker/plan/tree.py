"""The entries of a plan as a tree, without those that only explain its markers."""

import re
from collections import defaultdict

from codex_worker.plan import words
from codex_worker.plan.entries import Entry
from codex_worker.plan.items import read_headings_and_items
from codex_worker.plan.markers import Markers
from codex_worker.plan.outline import Outline
from codex_worker.plan.tables import read_rows
from codex_worker.plan.task import fold


class Tree:
    def __init__(self, outline: Outline, markers: Markers) -> None:
        self.outline = outline
        found = read_headings_and_items(outline, markers) | read_rows(outline, markers)
        self.entries = {node: found[node] for node in outline.nodes if node in found}
        """In the order of the plan."""
        self._nest_subtasks()
        for node, entry in self.entries.items():
            if node.parent and (parent := self.entries.get(node.parent)):
                entry.parent = parent
                parent.children.append(entry)
        self.top = [entry for entry in self.entries.values() if not entry.parent]
        self._drop_legends()
        self.has_markers = any(_has_known_marker(entry) for entry in self.entries.values())

    def lead_in(self, entry: Entry) -> str:
        """The line just before the list or table of `entry`, folded."""
        block = entry.node.block
        before = [line for line in self.outline.lines[max(block - 2, 0) : max(block, 0)] if line.strip()]
        return fold(before[-1][-200:]) if before else ""

    def introduction(self, entry: Entry) -> str:
        """The title above the list or table of `entry`, and the line just before it."""
        title = fold(entry.parent.label.title[:200]) if entry.parent else ""
        return f"{title} {self.lead_in(entry)}"

    def _nest_subtasks(self) -> None:
        """Put `2.1` under a `2.` that has no lines of its own. Kiro often leaves out the indent."""
        for node in (self.outline.root, *self.outline.nodes):
            for group, subtasks in _groups([self.entries[child] for child in node.children if child in self.entries]):
                group.node.adopt([subtask.node for subtask in subtasks])
            node.children = [child for child in node.children if child.parent is node]

    def _drop_legends(self) -> None:
        """Unmark what explains the markers or points at the current phase."""
        blocks: defaultdict[int, list[Entry]] = defaultdict(list)
        for entry in self.entries.values():
            if entry.marked and not entry.is_heading:
                blocks[entry.node.block].append(entry)
            elif entry.marked and (_names_a_state(entry) or words.POINTER.match(fold(entry.label.title))):
                _unmark(entry)
        for block in filter(self._is_legend, blocks.values()):
            for entry in block:
                entry.status.box = None
                _unmark(entry)

    def _is_legend(self, block: list[Entry]) -> bool:
        """Whether the marked entries of one list or table only show what each marker means."""
        spellings = {fold(entry.status.marker.text) for entry in block if entry.status.marker}
        if len(spellings) < len(block) or any(entry.label.id for entry in block):
            return False
        if any(entry.status.box for entry in block):
            return len(block) > 1 and all(map(_names_a_state, block))
        return self._is_called_legend(block) or any(map(_names_a_state, block))

    def _is_called_legend(self, block: list[Entry]) -> bool:
        return len(block) > 1 and bool(words.LEGEND.search(self.introduction(block[0])))


def _groups(siblings: list[Entry]) -> list[tuple[Entry, list[Entry]]]:
    """Each `2.` with the `2.1`, `2.2` that follow it. One with only optional subtasks is work itself."""
    groups: list[tuple[Entry, list[Entry]]] = []
    for entry in siblings:
        if groups and _may_be_group(groups[-1][0]) and _is_subtask(entry, groups[-1][0]):
            groups[-1][1].append(entry)
        else:
            groups.append((entry, []))
    return [(group, subtasks) for group, subtasks in groups if not all(entry.starred for entry in subtasks)]


def _may_be_group(entry: Entry) -> bool:
    has_lines = entry.node.children or entry.node.prose
    return _is_plain_box(entry) and entry.label.id.isdecimal() and not has_lines


def _is_subtask(entry: Entry, group: Entry) -> bool:
    return _is_plain_box(entry) and bool(re.fullmatch(rf"{group.label.id}\.\w+", entry.label.id))


def _is_plain_box(entry: Entry) -> bool:
    return entry.is_checkbox and not entry.marked


def _has_known_marker(entry: Entry) -> bool:
    marker = entry.status.marker
    return entry.marked and marker is not None and marker.state not in ("unknown", "blocked")


def _names_a_state(entry: Entry) -> bool:
    return not entry.label.title or bool(words.STATE_NAME.fullmatch(fold(entry.label.title[:80])))


def _unmark(entry: Entry) -> None:
    entry.status.marker = None
    entry.marked = False
