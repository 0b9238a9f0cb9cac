"""Python's manifests and lock files, and bringing a lock file up to date without building a new package."""

import os
import re
import shlex
from pathlib import Path

from packaging.utils import canonicalize_name

from codex_worker.toolchains.base import LockFile
from codex_worker.toolchains.formats import Declarations, Format, Toml
from codex_worker.toolchains.python.interpreters import Interpreter
from codex_worker.toolchains.python.projects import Project
from codex_worker.toolchains.reading import strings, table, text_of
from codex_worker.toolchains.site import Site


def _name_of(requirement: str) -> str:
    name = re.match(r"\s*([A-Za-z0-9][\w.-]*)", requirement)
    return canonicalize_name(name[1]) if name and name[1] != "python" else ""


_PYPROJECT = Toml(
    lists=(
        *("project.dependencies", "project.optional-dependencies.*", "dependency-groups.*", "tool.uv.dev-dependencies"),
        *("tool.poetry.dependencies", "tool.poetry.dev-dependencies", "tool.poetry.group.*.dependencies"),
        "tool.pdm.dev-dependencies.*",
    ),
    locked=("project.name", "project.version", "project.requires-python", "tool.uv", "tool.poetry.source"),
    name_of=_name_of,
)
_REQUIREMENTS = Declarations(re.compile(r"(?m)^(?P<name>[A-Za-z0-9][\w.-]*)(?![\w.+:/-])(?:.*\\\r?\n)*.*(?:\n|\Z)"))

FORMATS: dict[str, Format] = {
    "pyproject.toml": _PYPROJECT,
    "Pipfile": Toml(lists=("packages", "dev-packages"), locked=("source", "requires"), name_of=_name_of),
    "*requirements*.txt": _REQUIREMENTS,
    "requirements/*.txt": _REQUIREMENTS,
}
LOCK_FILES = {
    "uv.lock": LockFile(update="uv lock --no-build", install="uv sync"),
    # Poetry 1 upgrades everything unless it is told not to, and Poetry 2 has dropped that option.
    "poetry.lock": LockFile(
        update="poetry --no-plugins lock $(poetry --no-plugins lock --help | grep -o -m1 -e --no-update)",
        install="poetry install",
    ),
    "pdm.lock": LockFile(update="pdm lock --update-reuse --skip :all", install="pdm sync"),
    "Pipfile.lock": LockFile(update="pipenv lock", install="pipenv sync --dev"),
}


def cache_variables(site: Site) -> dict[str, str]:
    return {f"{tool.upper()}_CACHE_DIR": str(site.caches / tool) for tool in ("pip", "uv", "poetry", "pdm")}


def first_lock_file(project: Project) -> str | None:
    """Only a project that says which tool it is for gets one."""
    tools = table(project.pyproject, "tool")
    backend = str(table(project.pyproject, "build-system").get("build-backend"))
    if "uv" in tools or backend == "uv_build":
        return "uv.lock"
    return "poetry.lock" if "poetry" in tools or backend.startswith("poetry") else None


def build_logic(project: Project) -> list[object]:
    """What a tool runs to learn a package's requirements, where they are not written down."""
    metadata = table(project.pyproject, "project")
    if project.metadata and not {"dependencies", "optional-dependencies"} & set(strings(metadata.get("dynamic"))):
        return []
    found = (text_of(project.folder / "setup.py"), table(project.pyproject, "build-system"))
    return [part for part in found if part]


def invocation(site: Site, name: str, users_own: Project, base: Interpreter | None) -> tuple[str, dict[str, str]]:
    """The command that updates this lock file, and its variables."""
    command = LOCK_FILES[name].update
    env = cache_variables(site) | {"UV_HTTP_RETRIES": "1", "POETRY_KEYRING_ENABLED": "false"}
    env["XDG_CONFIG_HOME"] = os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")
    if name == "uv.lock":
        # The packages that the user has already locked without a wheel may be built, or they would be dropped.
        unbuilt = [each for each in users_own.locked_packages if "sdist" in each and not each.get("wheels")]
        command += "".join(f" --no-binary-package {shlex.quote(str(each.get('name')))}" for each in unbuilt)
    if base:  # it may be the only Python here that the project accepts
        command = f'PATH="$PATH":{shlex.quote(str(base.executable.resolve().parent))}; {command}'
    return command, env
