"""Python: an overlay on each of the user's environments, and a redirect that holds in any other."""

import os
import shlex
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from anyio.to_thread import run_sync
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from codex_worker.gates.ecosystems import python_venvs as venvs
from codex_worker.gates.ecosystems.base import Check, Ecosystem, Site, ask, modified_at
from codex_worker.gates.ecosystems.python_checks import TEST_FILES, python_checks
from codex_worker.gates.ecosystems.python_projects import LOCKS, Project
from codex_worker.gates.ecosystems.python_venvs import Interpreter

_VENV_NAMES = (".venv", "venv", "env", ".env")
_INSTALLS = {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
    "requirements.txt": "pip install -r requirements.txt",
}
_KEEP_VENVS_ELSEWHERE = {"poetry.lock": ("poetry", "env", "info", "--executable"), "Pipfile": ("pipenv", "--py")}


class Python(Ecosystem):
    manifests = (
        *("pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "requirements/*.txt", "Pipfile"),
        *(".python-version", *LOCKS),
    )

    def detect(self, folder: Path) -> dict[Check, str]:
        project, own = Project(self.root / folder), self._venvs.get(folder)
        tests = [self.root / path for path in self.checkout.tracked(TEST_FILES) if Path(path).is_relative_to(folder)]
        if not any(Path(path).parent == folder for path in self.declared) and (self.declared or folder.parts):
            return {}
        if not (tests or self.declared) or not (base := own or self._main):
            return {}
        python = f"{shlex.quote(own.prefix.name)}/bin/python" if own and folder.parts else "python3"
        packages = {*base.installed, *(canonicalize_name(wanted.name) for wanted in project.requirements)}
        return python_checks(project, tests, python, packages)

    def stamp(self) -> object:
        bases = [*self._venvs.values(), self._main if self.declared else None]
        return [(str(base.executable), base.version, modified_at(*base.sites)) for base in bases if base]

    async def provide(self, site: Site) -> None:
        tree, redirect = site.worktree.path, site.worktree.folder / "redirect"
        site.provided.search["PYTHONPATH"] = [str(redirect)]
        overlays = await run_sync(self._overlays, site)
        await run_sync(self.finish, site)
        site.setup_env |= {"PIP_CACHE_DIR": str(site.caches / "pip"), "UV_CACHE_DIR": str(site.caches / "uv")}
        site.setup_env |= {"POETRY_CACHE_DIR": str(site.caches / "poetry"), "UV_VENV_CLEAR": "1"}
        if overlays:
            site.provided.env.update(UV_NO_SYNC="1", UV_LINK_MODE="copy")
        for folder, (base, venv) in overlays.items():
            if venv.is_relative_to(tree):
                site.provided.installed.append(str(venv.relative_to(tree)))
            await run_sync(self._lay_over, site, folder, base, venv)
            if not folder.parts:
                site.provided.env["VIRTUAL_ENV"] = str(venv)
                site.provided.search["PATH"] = [str(tree / ".venv" / "bin")] * bool(site.setup) + [str(venv / "bin")]
                if not site.setup and len(overlays) == 1:
                    site.provided.env["UV_PROJECT_ENVIRONMENT"] = str(venv)
            if not site.setup:
                await self._update(site, folder, base, venv)

    def finish(self, site: Site) -> None:
        tree, overlays = site.worktree.path, self._overlays(site).values()
        sites = [folder for base, venv in overlays for folder in (*base.sites, *venvs.site_of(venv))]
        if made_by_setup := site.setup and venvs.site_of(tree / ".venv"):
            sites += made_by_setup
            site.provided.env["VIRTUAL_ENV"] = str(tree / ".venv")
        projects = {project.name: project for project in reversed(self._projects(site)) if project.name}
        kept = [site.worktree.folder.parent, *(base.prefix.resolve() for base, _ in overlays)]
        moves = {place: place for place in kept} | dict(venvs.stand_ins(sites, projects)) | {self.root: tree}
        venvs.write_redirect(site.worktree.folder / "redirect", moves)

    @cached_property
    def _venvs(self) -> dict[Path, Interpreter]:
        """The venvs in the checkout, by the folder of their project."""
        found = {}
        for folder in {Path(), *(Path(path).parent for path in self.declared)}:
            venv = next((name for name in _VENV_NAMES if (self.root / folder / name / "pyvenv.cfg").exists()), None)
            # A tracked one may be a worker's, and asking it anything would run it outside the sandbox.
            if venv and not self.checkout.tracks(place := self.root / folder / venv):
                found[folder] = Interpreter.probe(place / "bin" / "python", self.root)
        return {folder: base for folder, base in sorted(found.items()) if base}

    @cached_property
    def _main(self) -> Interpreter | None:
        """The Python that the user would run the project's tests with."""
        if Path() in self._venvs:
            return self._venvs[Path()]
        managed = [ask(*argv, cwd=self.root) for name, argv in _KEEP_VENVS_ELSEWHERE.items() if name in self.declared]
        named = [os.environ.get(name) for name in ("UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV")]
        programs: list[str | Path] = [
            *managed,
            *(self.root / venv / "bin" / "python" for venv in named if venv),
            "python3",
        ]
        return next(filter(None, (Interpreter.probe(program, self.root) for program in programs if program)), None)

    def _overlays(self, site: Site) -> dict[Path, tuple[Interpreter, Path]]:
        """For each project folder, the user's environment and the place of its overlay."""
        tree = site.worktree.path
        present = (folder for folder in self._venvs if (tree / folder).is_dir())
        overlays = {
            folder: (self._venvs[folder], tree / folder / self._venvs[folder].prefix.name) for folder in present
        }
        if Path() not in overlays and self.own(site.manifests) and self._main:
            overlays[Path()] = self._main, site.worktree.private / "lib" / "venv"
        return overlays

    def _projects(self, site: Site) -> list[Project]:
        folders = dict.fromkeys([*site.folders("pyproject.toml"), *site.folders("setup.py")])
        return [Project(site.worktree.path / folder) for folder in folders]

    def _lay_over(self, site: Site, folder: Path, base: Interpreter, venv: Path) -> None:
        tree = site.worktree.path
        if venv.is_relative_to(tree):
            site.worktree.clear(str(venv.relative_to(tree)))
        venvs.make_overlay(base, venv, site.worktree.folder / "redirect")
        for project in Project(tree / folder).workspace(self._projects(site)):
            users_own = Project(self.root / project.folder.relative_to(tree))
            if project.name:
                venvs.add_project(project, users_own, base, venv)
            for name in project.version_files:  # written as the user installed it, and ignored
                source, target = (users_own.folder / name).resolve(), project.folder / name
                generated = source.is_relative_to(self.root) and source.is_file() and not self.checkout.tracks(source)
                if generated and target.resolve() == target and target.parent.is_dir() and not target.exists():
                    shutil.copy(source, target)
                    site.provided.installed.append(str(target.relative_to(tree)))

    async def _update(self, site: Site, folder: Path, base: Interpreter, venv: Path) -> None:
        """Install what the base lacks. When the user's own checkout lacks it too, the gates may do without."""
        missing, pins, new = await run_sync(self._shortfall, site, folder, base)
        if not missing:
            return
        fatal = new and base.is_venv and self._is_in_use(folder, base)
        example = next(
            (command for lock, command in _INSTALLS.items() if (self.root / folder / lock).exists()), "pip install -e ."
        )
        if Project(site.worktree.path / folder).has_own_index or not await self._install(
            site, folder, base, venv, missing, pins
        ):
            site.install_failed(example, fatal=fatal)

    async def _install(
        self, site: Site, folder: Path, base: Interpreter, venv: Path, missing: list[str], pins: list[str]
    ) -> bool:
        constraints = site.worktree.folder / "constraints.txt"
        constraints.write_text("".join(f"{pin}\n" for pin in pins))
        python = str(venv / "bin" / "python")
        if "pip" in base.installed or not shutil.which("uv"):
            pip = [python, "-I", "-m", "pip"] if "pip" in base.installed else ["pip3", "--python", python]
            installer = [*pip, "install", "--retries=1", "--disable-pip-version-check", "--no-compile"]
        else:
            installer = ["uv", "pip", "install", "--python", python]
        command = shlex.join([*installer, "--only-binary=:all:", "-c", str(constraints), *missing])
        mirrors = os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")
        return await site.execute(
            command, folder, network=True, env={"UV_HTTP_RETRIES": "1", "XDG_CONFIG_HOME": mirrors}
        )

    def _is_in_use(self, folder: Path, base: Interpreter) -> bool:
        """Whether this is the project's own environment, rather than one that happens to be on PATH."""
        return folder in self._venvs or Project(self.root / folder).name in base.installed

    def _shortfall(self, site: Site, folder: Path, base: Interpreter) -> tuple[list[str], list[str], bool]:
        """What to install, the locked versions to keep to, and whether the commit asks for something new."""
        tree, projects = site.worktree.path, self._projects(site)
        ours = Project(tree / folder).workspace(projects)
        theirs = [Project(self.root / project.folder.relative_to(tree)) for project in ours]
        # Under these names, an index may well have a stranger's package.
        local = {name for project in projects for name in (project.name, *project.sourced)}
        wanted = [each for each in _wanted(ours, base) if canonicalize_name(each.name) not in local]
        missing = {str(each) for each in wanted if not _satisfied(each, base)}
        new = missing.difference(map(str, _wanted(theirs, base)))
        declared_at = modified_at(*(self.root / path for path in self.declared))
        if self._is_in_use(folder, base) and modified_at(*base.sites) >= declared_at:
            missing = new  # the user has chosen to go without the rest
        return sorted(missing), [f"{name}=={version}" for name, version in _pins(ours).items()], bool(new)


def _pins(projects: list[Project]) -> dict[str, str]:
    """The locked versions, less those that a requirement has since moved away from."""
    pins = dict(projects[0].locked)
    for wanted in (wanted for project in projects for wanted in project.requirements):
        if (name := canonicalize_name(wanted.name)) in pins and not _allows(wanted, pins[name]):
            del pins[name]
    return pins


def _wanted(projects: list[Project], base: Interpreter) -> list[Requirement]:
    pinned = [Requirement(f"{name}=={version}") for name, version in _pins(projects).items() if name in base.installed]
    return [wanted for project in projects for wanted in project.requirements] + pinned


def _satisfied(wanted: Requirement, base: Interpreter) -> bool:
    python = {"python_full_version": base.version, "python_version": ".".join(base.version.split(".")[:2])}
    with suppress(ValueError, KeyError):
        if wanted.marker and not wanted.marker.evaluate(python):
            return True
    version = base.installed.get(canonicalize_name(wanted.name))
    return version is not None and _allows(wanted, version)


def _allows(wanted: Requirement, version: str) -> bool:
    try:
        return not wanted.specifier or wanted.specifier.contains(version, prereleases=True)
    except ValueError:
        return False
