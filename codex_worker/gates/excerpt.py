"""Says briefly why a gate failed: from its failed tests where they are known, or else from its log."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice

from codex_worker.text import printable

MAX_BYTES = 5500
MAX_LINE_CHARACTERS = 300
MAX_NAMED_TESTS = 20

_GAP = "[…]"
# How pytest, unittest, jest, vitest, mocha, TAP, cargo and go open a failure, and how compilers and linters word one.
_FAILURE = re.compile(
    r"^\s{0,8}(?:E {2,}|FAIL|ERROR\b|--- FAIL|not ok\b|●|✖|×|\d+\) |Traceback |panic:|_{3,} .+ _{3,}$|---- .+ ----$)"
    r"|(?:Error|Exception|\berror)(?:\[\w+\]| TS\d+)?:| panicked at "
)
_SUSPECT = re.compile(
    r"(?i)\b(?:errors?|fail(?:ed|ure)?|fatal|denied|refused|not found|not permitted|read-only)\b|\.\w+:\d+:"
)


def excerpt(output: str) -> str:
    """At most `MAX_BYTES` of printable text: the summary at the end, and the first failures with their context."""
    text = printable(output).strip("\n")
    if len(text.encode()) <= MAX_BYTES:
        return text
    lines = [shorten(line, MAX_LINE_CHARACTERS, "…") for line in text.split("\n")]
    chosen: set[int] = set()
    used = len(_GAP)

    def choose(numbers: Iterable[int], share: float) -> None:
        nonlocal used
        for number in numbers:
            if number in chosen or not 0 <= number < len(lines):
                continue
            alone = chosen.isdisjoint((number - 1, number + 1))
            cost = len(lines[number].encode()) + 1 + alone * (len(_GAP.encode()) + 1)
            if used + cost > MAX_BYTES * share - len(_GAP.encode()):
                return
            chosen.add(number)
            used += cost

    def around(pattern: re.Pattern[str], before: int, after: int) -> Iterable[int]:
        hits = (number for number, line in enumerate(lines) if pattern.search(line))
        return (near for hit in hits for near in (*range(hit, hit + after + 1), *range(hit - 1, hit - before - 1, -1)))

    choose(reversed(range(len(lines))), 0.25)
    choose(around(_FAILURE, 4, 8), 0.9)
    choose(around(_SUSPECT, 1, 2), 0.9)
    choose(range(5), 0.95)
    choose(reversed(range(len(lines))), 1)
    kept = (line if n in chosen else _GAP for n, line in enumerate(lines) if n in chosen or not n or n - 1 in chosen)
    return "\n".join(kept)


def describe_failures(failed: Mapping[str, str]) -> str:
    """The names of failed tests, and then as many of their messages as fit in about `MAX_BYTES`."""
    names = [f"- {shorten(name, MAX_LINE_CHARACTERS, '…')}" for name in islice(failed, MAX_NAMED_TESTS)]
    if len(failed) > len(names):
        names.append(f"- and {len(failed) - len(names):,} more")
    heading = "1 test failed:" if len(failed) == 1 else f"{len(failed):,} tests failed:"
    text = "\n".join((heading, *names))
    for name, message in failed.items():
        section = f"\n\n--- {name}\n{message}" if message else ""
        if len((text + section).encode()) > MAX_BYTES:
            break
        text += section
    return text


def shorten(text: str, limit: int, gap: str = f"\n{_GAP}\n") -> str:
    """The start and the end of a text that is over `limit` characters."""
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]}{gap}{text[-half:]}"
