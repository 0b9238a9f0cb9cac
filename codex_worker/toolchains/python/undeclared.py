"""Hides the packages that the user has installed and the commit has not locked, as a fresh clone would lack them."""

from collections.abc import Iterable
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import canonicalize_name

from codex_worker.repo.files import remove
from codex_worker.toolchains.python.checks import TOOLS
from codex_worker.toolchains.python.interpreters import Interpreter
from codex_worker.toolchains.python.projects import Project, valid_requirements
from codex_worker.toolchains.reading import text_of


def visible_sites(base: Interpreter, projects: list[Project], scratch: Path) -> list[Path]:
    """The folders of `base`'s packages, or stand-ins under `scratch` that link to all but the undeclared ones."""
    if not (base.is_venv and any(project.locked_packages for project in projects)):
        return base.sites
    wanted = _wanted(base, projects)
    if not (undeclared := base.installed.keys() - wanted):
        return base.sites
    hidden = _entries(base, undeclared) - _entries(base, base.installed.keys() & wanted)
    remove(scratch)
    stand_ins = [scratch / str(number) / "site-packages" for number in range(len(base.sites))]
    for site, stand_in in zip(base.sites, stand_ins, strict=True):
        stand_in.mkdir(parents=True)
        for entry in set(site.iterdir()) - hidden:
            (stand_in / entry.name).symlink_to(entry)
    return stand_ins


def _wanted(base: Interpreter, projects: list[Project]) -> set[str]:
    locked, declared = set[str](), set[str]()
    for project in projects:
        locked.update(canonicalize_name(str(each.get("name"))) for each in project.locked_packages)
        declared.update(canonicalize_name(each.name) for each in project.requirements)
    # A gate may well run a tool that only the user has installed.
    tools = {name for name in base.installed if name in (*TOOLS, "pip", "tox", "nox") or name.startswith("pytest")}
    return locked | _with_requirements((declared | tools) - locked, base) | {project.name for project in projects}


def _with_requirements(names: Iterable[str], base: Interpreter) -> set[str]:
    pending, found = list(names), set[str]()
    while pending:
        name = pending.pop()
        if name not in found and name in base.installed:
            found.add(name)
            required = valid_requirements(Distribution.at(base.installed[name]).requires or ())
            pending += (canonicalize_name(each.name) for each in required if "extra" not in str(each.marker))
    return found


def _entries(base: Interpreter, names: Iterable[str]) -> set[Path]:
    """The files and folders at the top of their site that these packages installed."""
    entries = set()
    for info in (base.installed[name] for name in names):
        tops = {line.partition(",")[0].partition("/")[0] for line in text_of(info / "RECORD").split("\n")}
        entries |= {info, *(info.parent / top for top in tops)}
    return entries
