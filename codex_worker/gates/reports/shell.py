"""Splits a shell command into the simple commands that it runs one after another."""

import re
import shlex
from pathlib import PurePath

Words = tuple[str, ...]

_TOKEN = re.compile(
    r"""
      \#.*
    | (?P<word> 2>&1 | (?: [^\s;&|()<>'"\\] | \\. | '[^']*' | "(?:[^"\\]|\\.)*" )+ )
    | (?P<operator> && | \|\| | \S | \n )
    """,
    re.VERBOSE,
)
_SEPARATORS = ("&&", ";", "\n")
_ASSIGNMENT = re.compile(r"\w+=")
_WRAPPERS = frozenset(
    "bunx c8 command cross-env dotenv env exec nice npx nyc pnpx time timeout uvx xvfb-run".split()  # noqa: SIM905
)
_TWO_WORD_WRAPPERS = frozenset(
    {(tool, "run") for tool in ("uv", "poetry", "pdm", "pipenv", "hatch", "rye", "pixi", "coverage")}
    | {("npm", "exec"), ("pnpm", "exec"), ("yarn", "exec"), ("bun", "x")}
)

UNKNOWN: Words = ("?",)
"""Stands for a step whose status or output is not simply its own, as in a pipeline."""


def split(command: str) -> list[Words]:
    """The words of each step. A step with any operator but `&&`, `;` and parentheses is `UNKNOWN`."""
    steps: list[list[str]] = [[]]
    for token in _TOKEN.finditer(command.replace("\\\n", " ")):
        word, operator = token["word"], token["operator"]
        if operator in _SEPARATORS:
            steps.append([])
        elif operator and operator not in "()":
            steps[-1].append("\0")
        elif word and word != "2>&1":
            steps[-1].append("".join(shlex.split(word)))
    return [UNKNOWN if "\0" in words else tuple(words) for words in steps if words]


def takes_more_arguments(command: str) -> bool:
    """Whether words added to the end of `command` become arguments of its last step."""
    tokens = list(_TOKEN.finditer(command.rstrip()))
    return bool(tokens and tokens[-1]["word"])


def unwrap(words: Words, programs: re.Pattern[str]) -> Words:
    """A step without what only starts its real program: variables, `uv run`, `npx` and the like.

    A wrapper's own options are not known, so the real program is the first word after it that is among `programs`.
    """
    while words and _ASSIGNMENT.match(words[0]):
        words = words[1:]
    if not words:
        return UNKNOWN
    first = PurePath(words[0]).name
    if first not in _WRAPPERS and (first, *words[1:2]) not in _TWO_WORD_WRAPPERS:
        return words
    for index in range(1, len(words)):
        if programs.fullmatch(PurePath(words[index]).name) and words[index - 1] != "--with":
            return unwrap(words[index:], programs)
    return words
