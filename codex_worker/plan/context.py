"""What a plan says about a task outside the task's own lines."""

from collections import defaultdict
from collections.abc import Iterator

from codex_worker.plan import words
from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.labels import split_id, tidy
from codex_worker.plan.outline import Node
from codex_worker.plan.task import fold
from codex_worker.plan.verify import without_comments

MAX_SECTION = 12_000
"""In characters. Every task of a section repeats its text, so it cannot grow with the plan."""
_CUT = "\n[The plan has more.]"


class Context:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._holders = {node for task in document.tasks for node in task.node.ancestors()}
        self._in_tasks = {line for task in document.tasks for line in task.node.span}
        self._details = self._find_details()
        self.detail_lines = {line for lines in self._details.values() for line in lines}
        self._sections: dict[Node, str] = {}

    def section(self, task: Entry) -> str:
        """The text that the headings and items above `task` have of their own, outermost first."""
        return self._section(task.node.parent)

    def details(self, task: Entry) -> str:
        """The headings, items, rows and paragraphs elsewhere that start with the id of `task`."""
        return self._document.text(sorted(self._details.get(task, ())))

    def _section(self, node: Node | None) -> str:
        if node is None:
            return ""
        if node not in self._sections:
            own = _shortened(self._own_text(node), MAX_SECTION)
            outer = _shortened(self._section(node.parent), MAX_SECTION - len(own))
            self._sections[node] = f"{outer}\n\n{own}".strip("\n")
        return self._sections[node]

    def _own_text(self, node: Node) -> str:
        lines = set(range(node.line + 1, node.end)) - self._in_tasks - self.detail_lines
        for child in node.children:
            if child in self._holders or self._is_aside(child):
                lines.difference_update(child.span)
            elif child.kind == "row" and child.line in self._in_tasks:
                lines.difference_update((child.block, child.block + 1))
        return without_comments(self._document.text(sorted(lines))).strip()

    def _is_aside(self, node: Node) -> bool:
        """Whether it is a legend, or one of the plan's closing sections. Those before the tasks apply to them all."""
        if node.kind != "heading" or not node.parent:
            return False
        if self._is_legend(node):
            return True
        is_top_level = node.parent.kind == "root" or node.parent.is_title
        return is_top_level and node.line > self._document.tasks[0].node.line

    def _is_legend(self, heading: Node) -> bool:
        document = self._document
        if not words.LEGEND.search(document.entries[heading].name):
            return False
        return any(document.markers.find(document.lines[line], line) for line in heading.span)

    def _find_details(self) -> dict[Entry, set[int]]:
        by_id = {fold(name): task for task, name in self._document.ids.items() if name == task.label.id}
        details: defaultdict[Entry, set[int]] = defaultdict(set)
        for name, lines in self._passages():
            if task := by_id.get(fold(name)):
                details[task].update(lines)
        return details

    def _passages(self) -> Iterator[tuple[str, range]]:
        """Each passage outside the tasks, with the id that leads it."""
        outline = self._document.outline
        for node in (outline.root, *outline.nodes):
            if node.line in self._in_tasks:
                continue
            yield from self._paragraphs(node)
            if node.kind == "row":
                yield _lettered_id(f"{outline.first_cell(node.line)}:"), node.span
            elif node.kind != "root" and node not in self._holders:
                yield _telling_id(self._document.entries[node]), node.span

    def _paragraphs(self, node: Node) -> Iterator[tuple[str, range]]:
        """A paragraph reaches to the next blank line, task or id."""
        lines = self._document.outline.lines
        starts = {line: name for line in node.prose if (name := _lettered_id(lines[line]))}
        for start, name in starts.items():
            end = start + 1
            while end < node.end and lines[end].strip() and end not in starts and end not in self._in_tasks:
                end += 1
            yield name, range(start, end)


def _telling_id(entry: Entry) -> str:
    """Its id, unless that is a number which may as well count requirements or notes."""
    name = entry.label.id
    if entry.has_task_id or name[:1].isalpha() or (entry.is_heading and not name.isdecimal()):
        return name
    return ""


def _lettered_id(text: str) -> str:
    name, _ = split_id(tidy(text[:200]))
    return name if name[:1].isalpha() else ""


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    kept = text[: max(limit - len(_CUT), 0)].rpartition("\n")[0]
    return kept and kept + _CUT
