"""Follows a gate's command through package scripts, make targets and shell scripts, to the programs that it runs.

A failed test hides every step after it, so a report explains a gate's failure only if the tests are its last step.
"""

import json
import os
import re
import shlex
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from pathlib import Path, PurePath
from typing import Any

import yaml

from codex_worker.gates.reports import shell
from codex_worker.gates.reports.files import read_source
from codex_worker.gates.reports.shell import UNKNOWN, Words
from codex_worker.toolchains.make import Makefile
from codex_worker.toolchains.reading import table

MAX_SCRIPTS = 300
MAX_DEPTH = 10

# Programs in these places may be shell scripts too, as pnpm's are, but are none of the project's.
_INSTALLED = re.compile(r"node_modules/|venv/bin/")
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_FOLDER_OPTIONS = ("-C", "--prefix", "--dir", "--cwd", "--directory")
_ALL_WORKSPACES = frozenset({"--workspaces", "-ws", "--ws", "-r", "--recursive"})
_SOME_WORKSPACES = ("-w", "--workspace", "-F", "--filter")
_HARMLESS_OPTIONS = re.compile(r"-s|--silent|--if-present|--no-bail|--no-print-directory|--bun")


@dataclass(frozen=True)
class Step:
    words: Words
    folder: Path
    last: bool = True
    """Whether no other step depends on its success."""
    forward: Words | None = ()
    """What must precede arguments at the end of the gate's command for them to reach it; None if they cannot."""

    @property
    def program(self) -> str:
        return PurePath(self.words[0]).name

    @property
    def arguments(self) -> Words:
        return self.words[1:]

    def has_option(self, *names: str) -> bool:
        return any(word.partition("=")[0] in names for word in self.arguments)

    def runs_node_program(self, name: str) -> bool:
        """As `jest` does, and `node --flag node_modules/jest/bin/jest.js`."""
        scripts = [word for word in self.arguments if "node_modules/" in word] if self.program == "node" else []
        return name in (self.program, *(PurePath(script).stem for script in scripts))


def find_steps(command: str, folder: Path, root: Path) -> list[Step]:
    """What `command` runs when started in `folder`. Only files under `root` are read."""
    return _Resolver(root).command(command, folder, 0)


class _Resolver:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._scripts_left = MAX_SCRIPTS

    def command(self, command: str, folder: Path, depth: int) -> list[Step]:
        self._scripts_left -= 1
        if depth > MAX_DEPTH or self._scripts_left < 0:
            return [Step(UNKNOWN, folder)]
        parts = []
        for words in shell.split(command):
            step = Step(shell.unwrap(words), folder)
            if step.program == "cd":
                folder = _joined(folder, *step.arguments[:1])
            parts.append(self._inside(step, depth + 1) or [step])
        steps = _in_sequence(parts)
        return steps if shell.takes_more_arguments(command) else _forwarded(steps, None)

    def _inside(self, step: Step, depth: int) -> list[Step]:
        """The steps of the script that `step` runs, if it runs one that can be read."""
        if step.program in _PACKAGE_MANAGERS:
            return self._package_scripts(step, depth)
        if step.program in ("make", "gmake"):
            return _forwarded(self._make(step, depth), None)
        return _forwarded(self._shell_script(step, depth), None)

    def _shell_script(self, step: Step, depth: int) -> list[Step]:
        if step.program in ("sh", "bash"):
            operands = [word for word in step.arguments if not word.startswith("-")] or [""]
            inline = any(re.fullmatch(r"-[a-z]*c", word) for word in step.arguments)
            script = operands[0] if inline else self._text(step.folder / operands[0])
        elif "/" in step.words[0] and not _INSTALLED.search(step.words[0]):
            script = self._text(step.folder / step.words[0])
            script = script if re.match(r"#!.*\b(ba)?sh\b", script) else ""
        else:
            return []
        return self.command(script, step.folder, depth)

    def _make(self, step: Step, depth: int) -> list[Step]:
        folder, words = _without_options(step)
        if any(word.startswith("-") for word in words):
            return []
        makefile = Makefile(folder, self._text)
        targets = [word for word in words if "=" not in word] or [makefile.default_target]
        done: set[str] = set()
        lines = [line for target in targets for line in makefile.commands(target, done)]
        return _in_sequence([self.command(line, folder, depth) for line in lines])

    def _package_scripts(self, step: Step, depth: int) -> list[Step]:
        folder, words = _without_options(step)
        call = _script_call(step.program, words)
        if not call:
            return []
        name, arguments = call[0], call[1:]
        if _ALL_WORKSPACES.intersection(takewhile("--".__ne__, words)):
            # Each is last: a workspace that was not reached leaves no report.
            scripts = (self._script(workspace, name, arguments, depth) for workspace in self._workspaces(folder))
            return _forwarded(list(chain.from_iterable(scripts)), None)
        steps = self._script(folder, name, arguments, depth)
        if step.program == "npm":
            return _forwarded(steps, () if "--" in words else ("--",))
        steps = steps or [Step(call, folder)]  # as in `yarn jest`
        return _forwarded(steps, None if "--" in words else ())  # some pass that on, and some do not

    def _script(self, folder: Path, name: str, arguments: Words, depth: int) -> list[Step]:
        scripts = table(self._package(folder).get("scripts"))
        if name not in scripts:
            return []
        before = self.command(str(scripts.get(f"pre{name}", "")), folder, depth)
        main = self.command(f"{scripts[name]} {shlex.join(arguments)}", folder, depth)
        after = self.command(str(scripts.get(f"post{name}", "")), folder, depth)
        return _in_sequence([before, main, _forwarded(after, None)])

    def _workspaces(self, folder: Path) -> list[Path]:
        try:
            declared = yaml.safe_load(self._text(folder / "pnpm-workspace.yaml"))
            declared = declared or self._package(folder).get("workspaces")
            globs = declared if isinstance(declared, list) else table(declared).get("packages", [])
            found = {path.parent for glob in globs for path in folder.glob(f"{glob}/package.json")}
        except (yaml.YAMLError, ValueError, TypeError, NotImplementedError, RecursionError):
            return []
        return sorted(path for path in found if "node_modules" not in path.relative_to(folder).parts)

    def _package(self, folder: Path) -> dict[str, Any]:
        try:
            return table(json.loads(self._text(folder / "package.json")))
        except (ValueError, RecursionError):
            return {}

    def _text(self, path: Path) -> str:
        return read_source(path, self._root)


def _in_sequence(parts: list[list[Step]]) -> list[Step]:
    """Parts that run one after another, so that only steps of the final one can be last."""
    *earlier, final = [part for part in parts if part] or [[]]
    return [replace(step, last=False) for part in earlier for step in part] + final


def _forwarded(steps: list[Step], prefix: Words | None) -> list[Step]:
    """The steps of a script, as seen from a command that passes on the arguments that follow `prefix`."""
    return [
        replace(step, forward=None if prefix is None or step.forward is None else prefix + step.forward)
        for step in steps
    ]


def _script_call(manager: str, words: list[str]) -> Words:
    """The name of the script that a package manager is to run, and its arguments."""
    end = words.index("--") if "--" in words else len(words)
    call = [word for word in words[:end] if word not in _ALL_WORKSPACES] + words[end + 1 :]
    if manager == "bun" and call[:1] == ["test"]:  # Bun's own runner, whatever the scripts say
        return ()
    if any(word.partition("=")[0] in _SOME_WORKSPACES for word in words[:end]):
        return ()
    if call[:1] in (["run"], ["run-script"]):
        return tuple(call[1:])
    return ("test", *call[1:]) if call[:1] == ["t"] else tuple(call)


def _without_options(step: Step) -> tuple[Path, list[str]]:
    """The folder that a package manager or make works in, and its arguments that bear on what it runs."""
    folder = step.folder
    rest: list[str] = []
    words = iter(step.arguments)
    for word in words:
        option, _, value = word.partition("=")
        if word == "--":  # the rest is for the script
            return folder, [*rest, word, *words]
        if option in _FOLDER_OPTIONS:
            folder = _joined(folder, value or next(words, ""))
        elif not _HARMLESS_OPTIONS.fullmatch(word):
            rest.append(word)
    return folder, rest


def _joined(folder: Path, *names: str) -> Path:
    return Path(os.path.normpath(folder.joinpath(*names)))
