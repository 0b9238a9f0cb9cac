"""What a dependency or a selector names: ids, ranges, wildcards, phases, headings and titles."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from operator import itemgetter

from codex_worker.plan import words
from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.numbering import Natural, natural
from codex_worker.plan.outline import Node
from codex_worker.plan.task import OPEN, fold

_RANGE = re.compile(r" ?(?:\.{2,3}|[-–—~〜]| to | through ) ?")
_NOTE = re.compile(r"\([^()]*\)")
_SEPARATOR = re.compile(r"[,、;+&・]|<br ?/?>| and | / |(?<=\d)[/と](?=[a-z#]*-?\d)")
_MENTION = re.compile(rf"(?:{words.PHASE_WORD}s? ?)?[a-z0-9#][a-z0-9#.*_~〜–-]*")
_ID_WORD = re.compile(rf"^{words.ID_WORD}s? ?(?=#?\d|\b)")


@dataclass(frozen=True, eq=False)
class Meaning:
    """One thing that a selector may name."""

    entry: Entry | None
    """The task or section. A range has none."""
    tasks: list[Entry]


class Names:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._members: defaultdict[Entry, list[Entry]] = defaultdict(list)
        self._by_id: defaultdict[str, list[Entry]] = defaultdict(list)
        self._within: dict[str, dict[Node, list[Entry]]] = {}
        for task in document.tasks:
            for holder in (*filterfalse(document.is_task, task.above()), task):
                self._members[holder].append(task)
        for entry in document.entries.values():
            # A finished phase often keeps only its heading.
            if entry in self._members or entry.status.state == "done":
                self._file(entry)
        self._repeats_ids = any(len(entries) > 1 for entries in self._by_id.values())

    def dependency(self, text: str, task: Entry) -> tuple[list[Entry], list[str]]:
        """The tasks that `text` names as seen from `task`, and the parts of it that name nothing."""
        text = _plain(text)
        if words.NOTHING.match(text):
            return [], []
        if (whole := self._one(text, task)) is not None:
            return whole, []
        found: list[Entry] = []
        lost = []
        for part in _parts(text):
            for reference, named in self._references(part, task).items():
                if named is None:
                    lost.append(reference)
                else:
                    found += named
        return found, lost

    def viewpoint(self, texts: Iterable[str], task: Entry) -> Node | None:
        """Tasks with the same viewpoint get the same answers from `dependency`."""
        parts = [part for text in map(_plain, texts) for part in (text, *_parts(text))]
        if any(map(words.EVERYTHING_ABOVE.fullmatch, parts)):
            return task.node
        ambiguous = self._repeats_ids or any(len(self._meanings(part, titles=True)) > 1 for part in parts)
        return task.node.parent if ambiguous else None

    def selector(self, text: str) -> list[Meaning]:
        """Each thing that `text` may mean."""
        text = _plain(text)
        if not (named := self._meanings(text, titles=True)):
            if (spread := self._spread(text, None)) is not None:
                return [Meaning(None, spread)]
            named = self._sections_with(text)
        return [Meaning(entry, self._members.get(entry, [])) for entry in named]

    def known(self) -> list[str]:
        """The ids and headings that a mistyped selector may have meant."""
        return [*self._document.ids.values(), *(section.label.caption for section in self._sections)]

    @cached_property
    def _sections(self) -> list[Entry]:
        return list(filterfalse(self._document.is_task, self._members))

    def _sections_with(self, text: str) -> list[Entry]:
        part = re.compile(rf"(?<!\w){re.escape(text)}(?![\w.])")
        return [section for section in self._sections if text and part.search(fold(section.label.caption))]

    def _file(self, entry: Entry) -> None:
        names = entry.label.id, entry.label.nickname, self._document.ids.get(entry), entry.phase
        for name in {fold(name) for name in names if name}:
            self._by_id[name].append(entry)

    def _references(self, part: str, task: Entry) -> dict[str, list[Entry] | None]:
        """The references in one member of a list, each with its tasks."""
        if words.EVERYTHING_ABOVE.fullmatch(part):
            return {part: [other for other in self._document.tasks if other.node.line < task.node.line]}
        if (named := self._one(part, task)) is not None:
            return {part: named}
        # Prose around the ids, as in "T1 and T2 must be done", is no reference.
        mentions = [word for word in _MENTION.findall(part) if re.search(r"[.-]\w|\d", word)]
        return {word: self._one(word.rstrip(".-"), task, titles=False) for word in mentions} or {part: None}

    @cached_property
    def _by_title(self) -> dict[str, list[Entry]]:
        titles = defaultdict(list)
        for entry in self._members:
            for title in {_plain(entry.label.title), _plain(entry.label.caption)}:
                titles[re.sub(r"^\W+", "", title)].append(entry)
        return titles

    def _meanings(self, text: str, *, titles: bool) -> list[Entry]:
        return self._by_id.get(_name(text)) or (titles and self._by_title.get(re.sub(r"^\W+", "", text))) or []

    def _one(self, text: str, task: Entry | None, *, titles: bool = True) -> list[Entry] | None:
        """The tasks of a single reference; None where it names nothing, or is ambiguous."""
        if meanings := self._meanings(text, titles=titles):
            entry = self._nearest(text, meanings, task)
            return self._members.get(entry, []) if entry else None
        return self._spread(text, task)

    def _nearest(self, text: str, meanings: list[Entry], task: Entry | None) -> Entry | None:
        """Where ids restart in each phase, the one in the smallest section that also holds `task`."""
        if len(meanings) == 1:
            return meanings[0]
        if text not in self._within:
            self._within[text] = defaultdict(list)
            for entry in meanings:
                for section in entry.node.ancestors():
                    self._within[text][section].append(entry)
        for section in task.node.ancestors() if task else ():
            if near := self._within[text].get(section):
                return near[0] if len(near) == 1 else None
        return None

    def _spread(self, text: str, task: Entry | None) -> list[Entry] | None:
        """The tasks of a wildcard, a range, or a phase that only shows in the ids."""
        return self._wildcard(_name(text)) or self._range(text, task)

    def _wildcard(self, name: str) -> list[Entry]:
        wildcard = re.fullmatch(r"(.+[.-])x|(.*\w[.-]?)\*|phase (\S+)", name)
        if not wildcard:
            return []
        prefix = wildcard[1] or wildcard[2] or f"{wildcard[3]}."
        start = bisect_left(self._alphabetical, prefix)
        stop = bisect_left(self._alphabetical, f"{prefix}\U0010ffff")
        return self._tasks_of(entry for name in self._alphabetical[start:stop] for entry in self._by_id[name])

    def _range(self, text: str, task: Entry | None) -> list[Entry] | None:
        for dash in list(_RANGE.finditer(text))[:8]:
            first = _name(text[: dash.start()])
            last = _name(text[dash.end() :])
            # The end may leave out what it shares with the start: OPT-01〜07, 5.1-6, Phase 1-3.
            shared = [first[: number.start()] for number in re.finditer(r"\d+|(?<=[. ])[a-z]$", first)]
            for end in (prefix + last for prefix in ("", *shared)):
                if first in self._by_id and end in self._by_id and _alike(first, end):
                    return self._between(first, end, task)
        return None

    def _between(self, first: str, last: str, task: Entry | None) -> list[Entry] | None:
        start = bisect_left(self._natural, natural(first), key=itemgetter(0))
        stop = bisect_right(self._natural, (*natural(last), (2, 0, "")), key=itemgetter(0))  # 2.4 takes in 2.4.1
        inside = [name for _, name in self._natural[start:stop]]
        meanings = [self._by_id[name] for name in inside]
        if not task:  # a selector passes over the archived tasks that once had these ids
            meanings = [[e for e in named if e.state in OPEN] or named[:1] for named in meanings]
        entries = [self._nearest(name, named, task) for name, named in zip(inside, meanings, strict=True)]
        return None if None in entries else self._tasks_of(filter(None, entries))

    @cached_property
    def _alphabetical(self) -> list[str]:
        """The ids and phases that the plan spells out, as opposed to those derived for it."""
        written = {fold(entry.label.id) for entry in self._document.entries.values()}
        return sorted(name for name in self._by_id if name in written or " " in name)

    @cached_property
    def _natural(self) -> list[tuple[Natural, str]]:
        return sorted((natural(name), name) for name in self._alphabetical)

    def _tasks_of(self, entries: Iterable[Entry]) -> list[Entry]:
        tasks = {task for entry in entries for task in self._members.get(entry, ())}
        return sorted(tasks, key=lambda task: task.node.line)


def _plain(text: str) -> str:
    """Folded, with links reduced to their text and the star of a wildcard kept."""
    text = re.sub(r"\[([^\[\]]*)\](?:\([^()]*\))?", r"\1", text.replace("**", "").replace("\\", ""))
    return fold(text.replace("*", "\0")).replace("\0", "*").rstrip(".。 ")


def _parts(text: str) -> list[str]:
    """The members of a list, without the remarks in brackets."""
    return [part for raw in _SEPARATOR.split(_NOTE.sub(" ", text).strip() or text) if (part := raw.strip(" .。"))]


def _name(text: str) -> str:
    """The spelling under which an id or a phase is filed."""
    text = re.sub(rf"^({words.PHASE_WORD})s\b", r"\1", text.strip())
    if phase := words.PHASE.fullmatch(text):
        return words.phase_name(phase)
    return (text if re.match(r"[a-z]+-", text) else _ID_WORD.sub("", text)).strip().removeprefix("#")


def _alike(first: str, last: str) -> bool:
    """Whether two ids can be the ends of a range."""
    stems = {re.sub(r"\d.*|(?<=[. ])[a-z]$|^[a-z]$", "", name) for name in (first, last)}
    return len(stems) == 1 and natural(first) < natural(last)
