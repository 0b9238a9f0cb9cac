"""What a plan says about a task outside the task's own lines."""

from collections import defaultdict

from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.outline import Node
from codex_worker.plan.task import fold

MAX_CHARACTERS = 8_000
"""Every task of a section repeats its text, so more would make large plans quadratic."""
_CUT = "\n[The plan has more.]"


class Context:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._tasks = {task.node for task in document.tasks}
        self._holders = {node for task in document.tasks for node in task.node.ancestors()}
        self._sections: dict[Node, str] = {}
        self._details = self._details_by_id()

    def section(self, task: Entry) -> str:
        """The text that the headings and items above `task` have of their own, outermost first."""
        return self._section(task.node.parent)

    def details(self, task: Entry) -> str:
        """The headings, items and rows elsewhere that start with the id of `task`."""
        return self._details.get(fold(self._document.ids[task]), "")

    def _section(self, node: Node | None) -> str:
        if node is None:
            return ""
        if node not in self._sections:
            own = _shortened(self._own_text(node), MAX_CHARACTERS)
            outer = _shortened(self._section(node.parent), MAX_CHARACTERS - len(own))
            self._sections[node] = f"{outer}\n\n{own}".strip("\n")
        return self._sections[node]

    def _own_text(self, node: Node) -> str:
        lines = set(range(node.line + 1, node.end))
        is_whole_plan = node.end - node.line >= len(self._document.lines)
        for child in node.children:
            if child in self._tasks or child in self._holders or (is_whole_plan and child.kind == "heading"):
                lines.difference_update(range(child.line, child.end))
                if child.kind == "row":
                    lines.difference_update((child.block, child.block + 1))
        return self._document.text(sorted(lines))

    def _details_by_id(self) -> dict[str, str]:
        ids = {fold(task.label.id) for task in self._document.tasks if task.label.id}
        texts: defaultdict[str, list[str]] = defaultdict(list)
        for node, entry in self._document.entries.items():
            name = fold(entry.label.id)
            if name in ids and not name.isdecimal() and node not in self._tasks and node not in self._holders:
                texts[name].append(self._document.text(range(node.line, node.end)))
        return {name: _shortened("\n\n".join(parts), MAX_CHARACTERS) for name, parts in texts.items()}


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    kept = text[: max(limit - len(_CUT), 0)].rpartition("\n")[0]
    return kept and kept + _CUT
