"""The order that a plan implies without declaring it."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import groupby

from codex_worker.plan import words
from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.numbering import Natural, Number, natural
from codex_worker.plan.stages import Stages

BY_WAVE = "the plan lists its waves"
BY_FLAG = "the plan uses [P], so only neighbouring [P] tasks run side by side"
BY_NUMBER = "the tasks are numbered, so they run one after another"
BY_PHASE = "the plan declares no dependencies, so its phases run in order"

_Path = tuple[tuple[Entry | None, Number], ...]
"""The numbered sections above a task, outermost first."""


def infer_stages(document: Document, declaring: set[Entry]) -> Stages:
    """The stages of a plan in which the tasks `declaring` name their dependencies."""
    if waves := _waves(document):
        return _stages(document, _by_wave(document, waves), BY_WAVE)
    if follows_flags(document):
        runs = _runs(document.tasks, lambda task: task.node.parent if task.label.parallel else task)
        return _stages(document, runs, BY_FLAG)
    outline = _Outline(document)
    if declaring and not outline.outweighs(declaring):
        return Stages()
    why = BY_NUMBER if outline.serial else BY_PHASE
    return _stages(document, outline.ranks(declaring), why, exempt=declaring)


def follows_flags(document: Document) -> bool:
    """Whether `[P]` gives the order. A few declared dependencies add to it; a plan full of them needs no other."""
    declaring = sum(bool(task.label.depends) for task in document.tasks)
    return 2 * declaring < len(document.tasks) and any(task.label.parallel for task in document.tasks)


class _Outline:
    """The order that the numbers of sections and tasks give."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._tasks = document.tasks
        holders = {outer for task in self._tasks for outer in task.above()}
        self._series = Counter(entry.number.word for entry in holders.union(self._tasks) if entry.number)
        self._paths = {task: self._path(task) for task in self._tasks}
        self.serial = {task for task in self._tasks if self._runs_alone(task)}
        """The tasks whose own number gives them a stage of their own."""

    def outweighs(self, declaring: set[Entry]) -> bool:
        """Whether the numbers still count in a plan that declares some dependencies."""
        return not self._document.has_markers and 2 * len(declaring) < len(self._tasks) <= 2 * len(self.serial)

    def ranks(self, declaring: set[Entry]) -> dict[Entry, int]:
        section_ranks = self._section_ranks()
        tasks = sorted(section_ranks, key=section_ranks.__getitem__)
        stages: dict[Entry, Hashable] = {}
        stage: Hashable = None
        for task in tasks:
            if task not in declaring:  # else it joins the stage before it, and waits only for what it names
                stage = task if task in self.serial else self._paths[task]
            stages[task] = stage
        ranks = _runs(tasks, stages.__getitem__)
        return ranks if any(ranks.values()) else {}

    def _section_ranks(self) -> dict[Entry, int]:
        """The place of each task's section. One with no number follows all that is written above it."""
        order = {path: rank for rank, path in enumerate(_in_order(self._paths.values()))}
        ranks = {}
        reached = -1
        for task, path in self._paths.items():
            if path:
                ranks[task] = order[path]
                reached = max(reached, order[path])
            elif task in self.serial or not self._document.has_markers:
                ranks[task] = reached
        return ranks

    def _path(self, task: Entry) -> _Path:
        sections = [outer for outer in task.above() if _is_section(outer)]
        if task.phase:
            sections.append(task)
        path = tuple((section, number) for section in sections if (number := self._number(section)))
        return path or self._phase_in_id(task)

    def _phase_in_id(self, task: Entry) -> _Path:
        """In a plan with markers, `2.1` and `2.2` form a phase even with no heading above them."""
        if self._document.has_markers and task.number and "." in task.number.value:
            return ((None, Number("", task.number.value.partition(".")[0])),)
        return ()

    def _number(self, entry: Entry) -> Number | None:
        """Its number, unless it is the only one to count that word, as "Python 3: upgrade" is."""
        number = entry.number
        if number and (entry.phase or not number.word or self._series[number.word] > 1):
            return number
        return None

    def _runs_alone(self, task: Entry) -> bool:
        if not self._number(task) or any(words.PARALLEL.search(outer.name) for outer in task.above()):
            return False
        in_phase = self._paths[task] or any(outer.phase for outer in task.above())
        return not (self._document.has_markers and in_phase)


def _is_section(entry: Entry) -> bool:
    return bool(entry.is_heading or entry.phase) and not entry.node.is_title


def _in_order(paths: Iterable[_Path]) -> list[_Path]:
    """By number, since many plans put the newest phase on top. As written where numbers restart or mix with letters."""
    numbers: dict[_Path, tuple[Natural, ...]] = {}
    for path in dict.fromkeys(filter(None, paths)):
        numbers[path] = tuple(natural(number.value) for _, number in path)
    series = {(path[0][1].word, path[0][1].value[0].isdecimal()) for path in numbers}
    if len(series) == 1 and len(set(numbers.values())) == len(numbers):
        return sorted(numbers, key=numbers.__getitem__)
    return list(numbers)


def _waves(document: Document) -> dict[str, int]:
    """The wave of each id in Kiro's dependency graph: `{"waves": [{"tasks": ["1.1", "1.2"]}, ...]}`."""
    ids = set(document.ids.values())
    for block in document.outline.json_blocks:
        with suppress(ValueError, LookupError, TypeError, RecursionError):  # any other JSON
            waves = {str(name): at for at, wave in enumerate(json.loads(block)["waves"]) for name in wave["tasks"]}
            if 2 * len(ids.intersection(waves)) >= len(ids):
                return waves
    return {}


def _by_wave(document: Document, waves: Mapping[str, int]) -> dict[Entry, int]:
    """A task in no wave, such as a checkpoint, follows all that is written above it."""
    size = len(document.tasks) + 1  # leaves room for every such task between two waves
    ranks = {}
    reached = -size
    for task, name in document.ids.items():
        ranks[task] = waves[name] * size if name in waves else reached + 1
        reached = max(reached, ranks[task])
    return ranks


def _runs(tasks: Iterable[Entry], stage_of: Callable[[Entry], object]) -> dict[Entry, int]:
    """A rank for each task, which neighbours of one stage share."""
    return {task: rank for rank, (_, run) in enumerate(groupby(tasks, stage_of)) for task in run}


def _stages(document: Document, ranks: Mapping[Entry, int], why: str, exempt: Iterable[Entry] = ()) -> Stages:
    ids = document.ids
    return Stages({ids[task]: rank for task, rank in ranks.items()}, why, frozenset(ids[task] for task in exempt))
