"""What a commit's Python projects require and the user's environment lacks, and installing that into an overlay."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from codex_worker.toolchains.python.interpreters import Interpreter
from codex_worker.toolchains.python.projects import Project, valid_requirements
from codex_worker.toolchains.python.venvs import Overlay
from codex_worker.toolchains.site import Site

# What `pip3 --python` runs. Through pyenv's `pip3`, an install goes on to rewrite the shims, and fails.
_USERS_PIP = """"$(pip3 --version | sed 's/^pip [^ ]* from //; s/ (python [0-9.]*)$//')/__pip-runner__.py\""""


def lacking(projects: list[Project], base: Interpreter, local: set[str]) -> set[str]:
    """What `base` does not satisfy. `local` names are left out: under them, an index may have a stranger's package."""
    declared = [wanted for project in projects for wanted in project.requirements if _applies(wanted, base)]
    extras = [more for wanted in declared for more in _for_extras(wanted, base)]
    pinned = _installed_pins(projects, base)
    return {
        str(wanted)
        for wanted in (*declared, *extras, *pinned)
        if (name := canonicalize_name(wanted.name)) not in local and not _allows(wanted, base.version_of(name))
    }


async def install(site: Site, overlay: Overlay, requirements: set[str]) -> bool:
    """Install wheels, as building anything else would run its code while the network is open."""
    if any(project.indexes for project in overlay.projects):
        return False
    constraints = site.worktree.folder / "constraints.txt"
    constraints.write_text("".join(f"{name}=={version}\n" for name, version in _pins(overlay.projects).items()))
    python = shlex.quote(str(overlay.venv / "bin" / "python"))
    has_pip = "pip" in overlay.base.installed
    if has_pip or not shutil.which("uv"):
        installer = f"{python} -I {'-m pip' if has_pip else _USERS_PIP} install --retries=1 --no-compile"
    else:
        installer = f"uv pip install --python {python}"
    command = f"{installer} --only-binary=:all: {shlex.join(['-c', str(constraints), *sorted(requirements)])}"
    env = {"UV_HTTP_RETRIES": "1", "XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")}
    return await site.execute(command, overlay.folder, network=True, env=env)


def _installed_pins(projects: list[Project], base: Interpreter) -> list[Requirement]:
    return [Requirement(f"{name}=={version}") for name, version in _pins(projects).items() if name in base.installed]


def _pins(projects: list[Project]) -> dict[str, str]:
    """The locked versions, less those that a requirement has since moved away from."""
    pins = {name: version for project in reversed(projects) for name, version in project.locked.items()}
    for wanted in (wanted for project in projects for wanted in project.requirements):
        if (name := canonicalize_name(wanted.name)) in pins and not _allows(wanted, pins[name]):
            del pins[name]
    return pins


def _for_extras(wanted: Requirement, base: Interpreter) -> Iterator[Requirement]:
    """What the extras of an installed package add, as in `httpx[http2]`."""
    if wanted.extras and (info := base.installed.get(canonicalize_name(wanted.name))):
        for more in valid_requirements(Distribution.at(info).requires or ()):
            if more.marker and any(_applies(more, base, extra) for extra in wanted.extras):
                more.marker = None
                yield more


def _applies(wanted: Requirement, base: Interpreter, extra: str = "") -> bool:
    python = {"python_full_version": base.version, "python_version": ".".join(base.version.split(".")[:2])}
    with suppress(ValueError, KeyError):
        return not wanted.marker or wanted.marker.evaluate(python | {"extra": extra})
    return True


def _allows(wanted: Requirement, version: str | None) -> bool:
    with suppress(ValueError):
        return version is not None and (not wanted.specifier or wanted.specifier.contains(version, prereleases=True))
    return False
