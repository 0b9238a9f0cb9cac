"""Which linters, type checkers and test runners a Python project has set up."""

import re
import shlex
import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from codex_worker.toolchains.base import Kind, kind_by_prefix
from codex_worker.toolchains.python.projects import Project
from codex_worker.toolchains.reading import strings, table, text_of
from codex_worker.toolchains.site import in_folder

TEST_FILES = ("test_*.py", "*_test.py", "tests.py", "test.py")
TOOLS = ("pytest", "ruff", "flake8", "pylint", "black", "isort", "mypy", "pyright", "ty", "coverage")

_SAMPLED_TEST_FILES = 50
_SETTINGS_FILES = ("setup.cfg", "tox.ini", "mypy.ini", ".mypy.ini", ".flake8")
_CI_CHECKS: dict[str, Kind] = {
    **dict.fromkeys(("ruff format", "black", "isort"), "format"),
    **dict.fromkeys(("ruff check", "flake8", "pylint"), "lint"),
    **dict.fromkeys(("mypy", "ty check"), "types"),
    **dict.fromkeys(("pytest", "unittest", "manage.py test"), "test"),
}
_VENVS = ".venv,venv,env"
_DEFINES_TESTS = re.compile(r"TestCase|def test_")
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
        tests = [test for test in tests if test.name != "test.py" or _DEFINES_TESTS.search(text_of(test))]
        found: dict[Kind, str | None] = {"lint": self._lint(), "types": self._types(), "test": self._test(tests)}
        return {kind: command for kind, command in found.items() if command}

    def recognise(self, words: list[str]) -> tuple[Kind, str] | None:
        """A gate runs the tool in the worktree's environment, however CI starts it."""
        command = _tool_command(words)
        if not command or "--collect-only" in command or not self._has_plugins_for(command):
            return None
        kind, program = kind_by_prefix(_CI_CHECKS, command), self._program(command[0])
        if kind == "format" and not {"--check", "--check-only"}.intersection(command):
            return None
        arguments = _without_venvs(command[1:]) if command[0] == "flake8" else command[1:]
        return (kind, f"{program} {shlex.join(arguments)}".strip()) if kind and program else None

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
            return f"{flake8} {shlex.join(_without_venvs([]))}"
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
        if not (tests or self._pytest_is_told_where):
            return None
        if "pytest-django" not in self.packages and (django := self._django_test(tests)):
            return django
        plain = "pytest" not in self.packages and _all_unittest(tests)
        if plain and (start := _unittest_start(self.project.folder, tests)):
            return f"{self.python} -m unittest discover -s {shlex.quote(start)}"
        # Elsewhere unittest would run some or none of them, and pass.
        pytest = None if plain else self._program("pytest")
        return f"{pytest or f'{self.python} -m pytest'} -q {self._names_for_pytest(tests)}".strip()

    def _django_test(self, tests: list[Path]) -> str | None:
        """`django-admin startproject` puts `manage.py` one folder below the requirements."""
        folder = self.project.folder
        if (folder / "manage.py").exists():
            return f"{self._program('manage.py')} test"
        below = [path.parent for path in folder.glob("*/manage.py")] if "django" in self.packages else []
        if len(below) != 1 or "/" in self.python or not all(below[0] in test.parents for test in tests):
            return None
        return in_folder(Path(below[0].name), str(replace(self, project=Project(below[0]))._django_test(tests)))

    @cached_property
    def _pytest_is_told_where(self) -> bool:
        pytest = table(self.project.pyproject, "tool", "pytest")
        settings = pytest | table(pytest, "ini_options")
        paths = strings(settings.get("testpaths"))
        in_files = self._settings + text_of(self.project.folder / "pytest.ini")
        if "python_files" in settings or "\npython_files" in in_files:
            return True
        return any(path.endswith(".py") for path in paths) or bool(re.search(r"\ntestpaths\b.*\.py", in_files))

    def _names_for_pytest(self, tests: list[Path]) -> str:
        """By itself it finds no `tests.py` or `test.py`. Beside files that it does find, the latter is a script."""
        names = {test.name for test in tests}
        more = names & ({"tests.py"} if any("_" in name for name in names) else {"tests.py", "test.py"})
        if self._pytest_is_told_where or not more:
            return ""
        return shlex.join(["-o", f"python_files=test_*.py *_test.py {' '.join(sorted(more))}"])


def _without_venvs(arguments: list[str]) -> list[str]:
    """flake8 goes by no .gitignore, and in CI there was no venv among the files."""
    own = [word for word in arguments if word.startswith("--extend-exclude=")]
    others = [word for word in arguments if word not in own]
    return [f"{own[-1]},{_VENVS}" if own else f"--extend-exclude={_VENVS}", *others]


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
    sample = tests[:_SAMPLED_TEST_FILES]
    return bool(sample) and all(test.name.startswith("test") and "TestCase" in text_of(test) for test in sample)


def _unittest_start(folder: Path, tests: list[Path]) -> str | None:
    """The one folder from which discovery, which enters only packages, reaches every test."""
    starts = {
        next(parent for parent in test.parents if parent == folder or not (parent / "__init__.py").exists())
        for test in tests
    }
    return str(starts.pop().relative_to(folder)) if len(starts) == 1 else None
