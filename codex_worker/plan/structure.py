"""Which entries are tasks, and which are their containers, steps, criteria and details."""

import re
from collections import defaultdict
from functools import cached_property
from itertools import filterfalse

from codex_worker.plan import words
from codex_worker.plan.entries import Entry
from codex_worker.plan.items import REQUIREMENTS
from codex_worker.plan.kinds import is_manual
from codex_worker.plan.task import OPEN, fold
from codex_worker.plan.tree import Tree

ADDED = "Added tasks"
"""The heading that `run --add-to-plan` writes."""


class Structure:
    """No rule here depends on what is done, so that a tick never changes what else is a task."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._entries = tree.entries.values()
        self._boxes = [entry for entry in self._entries if entry.is_checkbox]
        self.criteria = self._find_criteria()
        """Boxes that the plan introduces as criteria or checks."""
        self._strays = self._find_strays()
        self.tasks = self._without_overviews(self._tasks_among(tree.top, plain=not tree.has_markers))
        for task in self.tasks:
            if task.is_heading:
                task.steps = self._steps(task)

    def _tasks_among(self, siblings: list[Entry], *, plain: bool) -> list[Entry]:
        """The tasks in and under `siblings`. Where the plan is `plain`, a box needs no marker to be one."""
        marked_blocks = {entry.node.block for entry in siblings if entry.marked and _has_box_or_cell(entry)}
        unmarked = set() if plain else _unmarked_sections(siblings)
        tasks = []
        for entry in siblings:
            beside_marked = entry.node.block in marked_blocks
            tasks += self._tasks_in(entry, plain=plain or entry in unmarked, beside_marked=beside_marked)
        return tasks

    def _tasks_in(self, entry: Entry, *, plain: bool, beside_marked: bool) -> list[Entry]:
        """An entry that holds tasks is a container, and as a rule no task itself."""
        if plain and self._owns_all_below(entry):
            return [] if self._is_listed_elsewhere(entry) else [entry]
        if inner := self._tasks_among(entry.children, plain=plain):
            return [entry, *inner] if plain and self._has_own_work(entry, inner) else inner
        if entry.label.title and self._is_task(entry, plain=plain, beside_marked=beside_marked):
            return [entry]
        return []

    def _is_task(self, entry: Entry, *, plain: bool, beside_marked: bool) -> bool:
        if entry.marked:
            return True
        if entry.is_row:
            return beside_marked or self._is_task_row(entry)
        if not entry.status.box:
            return plain and self._holds_only_criteria(entry)
        return self._is_task_box(entry) if plain else beside_marked

    def _is_task_row(self, row: Entry) -> bool:
        """For a row whose status is a plain word, as it is in the tables that only report on things."""
        if not self._tree.has_markers:
            return not self._is_checklist
        return bool(row.label.id) and not any(outer.marked for outer in row.above())

    def _is_task_box(self, box: Entry) -> bool:
        if box in self.criteria or box in self._strays:
            return False
        # Boxes under a box are its criteria, unless they are numbered as tasks or it is a phase.
        return bool(box.label.id) or not any(outer.status.box and not outer.phase for outer in box.above())

    def _owns_all_below(self, entry: Entry) -> bool:
        """Whether it is a heading such as `Task 3`, or a numbered one with steps, and holds no other task."""
        if not _has_hashes(entry) or not (entry.is_task_heading or _has_steps(entry)):
            return False
        if any(map(self._stands_alone, entry.below())):
            return False
        return not self._tree.has_markers or any(inner.status.box for inner in entry.below())

    def _stands_alone(self, entry: Entry) -> bool:
        """Whether `entry` is a task even under a task heading."""
        if entry.marked:
            return True
        if entry.is_row:
            return bool(entry.label.id) and self._is_task_row(entry)
        if entry.is_heading:
            return entry.has_task_id
        return bool(entry.status.box) and _is_numbered_as_task(entry)

    def _is_listed_elsewhere(self, heading: Entry) -> bool:
        """Whether a box or row with its id is the task, and the heading only gives the details."""
        return heading.is_task_heading and fold(heading.label.id) in self._listed_ids

    def _holds_only_criteria(self, entry: Entry) -> bool:
        """Whether it is a heading above criteria, in a plan that has nothing else."""
        if not (self._has_only_criteria and _has_hashes(entry)) or _is_under_criteria(entry):
            return False
        # A heading with no number may be a chapter, whose criteria stand in a section of their own.
        inside = entry.below() if entry.number or entry.label.id else entry.children
        return any(inner in self.criteria for inner in inside)

    def _has_own_work(self, entry: Entry, subtasks: list[Entry]) -> bool:
        """Whether a box with subtasks also describes work that none of the required ones covers."""
        notes = [child.node for child in entry.children if not child.status.box]
        if not (entry.is_checkbox and notes):
            return False
        if all(subtask.starred for subtask in subtasks):
            return True
        return len(notes) > 1 and any(REQUIREMENTS.match(self._tree.outline.lines[note.line]) for note in notes)

    def _steps(self, heading: Entry) -> list[Entry]:
        """Its boxes, less those that a worker does not answer for. Criteria serve where there is nothing else."""
        boxes = [inner for inner in heading.below() if inner.status.box]
        steps = [box for box in boxes if not (box in self.criteria or box.starred or is_manual(box))]
        has_own_state = heading.marked or heading.status.box
        return steps if steps or has_own_state else boxes

    def _find_criteria(self) -> set[Entry]:
        numbered = sum(bool(box.label.id) or _is_under_task_heading(box) for box in self._boxes)
        mostly_numbered = 2 * numbered > len(self._boxes)
        criteria = set()
        for box in filterfalse(_is_numbered_as_task, self._boxes):
            if box.parent in criteria or self._is_criterion(box) or (mostly_numbered and self._is_check(box)):
                criteria.add(box)
        return criteria

    def _is_criterion(self, box: Entry) -> bool:
        return _is_under_criteria(box) or _is_criteria_label(self._tree.lead_in(box))

    def _is_check(self, box: Entry) -> bool:
        """Whether it stands apart, under a word such as "Verification". Without numbered tasks, that is work too."""
        return _is_loose(box) and bool(words.CHECKS.search(self._tree.introduction(box)))

    def _find_strays(self) -> set[Entry]:
        """In a plan made of task headings, the boxes that stand outside all of them."""
        headings = sum(entry.is_task_heading for entry in self._entries)
        inside = sum(map(_is_under_task_heading, self._boxes))
        loose = {box for box in self._boxes if _is_loose(box)}
        return loose if headings + inside > len(loose - self.criteria) else set()

    @cached_property
    def _is_checklist(self) -> bool:
        """Whether the plan gives its work as unmarked boxes."""
        if self._tree.has_markers:
            return False
        return any(box not in self.criteria and not _was_added(box) for box in self._boxes)

    @cached_property
    def _has_only_criteria(self) -> bool:
        """Whether the plan has no markers, checklist, table of tasks or task heading."""
        has_named_tasks = any(entry.is_task_heading or entry.is_row for entry in self._entries)
        return not (self._tree.has_markers or self._is_checklist or has_named_tasks)

    @cached_property
    def _listed_ids(self) -> set[str]:
        rows = [entry for entry in self._entries if entry.is_row and self._is_task_row(entry)]
        boxes = [box for box in self._boxes if _is_numbered_as_task(box) and not _is_under_task_heading(box)]
        return {fold(entry.label.id) for entry in (*rows, *boxes) if entry.label.id}

    def _without_overviews(self, tasks: list[Entry]) -> list[Entry]:
        """`tasks` without the rows that only repeat a task or a section which is spelled out elsewhere."""
        overviews = _rows_that_repeat_tasks(tasks) | self._rows_that_name_sections(tasks)
        return [task for task in tasks if task not in overviews]

    def _rows_that_name_sections(self, tasks: list[Entry]) -> set[Entry]:
        sections: defaultdict[str, set[Entry]] = defaultdict(set)
        for heading in {entry for task in tasks for entry in (*task.above(), task) if entry.is_heading}:
            for name in _short_names(heading):
                sections[name].add(heading)

        def names_another_section(row: Entry) -> bool:
            named = sections.get(fold(self._tree.outline.first_cell(row.node.line)), set())
            return bool(named) and named.isdisjoint(row.above())

        return {task for task in tasks if task.is_row and names_another_section(task)}


def _rows_that_repeat_tasks(tasks: list[Entry]) -> set[Entry]:
    marked = [task for task in tasks if task.marked]
    marked_ids = {task.label.id for task in marked}
    marked_tables = {task.node.block for task in marked}
    spelled_out = {(task.label.id, task.label.title) for task in tasks if not task.is_row}

    def repeats(task: Entry) -> bool:
        if not task.is_row or not task.label.id:
            return False
        if task.label.id in marked_ids and task.node.block not in marked_tables:
            return True
        return (task.label.id, task.label.title) in spelled_out

    return set(filter(repeats, tasks))


def _short_names(heading: Entry) -> set[str]:
    """What a summary table may call a section: its whole title, or the version that leads it."""
    version = re.match(r"v\d[\w.]*+", heading.name)
    return {heading.name, version[0]} if version else {heading.name}


def _unmarked_sections(siblings: list[Entry]) -> set[Entry]:
    """The sections that their writer has not marked yet, beside others of their kind that have markers."""
    headings = [entry for entry in siblings if entry.is_heading]
    used = list(filter(_holds_markers, headings))
    unused = set(headings).difference(used)
    if not used:
        return set()
    if (parent := used[0].parent) and parent.marked:
        if parent.state not in OPEN:
            return set()
        if any(entry.marked for entry in used):
            return unused
    return _in_same_series(unused, used)


def _holds_markers(entry: Entry) -> bool:
    return entry.marked or any(inner.marked for inner in entry.below())


def _in_same_series(headings: set[Entry], others: list[Entry]) -> set[Entry]:
    counted = {other.number.word for other in others if other.number}
    return {heading for heading in headings if heading.number and heading.number.word in counted}


def _has_box_or_cell(entry: Entry) -> bool:
    return entry.is_checkbox or entry.is_row


def _has_hashes(entry: Entry) -> bool:
    """Whether it is a heading with room for a tick, which goes after the hashes."""
    return entry.is_heading and entry.node.start > 0


def _is_numbered_as_task(box: Entry) -> bool:
    return box.has_task_id or bool(box.number and "." in box.label.id)


def _has_steps(heading: Entry) -> bool:
    """Whether it is a numbered heading above boxes such as `Step 2`. The steps of a phase are tasks."""
    if heading.phase or not (heading.number or heading.label.id):
        return False
    numbers = [child.number for child in heading.children if child.is_checkbox]
    return any(number and words.STEP_WORD.fullmatch(number.word) for number in numbers)


def _is_loose(box: Entry) -> bool:
    """Whether a box has no id, and stands in no numbered section or task."""
    if box.label.id or _was_added(box):
        return False
    return not any(outer.number or outer.label.id for outer in box.above() if not outer.node.is_title)


def _was_added(box: Entry) -> bool:
    return box.parent is not None and box.parent.label.title == ADDED


def _is_under_task_heading(entry: Entry) -> bool:
    return any(outer.is_task_heading for outer in entry.above())


def _is_under_criteria(entry: Entry) -> bool:
    """Whether it is a heading such as `Success criteria`, or stands under one."""
    headings = [outer for outer in (*entry.above(), entry) if outer.is_heading and not outer.node.is_title]
    return any(_is_criteria_label(heading.name) for heading in headings)


def _is_criteria_label(text: str) -> bool:
    """Whether `text` is a short label of criteria, and not a sentence about them."""
    return len(text) <= 60 and bool(words.CRITERIA.search(text))
