"""Which linters, type checkers and test runners a Python project has set up."""

import shlex
import shutil
from collections.abc import Collection
from pathlib import Path

from codex_worker.gates.ecosystems.base import Check, table, text_of
from codex_worker.gates.ecosystems.python_projects import Project

TEST_FILES = ("test_*.py", "*_test.py", "tests.py")
_SAMPLED_TEST_FILES = 50


def python_checks(project: Project, tests: list[Path], python: str, packages: Collection[str]) -> dict[Check, str]:
    """`packages` are those that `python` has or will be given."""
    folder, tools = project.folder, table(project.pyproject, "tool")
    settings = "".join(text_of(folder / name) for name in ("setup.cfg", "tox.ini", "mypy.ini", ".mypy.ini", ".flake8"))

    def program(name: str) -> str | None:
        return f"{python} -m {name}" if name in packages else name if shutil.which(name) else None

    checks: dict[Check, str] = {}
    if ("ruff" in tools or any(folder.glob("*ruff.toml"))) and (ruff := program("ruff")):
        checks["lint"] = f"{ruff} check --no-fix ."
    elif "[flake8]" in settings and (flake8 := program("flake8")):
        checks["lint"] = f"{flake8} --extend-exclude=.venv,venv,env"
    if ("mypy" in tools or "[mypy]" in settings) and (mypy := program("mypy")):
        named = any(key in table(tools, "mypy") or f"\n{key} =" in settings for key in ("files", "packages", "modules"))
        places = (place for place in ("src", project.stem) if place and (folder / place).is_dir())
        checks["types"] = mypy if named else f"{mypy} {next(places, '.')}"
    if not tests:
        return checks
    if (folder / "manage.py").exists() and "pytest-django" not in packages:
        checks["test"] = f"{python} manage.py test"
    elif pytest := program("pytest") if "pytest" in packages or not _all_unittest(tests) else None:
        checks["test"] = f"{pytest} -q"
    elif start := _all_unittest(tests) and _unittest_start(folder, tests):
        checks["test"] = f"{python} -m unittest discover -s {shlex.quote(start)}"
    else:  # unittest would run some or none of them, and pass
        checks["test"] = f"{python} -m pytest -q"
    return checks


def _all_unittest(tests: list[Path]) -> bool:
    return all(test.name.startswith("test") and "TestCase" in text_of(test) for test in tests[:_SAMPLED_TEST_FILES])


def _unittest_start(folder: Path, tests: list[Path]) -> str | None:
    """The one folder from which discovery, which enters only packages, reaches every test."""
    starts = {
        next(parent for parent in test.parents if parent == folder or not (parent / "__init__.py").exists())
        for test in tests
    }
    return str(starts.pop().relative_to(folder)) if len(starts) == 1 else None
