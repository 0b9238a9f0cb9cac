"""Boxes and markers: finding the ones that give a task's state, and spelling new ones as the file does."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from codex_worker.plan.task import OPEN, Progress, TaskState, fold
from codex_worker.plan.words import CONFIRMATION, STATES

_BOX = re.compile(r"\s*(?:\*\*)?\[(?P<tick> {0,3}| ?[xX] ?|[ｘＸ✓✔✅/~!?>-])\](?![(\[]\S*[/.#])")
_BOX_STATES: dict[str, TaskState] = {"": "todo", "/": "wip", "x": "done", "✓": "done", "✔": "done", "✅": "done"}
_OURS = ("cc", "pm", "cursor", "codex")
_BUILT_IN = [
    r"(?:cc|pm)[:：][^\W\d_]++(?:[-_][a-z]++)*+(?![@\d]|\.\w)",
    rf"(?:{'|'.join(_OURS)})[:：] ?(?:{'|'.join(STATES)})(?![^\W_])",
    r"(?:cursor|codex)[:：][^\W\x00-\x7f]++",  # but not `cursor:pointer`
    r"(?<=`)[a-z]{2,12}:(?:todo|wip|done|完了|依頼中)(?=`)",  # someone else's task, such as `human:TODO`
    r"(?<=`)blocked(?=[`:]| \()",
]
_WORD = re.compile(r"[^\w]*+(?P<word>(?:in|to|not|on) \w+|\w+(?:-\w+)*)", re.IGNORECASE)
_SPOKEN: dict[str, TaskState] = {"to do": "todo", "not started": "todo", "in progress": "wip", "on hold": "blocked"}
_DEFAULTS: dict[Progress, str] = {"todo": "TODO", "wip": "WIP", "done": "done"}
_TRANSLATIONS: list[tuple[str, dict[Progress, str]]] = [
    ("依頼中|確認済|未着手|作業中|進行中", {"done": "完了"}),
    ("[待进请已未]", {"done": "完成"}),
    ("[가-힣]", {"todo": "요청", "wip": "진행", "done": "완료"}),
]


@dataclass(frozen=True, slots=True)
class Mark:
    """A marker, or what stands between the brackets of a box."""

    line: int
    start: int
    text: str
    state: TaskState

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(slots=True)
class Status:
    box: Mark | None = None
    marker: Mark | None = None

    @property
    def state(self) -> TaskState:
        """Whichever of the two closes the task decides, as people often change only one."""
        box = self.box.state if self.box else "todo"
        if not self.marker:
            return box
        if box == "done" and self.marker.state != "withdrawn":
            return "done"
        return "unknown" if box == "unknown" and self.marker.state == "todo" else self.marker.state


def find_box(text: str, line: int, start: int) -> Mark | None:
    if found := _BOX.match(text, start):
        return Mark(line, found.start("tick"), found["tick"], _BOX_STATES.get(fold(found["tick"]), "unknown"))
    return None


class Markers:
    """The built-in markers and the config's aliases."""

    def __init__(self, aliases: Mapping[str, TaskState]) -> None:
        self.aliases = {alias.strip(): state for alias, state in aliases.items() if fold(alias)}
        self._folded = {fold(alias): state for alias, state in self.aliases.items()}
        spellings = [rf"{re.escape(alias)}(?![^\W_])" for alias in sorted(self.aliases, key=len, reverse=True)]
        self._pattern = re.compile(rf"(?<![a-z0-9/.])(?:{'|'.join(spellings + _BUILT_IN)})", re.IGNORECASE)

    def find(self, text: str, line: int, start: int = 0, end: int | None = None) -> list[Mark]:
        found = self._pattern.finditer(text, start, len(text) if end is None else end)
        return [Mark(line, marker.start(), marker[0], self._state(marker[0])) for marker in found]

    def word(self, text: str, line: int, start: int, end: int) -> Mark | None:
        """A status given as a plain word, such as `Done`."""
        found = _WORD.match(text, start, end)
        return found and Mark(line, found.start("word"), found["word"], self._state(found["word"]))

    def _state(self, spelling: str) -> TaskState:
        folded = fold(spelling)
        word = folded.rpartition(":")[2].strip()
        if alias := self._folded.get(folded) or self._folded.get(word):
            return alias
        state = STATES.get(word) or _SPOKEN.get(word, "unknown")
        return "unknown" if state in OPEN and _prefix(spelling) not in ("", *_OURS) else state


class Style:
    """How one file spells its boxes and markers."""

    def __init__(self, markers: Markers, lines: Iterable[str], statuses: Iterable[Status]) -> None:
        statuses = list(statuses)
        ticks = Counter(status.box.text for status in statuses if status.box)
        self.tick = "X" if ticks["X"] > ticks["x"] else "x"
        self._aliases = markers.aliases
        # The tasks show the style best; a legend shows it before any task is done.
        used = Counter((status.marker.text, status.marker.state) for status in statuses if status.marker)
        mentioned = [(mark.text, mark.state) for line in lines for mark in markers.find(line, 0)]
        self._spellings = list(dict.fromkeys([spelling for spelling, _ in used.most_common()] + mentioned))

    def spell(self, state: Progress, replacing: str) -> str:
        """The marker for `state` that goes best in the place of `replacing`."""
        prefix = _prefix(replacing)
        is_alias = fold(replacing) in map(fold, self._aliases)
        candidates = self._candidates(state, with_aliases=is_alias)
        is_plain_word = not (prefix or is_alias)
        for wanted in ("",) if is_plain_word else (prefix, "cc"):
            for text in candidates:
                if _prefix(text) == wanted:
                    return text
        word = self._translation(state, replacing)
        if is_plain_word:
            return word
        return f"{replacing[:3] if prefix == 'cc' else 'cc:'}{word}"

    def _candidates(self, state: Progress, *, with_aliases: bool) -> list[str]:
        known = [*self._spellings, *self._aliases.items()] if with_aliases else self._spellings
        # `pm:確認済` is the PM's word that the work was checked, so it is never ours to write.
        return [text for text, meaning in known if meaning == state and not CONFIRMATION.search(fold(text))]

    def _translation(self, state: Progress, replacing: str) -> str:
        """The word for `state` in the language of the file's markers."""
        seen = " ".join([replacing, *(text for text, _ in self._spellings)])
        for sign, words in _TRANSLATIONS:
            if re.search(sign, seen):
                return (_DEFAULTS | words)[state]
        return _DEFAULTS[state]


def _prefix(marker: str) -> str:
    return fold(marker).rpartition(":")[0]
