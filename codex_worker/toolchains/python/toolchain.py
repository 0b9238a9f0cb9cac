"""Python: an overlay on each of the user's environments, and a redirect that holds in any other."""

import os
import shlex
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from anyio.to_thread import run_sync
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from codex_worker.toolchains.base import Kind, Toolchain, Variables
from codex_worker.toolchains.python import locking, venvs
from codex_worker.toolchains.python.checks import TEST_FILES, TOOLS, Checks
from codex_worker.toolchains.python.installs import install, lacking
from codex_worker.toolchains.python.interpreters import Interpreter, ambient_interpreter, own_interpreter
from codex_worker.toolchains.python.moves import write_moves
from codex_worker.toolchains.python.projects import Project
from codex_worker.toolchains.python.venvs import Overlay
from codex_worker.toolchains.reading import modified_at
from codex_worker.toolchains.site import Site
from codex_worker.toolchains.tree import Tree

_ROOT = Path()


class Python(Toolchain):
    name = "python"
    suffixes = (".py",)
    programs = ("python", "python3", "uv", "uvx", "poetry", "pdm", "pipenv", "hatch", "tox", "nox", *TOOLS)
    manifests = (*locking.FORMATS, *locking.LOCK_FILES, "setup.py", "setup.cfg", ".python-version", "uv.toml")
    formats = locking.FORMATS
    lock_files = locking.LOCK_FILES
    install = {"pyproject.toml": "pip install -e .", "*.txt": "pip install -r {}"}
    test_programs = ("pytest", "tox", "nox", "hatch")
    litter = (
        *("__pycache__/", "*.pyc", "*.egg-info/", ".venv/", ".tox/", ".nox/", ".coverage", ".hypothesis/"),
        *(".pytest_cache/", ".mypy_cache/", ".ruff_cache/"),
    )
    variables = Variables(
        passed="PYTHONPATH PYTHONUTF8 PYENV_VERSION CONDA_PREFIX CONDA_EXE REQUESTS_CA_BUNDLE",
        folders={
            "PYENV_ROOT": [".pyenv"],
            "PYTHONUSERBASE": [".local"],
            "UV_PYTHON_INSTALL_DIR": [".local/share/uv/python"],
        },
        fixed={"PIP_DISABLE_PIP_VERSION_CHECK": "1"},
        mirrors="""PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX PIP_TRUSTED_HOST PIP_CERT
            UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS UV_NATIVE_TLS UV_OFFLINE""",
        settings={
            "PIP_CONFIG_FILE": [".config/pip/pip.conf", "Library/Application Support/pip/pip.conf", ".pip/pip.conf"],
        },
        logins=(".config/uv/uv.toml", ".config/pypoetry/auth.toml"),
    )
    broken = b'raise RuntimeError("broken on purpose")\n'

    @classmethod
    def home_of(cls, manifest: str) -> Path:
        folder = Path(manifest).parent
        return folder.parent if folder.name == "requirements" else folder

    def detect(self, folder: Path) -> dict[Kind, str]:
        tests = self._tests_of(folder)
        if not (tests or folder in self.homes(self.tree)) or not (checks := self._checks(folder)):
            return {}
        return checks.detect([self.tree.root / test for test in tests])

    def recognise(self, folder: Path, words: list[str]) -> tuple[Kind, str] | None:
        checks = self._checks(folder) if Path(words[0]).name in self.programs else None
        return checks.recognise(words) if checks else None

    def _tests_of(self, folder: Path) -> list[Path]:
        """The tests of a project further down are its own, unless this one covers it and shares its environment."""
        homes = self.homes(self.tree)
        below = [home for home in homes if folder in home.parents]
        main = set(filter(self.tree.is_main, below))
        if folder in homes:
            apart = self._own.keys() & below
            if not Project(self.tree.root / folder).covers_below:
                apart |= main
        elif main:
            return []
        else:  # no manifest, so only tests that belong to no other project make this one
            apart = set(below)
        return [test for test in self.tree.tracked_in(folder, TEST_FILES) if apart.isdisjoint(test.parents)]

    def _checks(self, folder: Path) -> Checks | None:
        owner = next((home for home in (folder, *folder.parents) if home in self._own), _ROOT)
        if not (base := self._own.get(owner) or self._main):
            return None
        place = self._place(owner) if owner != _ROOT else None
        python = shlex.quote(os.path.relpath(place / "bin" / "python", folder)) if place else "python3"
        packages = set(base.installed)
        for home in {folder, owner}:
            packages.update(canonicalize_name(wanted.name) for wanted in Project(self.tree.root / home).requirements)
        return Checks(Project(self.tree.root / folder), python, packages)

    def is_tested_apart(self, folder: Path) -> bool:
        return folder in self._own and "test" in self.detect(folder)

    def stamp(self) -> object:
        bases = [*self._own.values(), self._main if self.declared else None]
        return [(str(base.executable), base.version, modified_at(*base.sites)) for base in bases if base]

    async def provide(self, site: Site) -> None:
        tree, provided = site.worktree.path, site.provided
        provided.search["PYTHONPATH"] = [str(venvs.redirect_folder(site.worktree))]
        site.setup_env |= locking.cache_variables(site)
        site.setup_env["UV_VENV_CLEAR"] = "1"
        overlays = await run_sync(self._overlays, site)
        await run_sync(self._redirect, site, overlays)
        if overlays:
            provided.env.update(UV_NO_SYNC="1", UV_LINK_MODE="copy")
        if active := _active(overlays, site.tree.top):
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
        active = _active(overlays, site.tree.top)
        made_by_setup = site.tree.root / (active.folder if active else _ROOT) / ".venv"
        if site.setup and venvs.site_of(made_by_setup):
            site.provided.env["VIRTUAL_ENV"] = str(made_by_setup)
        for build in (home / "build" for home in self.homes(site.tree) if site.setup):
            if _is_pips_scratch(site.worktree.path / build):  # which would pass for a build, good for one commit
                site.worktree.clear(str(build))

    def registries(self, tree: Tree) -> Mapping[str, object]:
        return {str(home): Project(tree.root / home).indexes for home in self.homes(tree)}

    def build_logic(self, tree: Tree) -> Mapping[str, object]:
        return {str(home): locking.build_logic(Project(tree.root / home)) for home in self.homes(tree)}

    def first_lock_file(self, project: Path) -> str | None:
        return locking.first_lock_file(Project(project))

    async def lock(self, site: Site, folder: Path, name: str) -> bool:
        base = await run_sync(lambda: self._own.get(folder) or self._main)
        command, env = await run_sync(locking.invocation, site, name, Project(self.checkout.root / folder), base)
        return await site.execute(command, folder, network=self.may_download(site), env=env)

    @cached_property
    def _own(self) -> dict[Path, Interpreter]:
        """The environments that were made for a project, by its folder."""
        found = {folder: own_interpreter(self.checkout, folder) for folder in sorted({_ROOT, *self.homes(self.tree)})}
        return {folder: base for folder, base in found.items() if base}

    @cached_property
    def _main(self) -> Interpreter | None:
        return self._own.get(_ROOT) or ambient_interpreter(self.checkout)

    def _place(self, folder: Path) -> Path | None:
        """Where in the tree an overlay goes: where the user has their venv, or where a gate's command can name it."""
        base = self._own.get(folder)
        if base and base.prefix.parent == self.checkout.root / folder:
            return folder / base.prefix.name
        return folder / ".venv" if base and folder != _ROOT else None

    def _overlays(self, site: Site) -> list[Overlay]:
        """One for each environment of a project's own, and one at the top for the other projects."""

        def overlay(folder: Path, base: Interpreter) -> Overlay:
            place = self._place(folder)
            venv = site.worktree.path / place if place else site.worktree.private / "lib" / "venv"
            return Overlay(folder, base, venv, self._served(site, folder, base))

        overlays = [
            overlay(folder, base) for folder, base in self._own.items() if (site.worktree.path / folder).is_dir()
        ]
        if _ROOT not in self._own and (homes := self.homes(site.tree)) and self._main:
            near = list(filter(site.tree.is_main, homes))
            if not near or any(self._own.keys().isdisjoint((home, *home.parents)) for home in near):
                overlays.insert(0, overlay(_ROOT, self._main))
        return overlays

    def _served(self, site: Site, folder: Path, base: Interpreter) -> list[Project]:
        """The project in `folder`, and those below it that have no other environment."""
        tree = site.worktree.path
        top, others = Project(tree / folder), {home for home in self._own if folder in home.parents}
        served = [top]
        for home in self.homes(site.tree):
            if folder not in home.parents or others.intersection((home, *home.parents)):
                continue
            project = Project(tree / home)
            installed = site.tree.is_product(home) and project.name in base.installed
            shares = site.tree.is_main(home) and not top.stands_alone
            if any((installed, shares, top.has_member(project))):
                served.append(project)
        return served

    def _redirect(self, site: Site, overlays: list[Overlay], *, installing: bool = False) -> None:
        write_moves(site, self.checkout.root, self.homes(site.tree), overlays, installing=installing)

    async def _update(self, site: Site, overlay: Overlay, overlays: list[Overlay]) -> None:
        missing, fatal = await run_sync(self._shortfall, site, overlay)
        if not missing:
            return
        await run_sync(lambda: self._redirect(site, overlays, installing=True))
        installed = await install(site, overlay, missing)
        await run_sync(self._redirect, site, overlays)  # other languages' install scripts may be in Python
        if not installed:
            locks = (lock for name, lock in self.lock_files.items() if (overlay.projects[0].folder / name).exists())
            site.install_failed(next((lock.install for lock in locks), "pip install -r requirements.txt"), fatal=fatal)
            site.missing_tools += await run_sync(self._missing_tools, overlay)

    def _missing_tools(self, overlay: Overlay) -> list[str]:
        """Those that the checkout's detected gates run, and that its environment lacks."""
        homes = (home for home in self.homes(self.tree) if home.is_relative_to(overlay.folder))
        commands = [command for home in filter(self.tree.is_main, homes) for command in self.detect(home).values()]
        lacked = (tool for tool in TOOLS if tool not in overlay.base.installed)
        return [tool for tool in lacked if any(f" -m {tool} " in f"{command} " for command in commands)]

    def _shortfall(self, site: Site, overlay: Overlay) -> tuple[set[str], bool]:
        """What to install, and whether the gates cannot do without: they can where the user's own checkout does."""
        base, local = overlay.base, self._local_names(site, overlay)
        if not (missing := lacking(overlay.projects, base, local)):
            return missing, False
        theirs = [Project(self.checkout.root / each.folder.relative_to(site.tree.root)) for each in overlay.projects]
        new = missing - lacking(theirs, base, local)
        # An environment that only happens to be on PATH says nothing of what the user has chosen to go without.
        if overlay.folder not in self._own and base.installed.keys().isdisjoint(each.name for each in theirs):
            return missing, False
        if modified_at(*base.sites) >= self._declared_at(site):
            missing = new | set(filter(_is_a_tool, missing))
        return missing, bool(new) and base.is_venv

    def _local_names(self, site: Site, overlay: Overlay) -> set[str]:
        """The packages that come from the repository, or from a source of their own."""
        everyone = [Project(site.tree.root / home) for home in filter(site.tree.is_product, self.homes(site.tree))]
        return {name for project in (*everyone, *overlay.projects) for name in (project.name, *project.sourced)}

    def _declared_at(self, site: Site) -> int:
        return modified_at(*(self.checkout.root / path for path in site.tree.tracked(self.manifests)))


def _is_a_tool(requirement: str) -> bool:
    return canonicalize_name(Requirement(requirement).name) in TOOLS


def _active(overlays: list[Overlay], top: Path) -> Overlay | None:
    """The one that a bare `python` stands for: the nearest at or above the project's folder, or the only one."""
    above = [overlay for overlay in overlays if top.is_relative_to(overlay.folder)]
    if above:
        return max(above, key=lambda overlay: len(overlay.folder.parts))
    return overlays[0] if len(overlays) == 1 else None


def _is_pips_scratch(build: Path) -> bool:
    """Whether a folder is what `pip install .` leaves of a package in pure Python."""
    return {entry.name.partition(".")[0] for entry in build.glob("*")} == {"bdist", "lib"}
