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
_CONTINUED_LINE = re.compile(r"\\\n|(\|)[ \t]*\n")
_OTHER_OPERATOR = "\0"
_ASSIGNMENT = re.compile(r"\w+=")
_WRAPPERS = frozenset(
    "bunx c8 command cross-env dotenv env exec nice npx nyc pnpx time timeout uvx xvfb-run".split()  # noqa: SIM905
)
_TWO_WORD_WRAPPERS = frozenset(
    {(tool, "run") for tool in ("uv", "poetry", "pdm", "pipenv", "hatch", "rye", "pixi", "coverage")}
    | {("npm", "exec"), ("pnpm", "exec"), ("yarn", "exec"), ("bun", "x")}
)
_OPTIONS_WITH_VALUE = frozenset(
    "-e -p -r -u --directory --extra --from --group --package --project --python --source --with".split()  # noqa: SIM905
)

UNKNOWN: Words = ("?",)
"""Stands for a step whose status or output is not simply its own, as in a pipeline."""


def split(command: str) -> list[Words]:
    """The words of each step. A step with any operator but `&&`, `;` and parentheses is `UNKNOWN`."""
    steps: list[list[str]] = [[]]
    for token in _TOKEN.finditer(_CONTINUED_LINE.sub(r"\1 ", command)):
        word, operator = token["word"], token["operator"]
        if operator in _SEPARATORS:
            steps.append([])
        elif operator and operator not in "()":
            steps[-1].append(_OTHER_OPERATOR)
        elif word and word != "2>&1":
            steps[-1].append("".join(shlex.split(word)))
    return [UNKNOWN if _OTHER_OPERATOR in words else tuple(words) for words in steps if words]


def takes_more_arguments(command: str) -> bool:
    """Whether words added to the end of `command` become arguments of its last step."""
    tokens = list(_TOKEN.finditer(command.rstrip()))
    return bool(tokens and tokens[-1]["word"])


def unwrap(words: Words) -> Words:
    """A step without what only starts its real program: variables, `uv run`, `npx` and the like."""
    while words:
        first = PurePath(words[0]).name
        if _ASSIGNMENT.match(words[0]):
            words = words[1:]
        elif (first, *words[1:2]) in _TWO_WORD_WRAPPERS:
            words = _after_options(words[2:])
        elif first in _WRAPPERS:
            words = _after_options(words[1:])
        else:
            return words
    return UNKNOWN


def _after_options(words: Words) -> Words:
    """The value of an option that is not listed is taken for the program, which then is no known runner."""
    while words and (words[0].startswith("-") or words[0][:1].isdigit()):
        words = words[2:] if words[0] in _OPTIONS_WITH_VALUE else words[1:]
    return words
