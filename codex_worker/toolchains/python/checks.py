"""Which linters, type checkers and test runners a Python project has set up."""

import shlex
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from codex_worker.toolchains.base import Kind, kind_by_prefix
from codex_worker.toolchains.python.projects import Project
from codex_worker.toolchains.reading import table, text_of

TEST_FILES = ("test_*.py", "*_test.py", "tests.py")
TOOLS = ("pytest", "ruff", "flake8", "pylint", "black", "isort", "mypy", "pyright", "ty", "coverage")

_SAMPLED_TEST_FILES = 50
_SETTINGS_FILES = ("setup.cfg", "tox.ini", "mypy.ini", ".mypy.ini", ".flake8")
_CI_CHECKS: dict[str, Kind] = {
    **dict.fromkeys(("ruff format", "black", "isort"), "format"),
    **dict.fromkeys(("ruff check", "flake8", "pylint"), "lint"),
    **dict.fromkeys(("mypy", "ty check"), "types"),
    **dict.fromkeys(("pytest", "unittest", "manage.py test"), "test"),
}
_RUNNERS = ("uv", "uvx", "poetry", "pdm", "pipenv", "python", "python3", "coverage")
_PYTEST_PLUGINS = {"--cov": "pytest-cov", "-n": "pytest-xdist", "--timeout": "pytest-timeout"}


@dataclass(frozen=True)
class Checks:
    project: Project
    python: str
    """How a gate starts the project's Python."""
    packages: Collection[str]
    """Those that it has or will be given."""

    def detect(self, tests: list[Path]) -> dict[Kind, str]:
        found: dict[Kind, str | None] = {"lint": self._lint(), "types": self._types(), "test": self._test(tests)}
        return {kind: command for kind, command in found.items() if command}

    def recognise(self, words: list[str]) -> tuple[Kind, str] | None:
        """A gate runs the tool in the worktree's environment, however CI starts it."""
        command = _tool_command(words)
        if not command or not self._has_plugins_for(command):
            return None
        kind, program = kind_by_prefix(_CI_CHECKS, command), self._program(command[0])
        if kind == "format" and not {"--check", "--check-only"}.intersection(command):
            return None
        return (kind, f"{program} {shlex.join(command[1:])}".strip()) if kind and program else None

    def _has_plugins_for(self, command: list[str]) -> bool:
        """CI may install one that the project does not declare."""
        options = {word.partition("=")[0] for word in command} if command[0] == "pytest" else set()
        return all(plugin in self.packages for option, plugin in _PYTEST_PLUGINS.items() if option in options)

    def _program(self, name: str) -> str | None:
        if name == "manage.py":
            return f"{self._collect_static()}{self.python} manage.py"
        if name in self.packages or name == "unittest":
            return f"{self.python} -m {name}"
        return name if shutil.which(name) else None

    @cached_property
    def _settings(self) -> str:
        return "".join(text_of(self.project.folder / name) for name in _SETTINGS_FILES)

    def _lint(self) -> str | None:
        configured = "ruff" in table(self.project.pyproject, "tool") or any(self.project.folder.glob("*ruff.toml"))
        if configured and (ruff := self._program("ruff")):
            return f"{ruff} check --no-fix ."
        if "[flake8]" in self._settings and (flake8 := self._program("flake8")):
            return f"{flake8} --extend-exclude=.venv,venv,env"
        return None

    def _types(self) -> str | None:
        tools, mypy = table(self.project.pyproject, "tool"), self._program("mypy")
        if not mypy or not ("mypy" in tools or "[mypy]" in self._settings):
            return None
        keys = ("files", "packages", "modules")
        if any(key in table(tools, "mypy") or f"\n{key} =" in self._settings for key in keys):
            return mypy
        places = (place for place in ("src", self.project.stem) if place and (self.project.folder / place).is_dir())
        return f"{mypy} {next(places, '.')}"

    def _collect_static(self) -> str:
        """With hashed names for its static files, Django renders no page until they have been collected."""
        folder = self.project.folder
        settings = "".join(map(text_of, [*folder.glob("*/settings.py"), *folder.glob("*/settings/*.py")]))
        return f"{self.python} manage.py collectstatic --no-input && " if "ManifestStaticFiles" in settings else ""

    def _test(self, tests: list[Path]) -> str | None:
        if not tests:
            return None
        if (self.project.folder / "manage.py").exists() and "pytest-django" not in self.packages:
            return f"{self._program('manage.py')} test"
        plain = "pytest" not in self.packages and _all_unittest(tests)
        if plain and (start := _unittest_start(self.project.folder, tests)):
            return f"{self.python} -m unittest discover -s {shlex.quote(start)}"
        # Elsewhere unittest would run some or none of them, and pass.
        pytest = None if plain else self._program("pytest")
        return f"{pytest or f'{self.python} -m pytest'} -q"


def _tool_command(words: list[str]) -> list[str] | None:
    """The check that a command runs, less the `uv run` or `python -m` before it."""
    if {"install", "add", "sync"}.intersection(words):
        return None
    for start in range(len(words)) if Path(words[0]).name in _RUNNERS else [0]:
        command = [Path(words[start]).name, *words[start + 1 :]]
        is_options_value = start > 0 and words[start - 1] in ("--with", "--group", "--extra", "--from")
        if kind_by_prefix(_CI_CHECKS, command) and not is_options_value:
            return command
    return None


def _all_unittest(tests: list[Path]) -> bool:
    return all(test.name.startswith("test") and "TestCase" in text_of(test) for test in tests[:_SAMPLED_TEST_FILES])


def _unittest_start(folder: Path, tests: list[Path]) -> str | None:
    """The one folder from which discovery, which enters only packages, reaches every test."""
    starts = {
        next(parent for parent in test.parents if parent == folder or not (parent / "__init__.py").exists())
        for test in tests
    }
    return str(starts.pop().relative_to(folder)) if len(starts) == 1 else None
