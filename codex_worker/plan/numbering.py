"""Outline numbers, such as `2.1`, `Task 3` and `Fase 2`. Unlike ids, they imply an order."""

import re
from typing import NamedTuple

from codex_worker.plan import words
from codex_worker.plan.labels import Label
from codex_worker.plan.outline import Node

Natural = tuple[tuple[int, int, str], ...]

_DIGITS = r"\d{1,3}(?:[.-]\d{1,3})*+[a-z]?"
# A word or two of any language and then the number, as in "Fase 2: Carrito" or "Giai đoạn 2".
_COUNTED = re.compile(
    rf"(?P<word>[^\W\d]{{2,}}(?: [^\W\d]+)?|第) ?(?P<value>{_DIGITS})(?: ?(?:$|[:.()–—-])|[章部步周週])"
)
_UNPUNCTUATED = re.compile(r"(?P<value>\d{1,2})[\W\ufe0f]|(?P<han>[一二三四五六七八九十])、")


class Number(NamedTuple):
    word: str
    """What is being counted, such as `phase`. Empty for a bare number."""
    value: str


def read_number(label: Label, name: str, node: Node) -> Number | None:
    """The outline number of an entry whose folded title is `name`."""
    if label.id:
        return _from_id(label, node)
    if counted := _COUNTED.match(name):
        return None if words.NO_SEQUENCE.fullmatch(counted["word"]) else Number(counted["word"], counted["value"])
    if node.kind == "heading" and (bare := _UNPUNCTUATED.match(name)):
        return Number("", bare["value"] or words.han_digit(bare["han"]))
    return Number("", node.ordinal) if node.ordinal else None


def natural(name: str) -> Natural:
    """Sorts `2.9` before `2.10`."""
    parts = re.findall(r"[0-9]{1,18}|[^\W\d_]+", name)
    return tuple((0, int(part), "") if part.isdecimal() else (1, 0, part) for part in parts)


def _from_id(label: Label, node: Node) -> Number | None:
    if words.TASK_WORD.fullmatch(label.id_word) and re.fullmatch(r"[A-SU-Z][\d.]*", label.id):  # Task A1, Task B1
        return Number(label.id_word, label.id)
    if not re.fullmatch(_DIGITS, label.id) or words.NO_SEQUENCE.fullmatch(label.id_word):
        return None
    if node.kind == "row" and label.id.isdecimal():  # it only counts the rows
        return None
    return Number(label.id_word, label.id)
