"""What a Python project declares: its name, its requirements and the versions that it has locked."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from codex_worker.gates.ecosystems.base import parsed, strings, table, text_of

LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")

_FOR_GATES = ("dev", "develop", "test", "tests", "testing", "lint", "typing")
_REQUIREMENTS_FILE = re.compile(rf"(?:requirements|base|{'|'.join(_FOR_GATES)}|[-_./])+\.txt")


@dataclass(frozen=True)
class Project:
    folder: Path

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return parsed(self.folder / "pyproject.toml")

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return table(self.pyproject, "tool", "poetry") | table(self.pyproject, "project")

    @cached_property
    def name(self) -> str:
        """Its normalised name, or nothing if it is no package."""
        legacy = text_of(self.folder / "setup.cfg") + text_of(self.folder / "setup.py")
        found = re.search(r"""(?m)(?:^name *= *|\bname *= *["'])([\w.-]+)""", legacy)
        name = str(self.metadata.get("name") or (found[1] if found else ""))
        return canonicalize_name(name) if re.fullmatch(r"[\w.-]{1,200}", name) else ""

    @property
    def sources(self) -> Path:
        source = self.folder / "src"
        return source if source.is_dir() and not (source / "__init__.py").exists() else self.folder

    @property
    def version_files(self) -> list[str]:
        """The modules that its build writes the version into."""
        tools = table(self.pyproject, "tool")
        settings = table(tools, "setuptools_scm") | table(tools, "hatch", "build", "hooks", "vcs")
        named = strings([settings.get(key) for key in ("write_to", "version_file", "version-file")])
        return [name for name in named if re.fullmatch(r"[\w/-]+\.py", name) and not name.startswith("/")]

    @cached_property
    def requirements(self) -> list[Requirement]:
        """What it and its gates need, less what it takes from an address."""
        return list(_valid(self._declared()))

    @property
    def sourced(self) -> set[str]:
        """The requirements that have a source of their own."""
        return set(map(canonicalize_name, table(self.pyproject, "tool", "uv", "sources")))

    @property
    def has_own_index(self) -> bool:
        tools = table(self.pyproject, "tool")
        keys = [key for tool in ("uv", "poetry", "pdm") for key in table(tools, tool)]
        in_files = any(re.match(r"\s*(?:-i|-f|--\S*index|--find-links)", line) for line in self._requirement_lines())
        return in_files or any(key == "source" or "index" in key or key == "find-links" for key in keys)

    @cached_property
    def locked(self) -> dict[str, str]:
        """The packages that its lock file takes from an index at one version, whatever the platform."""
        versions: dict[str, set[str]] = {}
        for lock in LOCKS:
            packages = parsed(self.folder / lock).get("package")
            for package in map(table, packages if isinstance(packages, list) else ()):
                if "version" in package and set(table(package, "source")) <= {"registry"}:
                    versions.setdefault(canonicalize_name(str(package.get("name"))), set()).add(str(package["version"]))
        pins = _valid(f"{name}=={version}" for name, (version, *others) in versions.items() if not others)
        return {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}

    def workspace(self, projects: Iterable["Project"]) -> list["Project"]:
        """This project, and the members of its uv workspace among `projects`."""
        patterns = strings(table(self.pyproject, "tool", "uv", "workspace").get("members"))
        below = (project for project in projects if self.folder in project.folder.parents)
        return [
            self,
            *(other for other in below if any(other.folder.match(glob) for glob in patterns if glob.strip("./"))),
        ]

    def _declared(self) -> Iterator[str]:
        project, poetry = table(self.pyproject, "project"), table(self.pyproject, "tool", "poetry")
        yield from strings(project.get("dependencies"))
        yield from strings(table(self.pyproject, "tool", "uv").get("dev-dependencies"))
        yield from _from_poetry(table(poetry, "dependencies") | table(poetry, "dev-dependencies"))
        for group in _FOR_GATES:
            yield from strings(table(project, "optional-dependencies").get(group))
            yield from strings(table(self.pyproject, "dependency-groups").get(group))
            yield from _from_poetry(table(poetry, "group", group, "dependencies"))
        yield from (re.split(r"\s(?:#|--|\\$)", line)[0] for line in self._requirement_lines())

    def _requirement_lines(self) -> Iterator[str]:
        for path in sorted([*self.folder.glob("*requirements*.txt"), *self.folder.glob("requirements/*.txt")]):
            if _REQUIREMENTS_FILE.fullmatch(str(path.relative_to(self.folder))):
                yield from text_of(path).split("\n")


def _valid(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        with suppress(InvalidRequirement, RecursionError):
            if not (wanted := Requirement(line.strip())).url:
                yield wanted


def _from_poetry(dependencies: dict[str, Any]) -> Iterator[str]:
    for name, wanted in dependencies.items():
        if isinstance(wanted, dict) and set(wanted) <= {"version", "extras"}:
            wanted = wanted.get("version")
        if name == "python" or not isinstance(wanted, str):
            continue
        if caret := re.fullmatch(r"\^((?:0\.)*\d+)[\d.]*", wanted):
            yield f"{name}>={wanted[1:]},=={caret[1]}.*"
        elif tilde := re.fullmatch(r"~(\d+(?:\.\d+)?)[\d.]*", wanted):
            yield f"{name}>={wanted[1:]},=={tilde[1]}.*"
        else:
            yield name + ("==" if wanted[:1].isdigit() else "") + wanted.removeprefix("*")
