"""Make, which serves any language: its targets, and the commands that each would run."""

import re
from collections.abc import Iterable
from pathlib import Path

from codex_worker.toolchains.base import Kind
from codex_worker.toolchains.reading import text_of

FILES = ("GNUmakefile", "makefile", "Makefile")
TARGETS: dict[Kind, tuple[str, ...]] = {
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "types"),
    "test": ("test", "tests", "check"),
}

_RULE = re.compile(r"(\w[\w ./-]*):(?!:?=)([^;]*);?(.*)")
_VARIABLE = re.compile(r"(?:export +)?(\w+) *[:?+]*= *(.*)")
_REFERENCE = re.compile(r"\$[({](\w+)[)}]")


class Makefile:
    def __init__(self, folder: Path) -> None:
        self._variables: dict[str, str] = {}
        self._needs: dict[str, list[str]] = {}
        self._recipes: dict[str, list[str]] = {}
        text = next(filter(None, (text_of(folder / name) for name in FILES)), "")
        targets: list[str] = []
        for line in text.replace("\\\n", " ").split("\n"):
            if line.startswith("\t"):
                self._add(targets, [], line)
            elif variable := _VARIABLE.match(line):
                self._variables.setdefault(variable[1], variable[2])
            elif rule := _RULE.match(line):
                targets = rule[1].split()
                self._add(targets, rule[2].partition("#")[0].split(), rule[3])

    def has(self, target: str) -> bool:
        return target in self._recipes

    def first_of(self, targets: Iterable[str]) -> str | None:
        return next(filter(self.has, targets), None)

    def commands(self, target: str) -> str:
        """The recipes of a target and of all that it needs, with plain variables filled in."""
        pending, seen, lines = [target], set(), []
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                lines += self._recipes.get(name, [])
                pending += self._needs.get(name, [])
        return _REFERENCE.sub(lambda found: self._variables.get(found[1], found[0]), "\n".join(lines))

    def _add(self, targets: list[str], needs: list[str], command: str) -> None:
        for target in targets:
            self._needs.setdefault(target, []).extend(needs)
            self._recipes.setdefault(target, []).append(command.strip().lstrip("@-"))
