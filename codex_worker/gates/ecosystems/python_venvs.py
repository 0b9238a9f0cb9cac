"""The user's Python environments, and the overlay venv through which a worktree borrows one.

An overlay has packages of its own first, then those of the environment under it, which it never writes to.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from codex_worker.errors import SetupError
from codex_worker.gates.ecosystems.base import ask, parsed, table, text_of
from codex_worker.gates.ecosystems.python_projects import Project
from codex_worker.values import Value

_PROBE = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, sysconfig
sites = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
print(json.dumps(dict(executable=sys.executable, prefix=sys.prefix, is_venv=sys.prefix != sys.base_prefix, sites=sites,
                      scripts=sysconfig.get_path("scripts"), version=sys.version.split()[0])))
"""
_PYTHON_SCRIPT = re.compile(rb"#!.*(?:python|pypy).*|#!/bin/sh\n'''exec'.*")


class Interpreter(Value):
    executable: Path
    prefix: Path
    is_venv: bool
    sites: list[Path]
    scripts: Path
    version: str

    @classmethod
    def probe(cls, program: str | Path, cwd: Path) -> Self | None:
        answer = ask(program, "-B", "-E", "-c", _PROBE, cwd=cwd)
        return cls.model_validate(json.loads(answer.rpartition("\n")[2])) if answer.endswith("}") else None

    @cached_property
    def installed(self) -> dict[str, str]:
        return {name: version for name, version, _ in reversed(list(distributions(self.sites)))}


def distributions(sites: Iterable[Path]) -> Iterator[tuple[str, str, Path]]:
    """The name, version and metadata folder of each installed package."""
    for info in (info for site in sites for info in site.glob("*-info")):
        name, version, *_ = *info.stem.split("-"), ""
        yield canonicalize_name(name), version, info


def site_of(venv: Path) -> list[Path]:
    return [site for site in venv.glob("lib/*/site-packages") if site.resolve() == site]


def make_overlay(base: Interpreter, venv: Path, redirect: Path) -> None:
    ask(base.executable, "-B", "-I", "-m", "venv", "--without-pip", venv, cwd=venv.parent)
    if not site_of(venv):
        raise SetupError(f"{base.executable} cannot make a venv. Check that `-m venv --without-pip` works with it.")
    (venv / ".gitignore").write_text("*\n")
    steps = [f"site.addsitedir({str(site)!a})" for site in base.sites]
    steps += [f"sys.path.append({str(redirect)!a})", "import _codex_worker_moves"]
    (site_of(venv)[0] / "zz-codex-worker.pth").write_text(f"import site, sys; {'; '.join(steps)}\n")
    for program in base.scripts.iterdir() if base.scripts.is_dir() else ():
        own = venv / "bin" / program.name
        if os.path.lexists(own) or not program.is_file() or not os.access(program, os.R_OK | os.X_OK):
            continue
        with program.open("rb") as file:
            header = _PYTHON_SCRIPT.match(file.read(1024))
        if header and (base.is_venv or bytes(base.executable.parent) in header[0]):
            _write_script(own, str(program))
        elif base.is_venv or program.name in base.installed:
            own.symlink_to(program)


def add_project(project: Project, users_own: Project, base: Interpreter, venv: Path) -> None:
    """Give an overlay what an editable install of `project` would, where its base lacks that. No build is run."""
    site = site_of(venv)[0]
    for name, target in table(project.metadata, "scripts").items():
        if re.fullmatch(r"\w[\w.-]*", name) and (entry := re.fullmatch(r"([\w.]+):([\w.]+)", str(target))):
            code = (
                f"import sys; sys.argv[0] = {name!r}; del sys.path[0]; import {entry[1]} as m; sys.exit(m.{entry[2]}())"
            )
            _write_script(venv / "bin" / name, "-c", code)
    if project.name in base.installed:
        return
    stem = project.name.replace("-", "_")
    (site / f"{stem}.pth").write_text(f"import sys; sys.path.append({str(project.sources)!a})\n")
    if egg := next(users_own.sources.glob("*.egg-info"), None):  # `setup.py develop` keeps it with the sources
        shutil.copytree(egg, site / egg.name, dirs_exist_ok=True)
    else:
        version = re.sub(r"[^\w.+!]", "", str(project.metadata.get("version", "0")))[:100]
        (info := site / f"{stem}-{version}.dist-info").mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project.name}\nVersion: {version}\n")
        (info / "RECORD").write_text(f"{stem}.pth,,\n{info.name}/METADATA,,\n{info.name}/RECORD,,\n")


def stand_ins(sites: Iterable[Path], projects: dict[str, Project]) -> Iterator[tuple[Path, Path]]:
    """Each place where an environment has another version of a project of the worktree, and what it stands for."""
    for name, _, info in distributions(sites):
        if not (project := projects.get(name)):
            continue
        origin = parsed(info / "direct_url.json", json.loads)
        if table(origin, "dir_info").get("editable"):
            yield Path(unquote(urlparse(str(origin.get("url"))).path)).resolve(), project.folder
            continue
        modules = {Path(line.partition(",")[0]) for line in text_of(info / "RECORD").split("\n")}
        for module in (module for module in modules if module.suffix == ".py" and ".." not in module.parts):
            top = next((part for part in reversed(module.parents) if part / "__init__.py" in modules), module)
            places = [folder / top for folder in (project.sources, project.folder, project.folder / "lib")]
            yield info.parent.resolve() / top, next(filter(Path.exists, places), places[0])


def write_redirect(folder: Path, moves: dict[Path, Path]) -> None:
    """Fill the folder that, once on a Python's path, has it make these moves."""
    folder.mkdir(exist_ok=True)
    table = {str(old): str(new) for old, new in moves.items()}
    modules = {
        "_codex_worker_redirect": files(__package__).joinpath("python_redirect.py").read_text(),
        "_codex_worker_moves": f"import _codex_worker_redirect as hook\nMOVES = {table!a}\nhook.redirect(MOVES)\n",
        "sitecustomize": "import _codex_worker_moves as m\nm.hook.redirect(m.MOVES)\nm.hook.run_next_sitecustomize()\n",
    }
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(text)


def _write_script(path: Path, *arguments: str) -> None:
    path.unlink(missing_ok=True)
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join([str(path.with_name("python")), *arguments])} "$@"\n'))
    path.chmod(0o755)
