"""What a Python project declares: its name, its requirements and the versions that it has locked."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from os.path import normpath
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from codex_worker.toolchains.python.setuptools import declared_requirements
from codex_worker.toolchains.reading import parsed, strings, table, tables, text_of

_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")
_FOR_GATES = ("dev", "develop", "test", "tests", "testing", "lint", "typing")
_MAIN_REQUIREMENTS = ("requirements.txt", "requirements/base.txt")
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
    def stem(self) -> str:
        """Its name as files and modules spell it."""
        return self.name.replace("-", "_")

    @property
    def version(self) -> str:
        """Nothing where only a build can tell. Poetry's plugins replace a version of zeros."""
        with suppress(ValueError):
            version = Version(str(self.metadata.get("version"))[:100])
            return str(version) if any(version.release) else ""
        return ""

    @cached_property
    def entry_points(self) -> dict[str, dict[str, str]] | None:
        """By group and name. None where only a build can tell."""
        metadata = self.metadata
        if not metadata or {"scripts", "gui-scripts", "entry-points"}.intersection(strings(metadata.get("dynamic"))):
            return None
        groups = table(metadata, "plugins") | table(metadata, "entry-points")
        groups |= {"console_scripts": metadata.get("scripts"), "gui_scripts": metadata.get("gui-scripts")}
        if not all(isinstance(target, str) for entries in groups.values() for target in table(entries).values()):
            return None
        return {group: entries for group, entries in groups.items() if table(entries)}

    @property
    def stands_alone(self) -> bool:
        """Whether it is a package or an application, whose environment is not also that of the projects below it."""
        return bool(self.name) or any((self.folder / name).exists() for name in _MAIN_REQUIREMENTS)

    @property
    def covers_below(self) -> bool:
        """Whether it is more than a home for linters' settings, so that its tests take in the projects below it."""
        tools = table(self.pyproject, "tool")
        pytest = "pytest" in tools or any((self.folder / name).exists() for name in ("pytest.ini", "conftest.py"))
        return bool(self.name or self.requirements or pytest or table(tools, "uv", "workspace"))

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
        found = list(valid_requirements(self._declared()))
        extras, seen = table(self.pyproject, "project", "optional-dependencies"), set(_FOR_GATES)
        for wanted in found:  # which grows, as `shop[db]` brings in more of its own extras
            if canonicalize_name(wanted.name) == self.name:
                found += valid_requirements(line for name in wanted.extras - seen for line in strings(extras.get(name)))
                seen |= wanted.extras
        return found

    @property
    def sourced(self) -> set[str]:
        """The requirements that have a source of their own."""
        return set(map(canonicalize_name, table(self.pyproject, "tool", "uv", "sources")))

    @property
    def indexes(self) -> list[object]:
        """Its settings that name an index of its own."""
        tools = table(self.pyproject, "tool")
        settings = [*parsed(self.folder / "uv.toml").items()]
        settings += (item for tool in ("uv", "poetry", "pdm") for item in table(tools, tool).items())
        found: list[object] = [item for item in settings if item[0] in ("source", "find-links") or "index" in item[0]]
        return found + [line for line in self._requirement_lines if re.match(r"-i|-f|--\S*index|--find-links", line)]

    @cached_property
    def locked_packages(self) -> list[dict[str, Any]]:
        return [package for lock in _LOCKS for package in tables(parsed(self.folder / lock).get("package"))]

    @cached_property
    def locked(self) -> dict[str, str]:
        """The packages that its lock file takes from an index at one version, whatever the platform."""
        versions: dict[str, set[str]] = {}
        for package in self.locked_packages:
            if "version" in package and set(table(package, "source")) <= {"registry"}:
                versions.setdefault(canonicalize_name(str(package.get("name"))), set()).add(str(package["version"]))
        pipenv = parsed(self.folder / "Pipfile.lock", json.loads)
        for name, package in (table(pipenv, "default") | table(pipenv, "develop")).items():
            versions.setdefault(canonicalize_name(name), {str(table(package).get("version")).removeprefix("==")})
        pins = valid_requirements(f"{name}=={version}" for name, (version, *others) in versions.items() if not others)
        return {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}

    def has_member(self, other: "Project") -> bool:
        """Whether a project below this one is in its uv workspace."""
        workspace = table(self.pyproject, "tool", "uv", "workspace")
        place = str(other.folder.relative_to(self.folder))
        members, excluded = (
            any(fnmatch(place, normpath(glob)) for glob in strings(workspace.get(key)))
            for key in ("members", "exclude")
        )
        return members and not excluded

    def _declared(self) -> Iterator[str]:
        project, poetry = table(self.pyproject, "project"), table(self.pyproject, "tool", "poetry")
        uv, groups = table(self.pyproject, "tool", "uv"), table(self.pyproject, "dependency-groups")
        yield from strings(project.get("dependencies")) + strings(uv.get("dev-dependencies"))
        yield from _from_poetry(table(poetry, "dependencies") | table(poetry, "dev-dependencies"))
        pipfile, pdm = parsed(self.folder / "Pipfile"), table(self.pyproject, "tool", "pdm", "dev-dependencies")
        yield from _from_poetry(table(pipfile, "packages") | table(pipfile, "dev-packages"))
        for name in (names := [*_FOR_GATES, *strings(uv.get("default-groups"))]):  # which grows, by `include-group`
            yield from strings(table(project, "optional-dependencies").get(name)) + strings(groups.get(name))
            yield from strings(pdm.get(name))
            yield from _from_poetry(table(poetry, "group", name, "dependencies"))
            names += {str(item.get("include-group")) for item in tables(groups.get(name))}.difference(names)
        yield from self._requirement_lines
        yield from declared_requirements(self.folder, _FOR_GATES)

    @cached_property
    def _requirement_lines(self) -> list[str]:
        found = sorted([*self.folder.glob("*requirements*.txt"), *self.folder.glob("requirements/*.txt")])
        files = [path for path in found if _REQUIREMENTS_FILE.fullmatch(str(path.relative_to(self.folder)))]
        lines = []
        for path in files:  # which grows, by `-r`
            for line in text_of(path).split("\n"):
                lines.append(line := re.split(r"\s(?:#|--|\\$)", line.strip())[0])
                included = re.fullmatch(r"(?:-r|--requirement)[ =]*(\S+)\s*", line)
                if included and (other := Path(normpath(path.parent / included[1]))) in found and other not in files:
                    files.append(other)
        return lines


def valid_requirements(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        with suppress(InvalidRequirement, RecursionError):
            if not (wanted := Requirement(line.strip())).url:
                yield wanted


def _from_poetry(dependencies: dict[str, Any]) -> Iterator[str]:
    for name, wanted in dependencies.items():
        if isinstance(wanted, dict) and set(wanted) <= {"version", "extras"}:
            name += f"[{','.join(strings(wanted.get('extras')))}]"
            wanted = wanted.get("version")
        if name == "python" or not isinstance(wanted, str):
            continue
        if caret := re.fullmatch(r"\^((?:0\.)*\d+)[\d.]*", wanted):
            yield f"{name}>={wanted[1:]},=={caret[1]}.*"
        elif tilde := re.fullmatch(r"~(\d+(?:\.\d+)?)[\d.]*", wanted):
            yield f"{name}>={wanted[1:]},=={tilde[1]}.*"
        else:
            yield name + ("==" if wanted[:1].isdigit() else "") + wanted.removeprefix("*")
