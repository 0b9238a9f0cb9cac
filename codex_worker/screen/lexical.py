"""Reading and comparing code of any language without a parser."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

WORD = r"[^\W\d]\w*"
_LITERAL = r"""(?x)
    "{3}([\s\S]{0,2000}?)"{3}
  | (?<!\\)"((?:[^"\\\n]|\\.){0,2000}+)" | (?<![\w\\])[bfru]?'((?:[^'\\\n]|\\.){0,2000}+)' | `([^`]{0,2000}+)`
  | (?<![\w.])(\d[\d_]{0,30}(?:\.\d{1,30})?)
"""


def spliced(text: str, replacements: list[tuple[int, int, str]]) -> str:
    """`text` with each (start, end) replaced. Of two that overlap, the earlier or else the longer one holds."""
    pieces, position = [], 0
    for start, end, new in sorted(replacements, key=lambda each: (each[0], -each[1])):
        if start >= position:
            pieces += [text[position:start], new]
            position = end
    return "".join(pieces) + text[position:]


def squeezed(text: str) -> str:
    """`text` without what a formatter would change."""
    return re.sub(r"[\s,;]+", "", text).replace("'", '"')


def words(text: str) -> set[str]:
    return set(re.findall(WORD, text))


def literals(text: str) -> list[str]:
    """The strings and numbers in code or data of any language, spelled so that 180, 180.0 and "180" are equal."""
    found = (match[match.lastindex or 0] for match in re.finditer(_LITERAL, text))
    return [re.sub(r"\.0*$|(\.\d*?)0+$|_", r"\1", value) if is_number(value) else value for value in found]


def is_number(value: str) -> bool:
    return bool(re.fullmatch(r"\d+(_\d+)*(\.\d+)?", value))


def surplus(these: Iterable[T], those: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[T]:
    """What is left of `these` when each of `those` cancels the first one with the same key."""
    counts = Counter(map(key, those))
    for item in these:
        counts[name := key(item)] -= 1
        if counts[name] < 0:
            yield item
