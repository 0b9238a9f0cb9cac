"""Python: an overlay on each of the user's environments, and a redirect that holds in any other."""

from functools import cached_property
from pathlib import Path

from anyio.to_thread import run_sync
from packaging.utils import canonicalize_name

from codex_worker.gates.ecosystems import python_venvs as venvs
from codex_worker.gates.ecosystems.base import Check, Ecosystem, Site, is_near_the_top, is_product, modified_at
from codex_worker.gates.ecosystems.python_checks import TEST_FILES, python_checks
from codex_worker.gates.ecosystems.python_installs import install, lacking
from codex_worker.gates.ecosystems.python_interpreters import (
    Interpreter,
    ambient_interpreter,
    distributions,
    own_interpreter,
)
from codex_worker.gates.ecosystems.python_projects import LOCKS, Project
from codex_worker.gates.ecosystems.python_venvs import Overlay

_TOP = Path()
_INSTALLS = {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
    "requirements.txt": "pip install -r requirements.txt",
}


class Python(Ecosystem):
    manifests = (
        *("pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "requirements/*.txt", "Pipfile"),
        *(".python-version", *LOCKS),
    )

    def detect(self, folder: Path) -> dict[Check, str]:
        project, homes = Project(self.root / folder), self.homes(self.declared)
        tests = [test for test in map(Path, self.checkout.tracked(TEST_FILES)) if folder in test.parents]
        if folder in homes:
            # The tests of a project further down are its own, unless this one covers it and shares its environment.
            below = (home for home in homes if folder in home.parents)
            apart = {
                home for home in below if home in self._own or (is_near_the_top(home) and not project.covers_below)
            }
        elif any(map(is_near_the_top, homes)):
            return {}
        else:  # no manifest, so only tests that belong to no other project make this one
            apart = set(homes)
        tests = [self.root / test for test in tests if apart.isdisjoint(test.parents)]
        if not (folder in homes or tests) or not (base := self._own.get(folder) or self._main):
            return {}
        python = f"{place.name}/bin/python" if folder != _TOP and (place := self._place(folder)) else "python3"
        packages = {*base.installed, *(canonicalize_name(wanted.name) for wanted in project.requirements)}
        return python_checks(project, tests, python, packages)

    def is_tested_apart(self, folder: Path) -> bool:
        return folder in self._own and "test" in self.detect(folder)

    def stamp(self) -> object:
        bases = [*self._own.values(), self._main if self.declared else None]
        return [(str(base.executable), base.version, modified_at(*base.sites)) for base in bases if base]

    async def provide(self, site: Site) -> None:
        tree, provided = site.worktree.path, site.provided
        provided.search["PYTHONPATH"] = [str(venvs.redirect_folder(site.worktree))]
        site.setup_env |= {f"{tool.upper()}_CACHE_DIR": str(site.caches / tool) for tool in ("pip", "uv", "poetry")}
        site.setup_env["UV_VENV_CLEAR"] = "1"
        overlays = await run_sync(self._overlays, site)
        await run_sync(self._redirect, site, overlays)
        if overlays:
            provided.env.update(UV_NO_SYNC="1", UV_LINK_MODE="copy")
        if active := _active(overlays):
            provided.env["VIRTUAL_ENV"] = str(active.venv)
            made_by_setup = [tree / active.folder / ".venv"] if site.setup else []
            provided.search["PATH"] = [str(venv / "bin") for venv in (*made_by_setup, active.venv)]
            if not site.setup and len(overlays) == 1:
                provided.env["UV_PROJECT_ENVIRONMENT"] = str(active.venv)
        for overlay in overlays:
            await run_sync(overlay.make, site, self.checkout)
            if not site.setup:
                await self._update(site, overlay, overlays)

    def finish(self, site: Site) -> None:
        overlays = self._overlays(site)
        self._redirect(site, overlays)
        made_by_setup = site.worktree.path / (active.folder if (active := _active(overlays)) else _TOP) / ".venv"
        if site.setup and venvs.site_of(made_by_setup):
            site.provided.env["VIRTUAL_ENV"] = str(made_by_setup)
        for build in (home / "build" for home in self.homes(site.manifests) if site.setup):
            if _is_pips_scratch(site.worktree.path / build):  # which would pass for a build, good for one commit
                site.worktree.clear(str(build))

    @cached_property
    def _own(self) -> dict[Path, Interpreter]:
        """The environments that were made for a project, by its folder."""
        found = {
            folder: own_interpreter(self.checkout, folder) for folder in sorted({_TOP, *self.homes(self.declared)})
        }
        return {folder: base for folder, base in found.items() if base}

    @cached_property
    def _main(self) -> Interpreter | None:
        return self._own.get(_TOP) or ambient_interpreter(self.checkout)

    def _place(self, folder: Path) -> Path | None:
        """Where in the tree an overlay goes: where the user has their venv, or where a gate's command can name it."""
        base = self._own.get(folder)
        if base and base.prefix.parent == self.root / folder:
            return folder / base.prefix.name
        return folder / ".venv" if base and folder != _TOP else None

    def _overlays(self, site: Site) -> list[Overlay]:
        """One for each environment of a project's own, and one at the top for the other projects."""

        def overlay(folder: Path, base: Interpreter) -> Overlay:
            place = self._place(folder)
            venv = site.worktree.path / place if place else site.worktree.private / "lib" / "venv"
            return Overlay(folder, base, venv, self._served(site, folder, base))

        overlays = [
            overlay(folder, base) for folder, base in self._own.items() if (site.worktree.path / folder).is_dir()
        ]
        if _TOP not in self._own and (homes := self.homes(site.manifests)) and self._main:
            near = list(filter(is_near_the_top, homes))
            if not near or any(self._own.keys().isdisjoint((home, *home.parents)) for home in near):
                overlays.insert(0, overlay(_TOP, self._main))
        return overlays

    def _served(self, site: Site, folder: Path, base: Interpreter) -> list[Project]:
        """The project in `folder`, and those below it that have no other environment."""
        tree = site.worktree.path
        top, others = Project(tree / folder), {home for home in self._own if folder in home.parents}
        served = [top]
        for home in self.homes(site.manifests):
            if folder in home.parents and others.isdisjoint((home, *home.parents)):
                project = Project(tree / home)
                installed = is_product(home) and project.name in base.installed
                if installed or top.has_member(project) or (is_near_the_top(home) and not top.stands_alone):
                    served.append(project)
        return served

    def _redirect(self, site: Site, overlays: list[Overlay], *, installing: bool = False) -> None:
        """Lead imports to the worktree's code; or, while an automatic install has the network, to none at all."""
        tree, folder = site.worktree.path, venvs.redirect_folder(site.worktree)
        homes = self.homes(site.manifests)
        ours = [overlay.venv for overlay in overlays] + [tree / home / ".venv" for home in homes]
        our_sites = {place for venv in ours for place in venvs.site_of(venv)}
        users_sites = [place for overlay in overlays for place in overlay.base.sites]
        # An example or a vendored project may only share a package's name, so it counts if it was the very source.
        sources = {venvs.origin(info)[0] for _, info in distributions([*our_sites, *users_sites])}
        found = [
            Project(tree / home) for home in homes if is_product(home) or sources & {self.root / home, tree / home}
        ]
        found += (project for overlay in overlays for project in overlay.projects)
        projects = {project.name: project for project in reversed(found) if project.name}
        moves = {self.root: tree}
        for each in venvs.installs_of(projects, our_sites):
            if each.compiled:
                site.mark_as_built()
            else:
                moves.update(each.stand_ins())
        for each in venvs.installs_of(projects, users_sites):
            moves.update(each.stand_ins())
        if installing:
            moves = dict.fromkeys((*moves, tree), folder / "nowhere")
        kept = (site.worktree.folder.parent, *(overlay.base.prefix.resolve() for overlay in overlays))
        venvs.write_redirect(folder, {place: place for place in kept} | moves)

    async def _update(self, site: Site, overlay: Overlay, overlays: list[Overlay]) -> None:
        missing, fatal = await run_sync(self._shortfall, site, overlay)
        if not missing:
            return
        await run_sync(lambda: self._redirect(site, overlays, installing=True))
        installed = await install(site, overlay, missing)
        await run_sync(self._redirect, site, overlays)  # other languages' install scripts may be in Python
        if not installed:
            examples = (command for name, command in _INSTALLS.items() if (self.root / overlay.folder / name).exists())
            site.install_failed(next(examples, "pip install -e ."), fatal=fatal)

    def _shortfall(self, site: Site, overlay: Overlay) -> tuple[set[str], bool]:
        """What to install, and whether the gates cannot do without: they can where the user's own checkout does."""
        tree, base = site.worktree.path, overlay.base
        everyone = [Project(tree / home) for home in self.homes(site.manifests) if is_product(home)]
        local = {name for project in (*everyone, *overlay.projects) for name in (project.name, *project.sourced)}
        missing = lacking(overlay.projects, base, local)
        theirs = [Project(self.root / project.folder.relative_to(tree)) for project in overlay.projects]
        new = missing and missing - lacking(theirs, base, local)
        # An environment that only happens to be on PATH says nothing of what the user has chosen to go without.
        in_use = overlay.folder in self._own or any(project.name in base.installed for project in theirs)
        if in_use and modified_at(*base.sites) >= modified_at(*(self.root / path for path in self.own(site.manifests))):
            missing = new
        return missing, bool(new) and in_use and base.is_venv


def _active(overlays: list[Overlay]) -> Overlay | None:
    """The one that a bare `python` stands for: that at the top, or the only one."""
    return next((overlay for overlay in overlays if overlay.folder == _TOP or len(overlays) == 1), None)


def _is_pips_scratch(build: Path) -> bool:
    """Whether a folder is what `pip install .` leaves of a package in pure Python."""
    return {entry.name.partition(".")[0] for entry in build.glob("*")} == {"bdist", "lib"}
