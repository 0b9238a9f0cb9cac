"""The overlay venv through which a worktree borrows one of the user's environments.

An overlay has packages of its own first, then those of the environment under it, which it never writes to.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import Distribution
from importlib.resources import files
from pathlib import Path
from urllib.parse import unquote, urlparse

from codex_worker.errors import SetupError
from codex_worker.repo.worktree import Worktree
from codex_worker.toolchains.python.interpreters import Interpreter, distributions
from codex_worker.toolchains.python.projects import Project
from codex_worker.toolchains.python.undeclared import visible_sites
from codex_worker.toolchains.reading import ask, parsed, table, text_of
from codex_worker.toolchains.site import Site
from codex_worker.toolchains.tree import Tree

_PYTHON_SCRIPT = re.compile(rb"#!.*(?:python|pypy).*|#!/bin/sh\n'''exec'.*")


@dataclass(frozen=True)
class Overlay:
    folder: Path
    """That of its project, from the top of the repository."""
    base: Interpreter
    venv: Path
    projects: list[Project]
    """Those that it serves, its own first."""

    def make(self, site: Site, checkout: Tree) -> None:
        tree = site.worktree.path
        if self.venv.is_relative_to(tree):
            site.provided.installed.append(name := str(self.venv.relative_to(tree)))
            site.worktree.clear(name)
        scratch = site.worktree.folder / "borrowed" / self.folder / ".sites"
        self._lay_over_base(redirect_folder(site.worktree), visible_sites(self.base, self.projects, scratch))
        self._link_programs()
        for project in (project for project in self.projects if project.name):
            users_own = Project(checkout.root / project.folder.relative_to(tree))
            self._install(project, users_own)
            _copy_version_files(site, checkout, project, users_own)

    def _install(self, project: Project, users_own: Project) -> None:
        top = self.projects[0]
        if info := self.base.installed.get(project.name):
            same_version = project.version in ("", self.base.version_of(project.name))
            if not same_version or project.entry_points not in (None, _entry_points(info)):
                self._describe(project, info)
        # Any other may share a module's name with one of these.
        elif project is top or top.has_member(project) or sum(bool(each.name) for each in self.projects) == 1:
            self._add(project, users_own)

    @cached_property
    def _site(self) -> Path:
        return site_of(self.venv)[0]

    def _lay_over_base(self, redirect: Path, sites: list[Path]) -> None:
        base, venv = self.base, self.venv
        ask(base.executable, "-B", "-I", "-S", "-m", "venv", "--without-pip", venv, cwd=redirect)
        if not site_of(venv):
            raise SetupError(f"{base.executable} cannot make a venv. Check that `-m venv --without-pip` works with it.")
        (venv / ".gitignore").write_text("*\n")
        steps = [f"site.addsitedir({str(site)!a})" for site in sites]
        steps += [f"sys.path.append({str(redirect)!a})", "import _codex_worker_moves"]
        (self._site / "zz-codex-worker.pth").write_text(f"import site, sys; {'; '.join(steps)}\n")

    def _link_programs(self) -> None:
        base, venv = self.base, self.venv
        for program in base.scripts.glob("*"):
            own = venv / "bin" / program.name
            if os.path.lexists(own) or not program.is_file() or not os.access(program, os.R_OK | os.X_OK):
                continue
            with program.open("rb") as file:
                header = _PYTHON_SCRIPT.match(file.read(1024))
            if header and (base.is_venv or bytes(base.executable.parent) in header[0]):
                _write_script(own, str(program))
            elif base.is_venv or program.name in base.installed:
                own.symlink_to(program)

    def _add(self, project: Project, users_own: Project) -> None:
        """Do what an editable install would, without running a build."""
        (self._site / f"{project.stem}.pth").write_text(f"import sys; sys.path.append({str(project.sources)!a})\n")
        egg = next(users_own.sources.glob("*.egg-info"), None)  # `setup.py develop` keeps it with the sources
        self._describe(project, egg)

    def _describe(self, project: Project, model: Path | None) -> None:
        """Write the commit's version and entry points over the metadata in `model`, which only a build can make."""
        metadata, version = _metadata(project, model)
        had = _entry_points(model) if model else {}
        entry_points = had if project.entry_points is None else project.entry_points
        self._replace_scripts(had.get("console_scripts", {}), entry_points.get("console_scripts", {}))
        contents = {
            "METADATA": metadata,
            "entry_points.txt": "".join(
                f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
                for group, entries in entry_points.items()
            ),
        }
        (info := self._site / f"{project.stem}-{version}.dist-info").mkdir(exist_ok=True)
        record = (f"{project.stem}.pth", *(f"{info.name}/{name}" for name in (*contents, "RECORD")))
        for name, content in (contents | {"RECORD": "".join(f"{path},,\n" for path in record)}).items():
            (info / name).write_text(content, encoding="utf-8")

    def _replace_scripts(self, old: dict[str, str], new: dict[str, str]) -> None:
        for name in filter(re.compile(r"\w[\w.-]*").fullmatch, old | new):
            (self.venv / "bin" / name).unlink(missing_ok=True)
            if entry := re.match(r"([\w.]+):((\w+)[\w.]*)", new.get(name, "")):
                module, function, imported = entry.groups()
                code = f"import sys; sys.argv[0] = {name!r}; del sys.path[0]; from {module} import {imported}"
                _write_script(self.venv / "bin" / name, "-c", f"{code}; sys.exit({function}())")


@dataclass(frozen=True)
class Install:
    """A project of the worktree, as an environment has it from some other time or place."""

    project: Project
    info: Path

    @cached_property
    def _files(self) -> set[Path]:
        paths = (Path(line.partition(",")[0]) for line in text_of(self.info / "RECORD").split("\n"))
        return {path for path in paths if ".." not in path.parts}

    @property
    def compiled(self) -> bool:
        return any(path.suffix == ".so" for path in self._files)

    def stand_ins(self) -> Iterator[tuple[Path, Path]]:
        """Each place from which it would be imported, and the worktree's. A compiled module has none, and is lost."""
        project, (source, editable) = self.project, origin(self.info)
        if source and editable:
            yield source, project.folder
        for module in self._files:
            if module.suffix == ".so" or (module.suffix == ".py" and not editable):
                top = module if editable else self._package_of(module)
                places = [folder / top for folder in (project.sources, project.folder, project.folder / "lib")]
                yield self.info.parent.resolve() / top, next(filter(Path.exists, places), places[0])

    def _package_of(self, module: Path) -> Path:
        return next((folder for folder in reversed(module.parents) if folder / "__init__.py" in self._files), module)


def installs_of(projects: dict[str, Project], sites: Iterable[Path]) -> list[Install]:
    return [Install(projects[name], info) for name, info in distributions(sites) if name in projects]


def origin(info: Path) -> tuple[Path | None, bool]:
    """The folder that a package was installed from, if any, and whether as an editable."""
    note = parsed(info / "direct_url.json", json.loads)
    if "dir_info" not in note:
        return None, False
    return Path(unquote(urlparse(str(note.get("url"))).path)).resolve(), bool(table(note, "dir_info").get("editable"))


def site_of(venv: Path) -> list[Path]:
    return [site for site in venv.glob("lib/*/site-packages") if site.resolve() == site]


def redirect_folder(worktree: Worktree) -> Path:
    return worktree.folder / "redirect"


def write_redirect(folder: Path, moves: dict[Path, Path]) -> None:
    """Fill the folder that, once on a Python's path, has it make these moves."""
    folder.mkdir(exist_ok=True)
    plain = {str(old): str(new) for old, new in moves.items()}
    modules = {
        "_codex_worker_redirect": files(__package__).joinpath("redirect.py").read_text(),
        "_codex_worker_moves": f"import _codex_worker_redirect as hook\nMOVES = {plain!a}\n"
        "hook.redirect(MOVES)\nhook.avoid_unix_sockets()\n",
        "sitecustomize": "import _codex_worker_moves as m\nm.hook.redirect(m.MOVES)\nm.hook.run_next_sitecustomize()\n",
    }
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(text)


def _metadata(project: Project, model: Path | None) -> tuple[str, str]:
    """The text of METADATA with the commit's version, and that version."""
    text = model and (text_of(model / "METADATA") or text_of(model / "PKG-INFO"))
    text = text or f"Metadata-Version: 2.1\nName: {project.name}\nVersion: 0\n"
    found = re.search(r"(?m)^Version: *([\w.+!]+)", text)
    version = project.version or (found[1] if found else "0")
    return re.sub(r"(?m)^Version:.*", f"Version: {version}", text, count=1), version


def _copy_version_files(site: Site, checkout: Tree, project: Project, users_own: Project) -> None:
    """They were written as the user installed the project, and git ignores them."""
    for name in project.version_files:
        source, target = (users_own.folder / name).resolve(), project.folder / name
        generated = source.is_relative_to(checkout.root) and source.is_file() and not checkout.tracks(source)
        if generated and target.resolve() == target and target.parent.is_dir() and not target.exists():
            shutil.copy(source, target)
            site.provided.installed.append(str(target.relative_to(site.worktree.path)))


def _entry_points(info: Path) -> dict[str, dict[str, str]]:
    entries = Distribution.at(info).entry_points
    return {group: {entry.name: entry.value for entry in entries.select(group=group)} for group in entries.groups}


def _write_script(path: Path, *arguments: str) -> None:
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join([str(path.with_name("python")), *arguments])} "$@"\n'))
    path.chmod(0o755)
