"""Make, which serves any language: its targets and their commands. It is not asked, as even `make -n` runs code."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from codex_worker.toolchains.base import Kind
from codex_worker.toolchains.reading import text_of

FILES = ("GNUmakefile", "makefile", "Makefile")
TARGETS: dict[Kind, tuple[str, ...]] = {
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "types"),
    "test": ("test", "tests", "check"),
}
MAX_EXPANDED_CHARACTERS = 10_000

_VARIABLE = re.compile(r"(?:export +|override +)?([\w.-]+) *([:?+]*)= *(.*)")
_RULE = re.compile(r"([^\s:#=][^:#=]*)::?([^;#=]*)(?:;(.*)|#.*)?")
_REFERENCE = re.compile(r"\$(?:\$|\(([\w.-]+)\)|\{([\w.-]+)\})")


class Makefile:
    def __init__(self, folder: Path, read: Callable[[Path], str] = text_of) -> None:
        text = next(filter(None, (read(folder / name) for name in FILES)), "")
        self._variables = {"MAKE": "make"}
        self._prerequisites: dict[str, list[str]] = {}
        self._recipes: dict[str, list[str]] = {}
        targets: list[str] = []
        for line in text.replace("\\\n", " ").split("\n"):
            if line.startswith("\t"):
                self._add(targets, "", line)
            elif variable := _VARIABLE.fullmatch(line.partition("#")[0].strip()):
                self._assign(*variable.groups())
            elif rule := _RULE.fullmatch(line):
                targets = self._expand(rule[1]).split()
                self._add(targets, rule[2], rule[3] or "")

    @property
    def default_target(self) -> str:
        first = next((target for target in self._recipes if not target.startswith(".")), "")
        return self._variables.get(".DEFAULT_GOAL", first)

    def has(self, target: str) -> bool:
        return target in self._recipes

    def first_of(self, targets: Iterable[str]) -> str | None:
        return next(filter(self.has, targets), None)

    def script(self, target: str) -> str:
        """All that a target would run, as one text. The name of a variable that is set elsewhere stays as a hint."""
        return "\n".join(self._expand(line, keep_unknown=True).lstrip("@+- \t") for line in self._lines(target, set()))

    def commands(self, target: str, done: set[str]) -> Iterator[str]:
        """The recipes of the target's prerequisites, and then its own. One that is not defined here is `?`."""
        return (self._expand(line).lstrip("@+ \t") for line in self._lines(target, done))

    def _lines(self, target: str, done: set[str], depth: int = 0) -> Iterator[str]:
        if target in done:
            return
        done.add(target)
        if target not in self._recipes or depth > 50:
            yield "?"
            return
        for prerequisite in self._prerequisites[target]:
            yield from self._lines(prerequisite, done, depth + 1)
        yield from self._recipes[target]

    def _assign(self, name: str, operator: str, value: str) -> None:
        if operator == "+":
            value = f"{self._variables.get(name, '')} {value}"
        if operator != "?" or name not in self._variables:
            self._variables[name] = value

    def _add(self, targets: list[str], prerequisites: str, recipe: str) -> None:
        for target in targets:
            self._prerequisites.setdefault(target, []).extend(self._expand(prerequisites).replace("|", " ").split())
            self._recipes.setdefault(target, []).extend([recipe] if recipe.strip() else [])

    def _expand(self, text: str, *, keep_unknown: bool = False) -> str:
        def value(reference: re.Match[str]) -> str:
            name = reference[1] or reference[2]
            return self._variables.get(name, reference[0] if keep_unknown else "")[:1000] if name else "\1"

        for _ in range(5):  # variables may name variables
            text = _REFERENCE.sub(value, text)
            if len(text) > MAX_EXPANDED_CHARACTERS:
                return "?"
        return text.replace("\1", "$")
