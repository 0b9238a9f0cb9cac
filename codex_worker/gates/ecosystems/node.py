"""Node: a copy of the user's `node_modules`, brought up to date when the commit needs something else."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from codex_worker.gates.ecosystems import node_modules, node_yarn
from codex_worker.gates.ecosystems.base import (
    Check,
    Ecosystem,
    Site,
    folders_with,
    is_near_the_top,
    is_product,
    modified_at,
    parsed,
    table,
    text_of,
)

_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm", "npm-shrinkwrap.json": "npm"}
_INSTALL = {
    "npm": "npm install --ignore-scripts --no-save --no-audit --no-fund --git=git",
    "pnpm": "pnpm install --ignore-scripts --ignore-pnpmfile --no-frozen-lockfile",
    "yarn": "YARN_IGNORE_PATH=1 yarn install --ignore-scripts --pure-lockfile --non-interactive",
}
_PATCHES = "patches/*.patch"
_WRITTEN_BY_INSTALL = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_SCRIPTS: dict[Check, tuple[str, ...]] = {
    "format": ("format:check", "check:format", "prettier:check"),
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "check-types", "check:types"),
    "test": ("test",),
}
_PACKAGE_NAME = re.compile(r"(?:@\w[\w.-]*/)?\w[\w.-]*")
_INSTALLS = re.compile(r"\b(?:p?npm|yarn|bun) +(?:ci|i|install)\b|^yarn$")


class Node(Ecosystem):
    manifests = ("package.json", "pnpm-workspace.yaml", ".npmrc", node_yarn.SETTINGS, _PATCHES, *_LOCKS)

    def detect(self, folder: Path) -> dict[Check, str]:
        project = self.root / folder
        manager = _manager(project) if shutil.which(_manager(project)) else "npm"
        members = [self.root / member for member in _packages(self.root, folder, self.declared)[1:]]
        everywhere = "pnpm -r --if-present run {}" if manager == "pnpm" else "npm run {} --workspaces --if-present"
        if manager == "yarn" and node_yarn.needs_own_install(project):
            everywhere = "yarn workspaces foreach --all --topological-dev run {}"
        checks: dict[Check, str] = {}
        for check, names in _SCRIPTS.items():
            if script := next((name for name in names if _runs(name, project, project)), None):
                checks[check] = f"{manager} run {script}"
            elif script := next((name for name in names for member in members if _runs(name, member, project)), None):
                checks[check] = everywhere.format(script)
        if checks and any(map(self._is_built, members)):  # the others import what its build writes
            checks["build"] = f"{manager} run build" if _runs("build", project, project) else everywhere.format("build")
        return checks

    def is_tested_apart(self, folder: Path) -> bool:
        return _is_tested_apart(self.root / folder)

    def stamp(self) -> object:
        return [_installed_at(self.root / folder) for folder in folders_with("package.json", self.declared)]

    async def provide(self, site: Site) -> None:
        if not (folders := site.folders("package.json")):
            return
        site.provided.env["pnpm_config_verify_deps_before_run"] = "false"
        site.setup_env |= {"CI": "true", "npm_config_cache": str(site.caches / "npm")}
        if modern := next(filter(node_yarn.is_used, (site.worktree.path / folder for folder in folders)), None):
            node_yarn.configure(site, modern)
        else:
            site.setup_env["YARN_CACHE_FOLDER"] = str(site.caches / "yarn")
        if any(_manager(site.worktree.path / folder) == "pnpm" for folder in folders):
            pnpm = {"store_dir": str(site.caches / "pnpm"), "package_import_method": "clone-or-copy"}
            site.setup_env |= {f"{tool}_config_{key}": pnpm[key] for key in pnpm for tool in ("npm", "pnpm")}
        if site.setup and _INSTALLS.search(site.setup):
            return
        await self._borrow(site, folders)
        served: set[Path] = set()
        for folder in folders if not site.setup else ():
            if folder in served:
                continue
            packages = _packages(site.worktree.path, folder, site.manifests)
            outermost = len(folder.parts) < 2 and is_product(folder) and set(folder.parents).isdisjoint(folders)
            if outermost or _is_gated(site.worktree.path, packages) or _installed_at(self.root / folder):
                served.update(packages)
                await self._update(site, folder, packages)

    def finish(self, site: Site) -> None:
        tree, folders = site.worktree.path, site.folders("package.json")
        homes = {str(_package(tree / folder).get("name")): tree / folder for folder in reversed(folders)}
        for folder in folders:
            if (tree / folder / "node_modules").is_dir():
                site.provided.installed.append(str(folder / "node_modules"))
            if node_yarn.is_used(tree / folder):
                names = (str(folder / name) for name in node_yarn.INSTALLED)
                site.provided.installed.extend(name for name in names if not self.checkout.tracks(self.root / name))
            for name, wanted in _dependencies(tree / folder).items():
                scheme, _, place = re.sub(r"^(?=\.\.?/)", "file:", str(wanted)).partition(":")
                home = {"file": Path(os.path.normpath(tree / folder / place)), "workspace": homes.get(name)}.get(scheme)
                if home and _PACKAGE_NAME.fullmatch(name) and home.is_relative_to(tree) and home.is_dir():
                    for holder in (folder, *folder.parents):
                        node_modules.link(tree / holder / "node_modules" / name, home)
                        if scheme == "file" and node_yarn.needs_own_install(tree / holder):  # which packs it
                            site.mark_as_built()

    async def _borrow(self, site: Site, folders: list[Path]) -> None:
        for name in await self._discard(site, folders):
            if (self.root / name).is_dir():
                await node_modules.copy(self.root / name, site.worktree.path / name)
                await run_sync(node_modules.repoint, site.worktree.path / name, self.root, site.worktree.path)

    async def _discard(self, site: Site, folders: list[Path]) -> list[str]:
        """Remove and name the `node_modules` of these folders, but for any that are tracked."""
        names = [str(folder / "node_modules") for folder in folders]
        untracked = [name for name in names if not self.checkout.tracks(self.root / name)]
        for name in untracked:
            await run_sync(site.worktree.clear, name)
        return untracked

    async def _update(self, site: Site, folder: Path, packages: list[Path]) -> None:
        """Install what the copy lacks. When it was all that the user has too, the gates may do without."""
        tree, theirs = site.worktree.path, self.root / folder
        if not any(_dependencies(top / place) for top in (tree, self.root) for place in packages):
            return
        installed_at, same_patches = _installed_at(theirs), _patches(tree / folder) == _patches(theirs)
        same = same_patches and await run_sync(lambda: _needs(tree, packages) == _needs(self.root, packages))
        declared_at = modified_at(*(self.root / place / name for place in packages for name in self.manifests))
        if not same_patches or modified_at(theirs / "patches", *theirs.glob(_PATCHES)) > installed_at:
            await self._discard(site, packages)  # no installer takes an old patch off
        elif same and installed_at >= declared_at and not node_yarn.needs_own_install(theirs):
            return
        if not await self._install(site, folder):
            site.install_failed(f"{_manager(tree / folder)} install", fatal=bool(installed_at) and not same)
            await self._borrow(site, packages)

    async def _install(self, site: Site, folder: Path) -> bool:
        """Download with no scripts, and then run those of the new packages with no network."""
        project = site.worktree.path / folder
        manager = _manager(project)
        if manager == "yarn" and node_yarn.is_used(project):
            return await node_yarn.install(site, folder, self.root / folder)
        before = await run_sync(node_modules.versions, project / "node_modules")
        patience = {"npm_config_fetch_retries": "1", "npm_config_fetch_retry_mintimeout": "200"}
        if not await site.execute(_INSTALL[manager], folder, network=True, env=patience):
            return False
        new = sorted(name for name, _ in await run_sync(node_modules.versions, project / "node_modules") - before)
        if new or manager == "pnpm":  # which keeps a member's packages elsewhere, and knows what is new
            rebuild = "pnpm rebuild -r --pending" if manager == "pnpm" else f"npm rebuild -- {shlex.join(new)}"
            await site.execute(f"{rebuild}; npm run --if-present postinstall", folder)
        return True

    def _is_built(self, package: Path) -> bool:
        manifest = _package(package)
        entries = re.findall(r'"(?:\./)?([\w-]+)/', json.dumps([manifest.get(key) for key in ("main", "exports")]))
        return "build" in table(manifest, "scripts") and not all(self.checkout.tracks(package / top) for top in entries)


def _package(folder: Path) -> dict[str, Any]:
    return parsed(folder / "package.json", json.loads)


def _dependencies(folder: Path) -> dict[str, Any]:
    package = _package(folder)
    return {name: wanted for key in _DEPENDENCIES for name, wanted in table(package, key).items()}


def _packages(tree: Path, folder: Path, manifests: list[str]) -> list[Path]:
    """`folder`, and then the members of its workspace."""
    if "workspaces" not in _package(tree / folder) and not (tree / folder / "pnpm-workspace.yaml").exists():
        return [folder]
    below = (member for member in folders_with("package.json", manifests) if folder in member.parents)
    return [folder, *(member for member in below if not any((tree / member / lock).exists() for lock in _LOCKS))]


def _is_tested_apart(project: Path) -> bool:
    return any((project / lock).exists() for lock in _LOCKS) and _runs("test", project, project)


def _is_gated(tree: Path, packages: list[Path]) -> bool:
    """Whether detection would give gates to this project, with its members."""
    folder = packages[0]
    covered = any(_runs("test", tree / parent, tree / parent) for parent in folder.parents)
    scripts = (script for names in _SCRIPTS.values() for script in names)
    checked = (_runs(script, tree / package, tree / folder) for script in scripts for package in packages)
    return is_near_the_top(folder) and (not covered or _is_tested_apart(tree / folder)) and any(checked)


def _needs(tree: Path, packages: list[Path]) -> object:
    locks = [text_of(tree / packages[0] / name) for name in (*_LOCKS, "pnpm-workspace.yaml", node_yarn.SETTINGS)]
    keys = (*_DEPENDENCIES, "name", "overrides", "resolutions", "pnpm", "workspaces")
    return locks, [[package.get(key) for key in keys] for package in (_package(tree / folder) for folder in packages)]


def _patches(folder: Path) -> dict[str, str]:
    return {patch.name: text_of(patch) for patch in folder.glob(_PATCHES)}


def _manager(folder: Path) -> str:
    named = str(_package(folder).get("packageManager")).partition("@")[0]
    locked = (manager for lock, manager in _LOCKS.items() if (folder / lock).exists())
    return named if named in _INSTALL else next(locked, "pnpm" if (folder / "pnpm-workspace.yaml").exists() else "npm")


def _installed_at(folder: Path) -> int:
    modules = folder / "node_modules"
    return modified_at(folder / ".pnp.cjs", *(modules / name for name in _WRITTEN_BY_INSTALL)) or modified_at(modules)


def _runs(script: str, package: Path, project: Path) -> bool:
    """Whether a package has this script, and the program that it starts with. A missing test runner is no excuse."""
    command = str(table(_package(package), "scripts").get(script, ""))
    program = next((word for word in command.split() if "=" not in word), None)
    if not program or "no test specified" in command:
        return False
    declared = " ".join(_dependencies(package) | _dependencies(project)).replace("typescript", "tsc")
    installed = any((folder / "node_modules" / ".bin" / program).exists() for folder in (package, project))
    return script == "test" or installed or "/" in program or program in declared or bool(shutil.which(program))
