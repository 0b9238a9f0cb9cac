"""A plan's text, and which of its entries are tasks."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from codex_worker.plan import words
from codex_worker.plan.entries import Entry, read_headings_and_items
from codex_worker.plan.markers import Markers, Style
from codex_worker.plan.outline import Node, Outline
from codex_worker.plan.tables import read_rows
from codex_worker.plan.task import OPEN, TaskState, fold, key_of, slug

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_STRAY_TASK = re.compile(r"\s*(?:\||\*\*[^*]+\*\* *`?\w+:\w+`?\s*$)")
_OPEN_BOX = re.compile(r"[\s>]*+(?:[-*+]|\d+[.)]) +\[ \]")


class Document:
    def __init__(self, text: str, markers: Markers) -> None:
        self.lines: list[str] = _LINE.findall(text)
        self.outline = Outline(self.lines)
        found = read_headings_and_items(self.outline, markers) | read_rows(self.outline, markers)
        self.entries = {node: found[node] for node in self.outline.nodes if node in found}
        self._markers = markers
        self._drop_legends()
        marked = [entry.status.marker for entry in self.entries.values() if entry.marked and entry.status.marker]
        self.has_markers = any(marker.state not in ("unknown", "blocked") for marker in marked)
        self._passed_over: list[Entry] = []
        self.tasks = _without_overviews(self._tasks_under(self.outline.root))
        self.places = self._places()
        """A name for each task that, unlike its key, does not change when a twin comes or goes."""
        self.keys = self._keys()
        self.ids = self._ids()

    @cached_property
    def style(self) -> Style:
        return Style(self._markers, self.lines, (entry.status for entry in self.entries.values()))

    @cached_property
    def by_key(self) -> dict[str, Entry]:
        """Each task under its key and its place."""
        return {name: task for task, key in self.keys.items() for name in (key, self.places[task])}

    def above(self, entry: Entry) -> list[Entry]:
        """The headings and items that hold `entry`, outermost first."""
        return [self.entries[node] for node in entry.node.ancestors() if node.parent][::-1]

    def state(self, entry: Entry) -> TaskState:
        """Its own state, unless it is struck out or stands under something blocked or withdrawn."""
        if (state := entry.status.state) in OPEN:
            if re.fullmatch(r"~~.+~~(?:\W.*)?", entry.label.title):
                return "withdrawn"
            held = (outer.status.state for outer in self.above(entry))
            return next((outer for outer in held if outer in ("blocked", "withdrawn")), state)
        return state

    def body(self, entry: Entry) -> str:
        below = self.text(range(entry.node.line + 1, entry.node.end))
        return "\n".join(filter(None, [entry.label.note, *entry.columns, below]))

    def text(self, lines: Iterable[int]) -> str:
        """These lines without their common indent, or a rule at their end."""
        text = "\n".join(self.lines[line].rstrip() for line in lines)
        return textwrap.dedent(text).strip("\n").removesuffix("---").strip("\n")

    def oddities(self) -> Iterator[tuple[int, str]]:
        """Lines that look like open tasks and are not read as such."""
        covered = {line for task in self.tasks for line in range(task.node.line, task.node.end)}
        for lines, why in self.outline.skipped:
            if lost := [line for line in lines if line not in covered and _OPEN_BOX.match(self.lines[line])]:
                yield lost[0], f"this checkbox {why}, so it is not a task."
        for node in (self.outline.root, *self.outline.nodes):
            for line in node.prose:
                text = self.outline.lines[line]
                looks_like_a_task = line not in covered and _STRAY_TASK.match(text)
                if looks_like_a_task and [mark.state for mark in self._markers.find(text, line)] == ["todo"]:
                    yield line, "this marked line is in no list, heading or table with a header, so it is not a task."
        unmarked: defaultdict[int, list[Node]] = defaultdict(list)
        for entry in self._passed_over:
            if self.has_markers and entry.node.line not in covered and entry.status.state == "todo":
                unmarked[entry.node.block].append(entry.node)
        for first, *others in unmarked.values():
            if not words.CRITERIA.search(self._introduction(first)):
                what = f"these {len(others) + 1} checkboxes have" if others else "this checkbox has"
                yield first.line, f"{what} no marker, in a plan that uses them. Add `cc:TODO` to make a task."

    def _introduction(self, node: Node) -> str:
        """The heading or item above the list or table of `node`, and the line just before it."""
        parent = self.entries.get(node.parent) if node.parent else None
        before = [line for line in self.outline.lines[max(node.block - 2, 0) : node.block] if line.strip()]
        return fold(" ".join([parent.label.title if parent else "", *before[-1:]]))

    def _drop_legends(self) -> None:
        """Unmark what explains the markers or points at the current phase."""
        blocks: defaultdict[int, list[Entry]] = defaultdict(list)
        for entry in self.entries.values():
            if entry.marked and entry.node.kind != "heading":
                blocks[entry.node.block].append(entry)
            elif entry.marked and (_names_a_state(entry) or words.POINTER.match(fold(entry.label.title))):
                entry.status.marker, entry.marked = None, False
        for block in blocks.values():
            spellings = {fold(entry.status.marker.text) for entry in block if entry.status.marker}
            if len(spellings) < len(block) or any(entry.label.id for entry in block):
                continue
            if any(entry.status.box for entry in block):
                is_legend = len(block) > 1 and all(map(_names_a_state, block))
            else:
                introduced = len(block) > 1 and words.LEGEND.search(self._introduction(block[0].node))
                is_legend = bool(introduced) or any(map(_names_a_state, block))
            if is_legend:
                for entry in block:
                    entry.status.box, entry.status.marker, entry.marked = None, None, False

    def _tasks_under(self, parent: Node) -> list[Entry]:
        """An entry that holds tasks is a container, and no task itself."""
        children = [self.entries[node] for node in parent.children if node in self.entries]
        marked = {
            child.node.block for child in children if child.marked and (child.status.box or child.node.kind == "row")
        }
        tasks = []
        for child in children:
            if inner := self._tasks_under(child.node):
                tasks += inner
            elif child.label.title and self._is_task(child, beside_marked=child.node.block in marked):
                tasks.append(child)
            elif child.status.box:
                self._passed_over.append(child)
        return tasks

    def _is_task(self, entry: Entry, *, beside_marked: bool) -> bool:
        if entry.marked:
            return True
        if entry.node.kind == "row":  # Its status is a plain word, as in the tables that only report on things.
            if beside_marked or self._is_checklist:
                return beside_marked
            return not self.has_markers or bool(entry.label.id and not any(o.marked for o in self.above(entry)))
        if not entry.status.box:
            return False
        if self.has_markers:
            return beside_marked
        # Boxes under a box are its criteria, unless they are numbered as tasks or it is a phase.
        return bool(entry.label.id) or not any(outer.status.box and not outer.phase for outer in self.above(entry))

    @cached_property
    def _is_checklist(self) -> bool:
        return not self.has_markers and any(e.status.box and e.node.kind == "item" for e in self.entries.values())

    def _places(self) -> dict[Entry, str]:
        seen: Counter[str] = Counter()
        places = {}
        for task in self.tasks:
            place = key_of(*(outer.label.caption for outer in self.above(task)), task.label.caption)
            seen[place] += 1
            places[task] = key_of(place, str(seen[place]))
        return places

    def _keys(self) -> dict[Entry, str]:
        keys = {task: key_of(task.label.id, task.label.title) for task in self.tasks}
        counts = Counter(keys.values())
        return {task: key if counts[key] == 1 else self.places[task] for task, key in keys.items()}

    def _ids(self) -> dict[Entry, str]:
        """Ids as written, else from the title. All who share one get a suffix, so that order does not matter."""
        written = Counter((task.label.id or task.label.nickname).casefold() for task in self.tasks)
        own = {task: task.label.id or task.label.nickname for task in self.tasks}
        own = {task: name for task, name in own.items() if name and written[name.casefold()] == 1}
        stems = {task: task.label.id or slug(task.label.title) for task in self.tasks if task not in own}
        ids = own | {task: stem or f"task-{self.keys[task][:4]}" for task, stem in stems.items()}
        for length in (4, 12):
            counts = Counter(name.casefold() for name in ids.values())
            for task, stem in stems.items():
                if counts[ids[task].casefold()] > 1:
                    ids[task] = f"{stem or 'task'}-{self.keys[task][:length]}"
        return {task: ids[task] for task in self.tasks}


def _without_overviews(tasks: list[Entry]) -> list[Entry]:
    """`tasks` without the rows that only repeat a task which is spelled out elsewhere."""
    marked = {task.label.id for task in tasks if task.marked and task.label.id}
    spelled_out = {(task.label.id, task.label.title) for task in tasks if task.node.kind != "row" and task.label.id}
    marked_tables = {task.node.block for task in tasks if task.marked}

    def repeats(row: Entry) -> bool:
        if not row.marked and row.label.id in marked and row.node.block not in marked_tables:
            return True
        return (row.label.id, row.label.title) in spelled_out

    return [task for task in tasks if task.node.kind != "row" or not repeats(task)]


def _names_a_state(entry: Entry) -> bool:
    return not entry.label.title or bool(words.STATE_NAME.fullmatch(fold(entry.label.title[:80])))
