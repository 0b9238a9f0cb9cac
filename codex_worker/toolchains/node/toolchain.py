"""Node: a copy of the user's `node_modules`, which the project's own tool brings in line with the commit."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.errors import SetupError
from codex_worker.toolchains.base import Kind, LockFile, Toolchain, Variables, texts_of
from codex_worker.toolchains.formats import Json
from codex_worker.toolchains.node import modules, yarn
from codex_worker.toolchains.node.checks import TOOLS, Checks
from codex_worker.toolchains.node.packages import (
    DEPENDENCIES,
    MANAGERS,
    PATCHES,
    RESOLUTION,
    Package,
    members,
    workspace_of,
)
from codex_worker.toolchains.reading import modified_at, text_of
from codex_worker.toolchains.site import Site
from codex_worker.toolchains.tree import Tree

_INSTALL = {
    "npm": "npm install --ignore-scripts --no-save --no-audit --no-fund --git=git",
    "pnpm": "pnpm install --ignore-scripts --no-frozen-lockfile",
    "yarn": "YARN_IGNORE_PATH=1 yarn install --ignore-scripts --pure-lockfile --non-interactive",
    "bun": "bun install --ignore-scripts --backend=copyfile",
}
_LOCK = {
    "npm": LockFile("npm install --package-lock-only --ignore-scripts --no-audit --no-fund --git=git", "npm install"),
    "pnpm": LockFile("pnpm install --lockfile-only --ignore-scripts --no-frozen-lockfile", "pnpm install"),
    "yarn": LockFile("YARN_IGNORE_PATH=1 yarn install --ignore-scripts --non-interactive", "yarn install"),
    "bun": LockFile("bun install --lockfile-only --ignore-scripts", "bun install"),
}
_PACKAGE_JSON = Json(lists=DEPENDENCIES, locked=("name", *RESOLUTION))
_REGISTRY_SETTINGS = (".npmrc", ".yarnrc", yarn.SETTINGS, "bunfig.toml")
_HOOKS = (".pnpmfile.cjs", ".pnpmfile.mjs")
_LOOPBACK = "node-loopback.cjs"
_PRISMA_SCHEMAS = "*.prisma"
_PACKAGE_NAME = re.compile(r"(?:@\w[\w.-]*/)?\w[\w.-]*")
_INSTALLS = re.compile(r"\b(?:p?npm|yarn|bun) +(?:ci|i|install)\b|^yarn$")


class Node(Toolchain):
    name = "node"
    suffixes = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte", ".astro")
    programs = ("node", "npx", "bunx", *_INSTALL, *(command.split()[0] for command in TOOLS))
    manifests = (
        *("package.json", "pnpm-workspace.yaml", *MANAGERS),
        *(*_REGISTRY_SETTINGS, *_HOOKS, PATCHES, _PRISMA_SCHEMAS),
    )
    formats = {"package.json": _PACKAGE_JSON}
    lock_files = {name: _LOCK[manager] for name, manager in MANAGERS.items()}
    install = {"package.json": "npm install"}
    litter = ("node_modules/", ".eslintcache", "*.tsbuildinfo", ".nyc_output/", ".pnpm-store/", ".next/", ".turbo/")
    variables = Variables(
        passed="NODE_EXTRA_CA_CERTS NODE_PATH NODE_OPTIONS NODENV_VERSION",
        folders={
            "COREPACK_HOME": [".cache/node/corepack"],
            "FNM_DIR": [".local/share/fnm", ".fnm"],
            "NODENV_ROOT": [".nodenv"],
            "NVM_DIR": [".nvm", ".config/nvm"],
            "VOLTA_HOME": [".volta"],
        },
        downloaded={
            "PNPM_HOME": [".local/share/pnpm", "Library/pnpm"],  # with the release that `packageManager` names
            "CYPRESS_CACHE_FOLDER": [".cache/Cypress", "Library/Caches/Cypress"],
            "PLAYWRIGHT_BROWSERS_PATH": [".cache/ms-playwright", "Library/Caches/ms-playwright"],
            "PUPPETEER_CACHE_DIR": [".cache/puppeteer"],
        },
        fixed={
            **dict.fromkeys(("NEXT_TELEMETRY_DISABLED", "NO_UPDATE_NOTIFIER", "TURBO_NO_UPDATE_NOTIFIER"), "1"),
            **dict.fromkeys(("npm_config_update_notifier", "npm_config_audit", "pnpm_config_update_notifier"), "false"),
        },
        mirrors="""NPM_CONFIG_REGISTRY npm_config_registry YARN_NPM_REGISTRY_SERVER BUN_CONFIG_REGISTRY
            COREPACK_NPM_REGISTRY COREPACK_INTEGRITY_KEYS""",
        settings={"NPM_CONFIG_USERCONFIG": [".npmrc"]},
        logins=(".yarnrc", ".yarnrc.yml"),
    )
    broken = b'throw new Error("broken on purpose");\n'

    def homes(self, tree: Tree) -> list[Path]:
        return sorted(tree.folders_with("package.json"))

    def detect(self, folder: Path) -> dict[Kind, str]:
        return Checks(self.tree, folder).detect(for_one_commit=self.tree is not self.checkout)

    def recognise(self, folder: Path, words: list[str]) -> tuple[Kind, str] | None:
        return Checks(self.tree, folder).recognise(words)

    def generator(self, folder: Path) -> str | None:
        return Checks(self.tree, folder).generator()

    def is_tested_apart(self, folder: Path) -> bool:
        return Package(self.tree.root / folder).is_locked and bool(self.detect(folder).keys() - {"format", "lint"})

    def stamp(self) -> object:
        installs = [Package(self.checkout.root / folder).installed_at for folder in self.homes(self.checkout)]
        return installs, os.environ.get("NODE_OPTIONS")

    async def provide(self, site: Site) -> None:
        if not (folders := site.tree.folders_with("package.json")):
            return
        _configure(site)
        _preload_loopback(site)
        if site.setup and _INSTALLS.search(site.setup):
            return
        await self._borrow(site, folders)
        served: set[Path] = set()
        for folder in folders if not site.setup else ():
            if folder not in served and self._is_needed(site.tree, folder):
                packages = [folder, *members(site.tree, folder)]
                served.update(packages)
                await self._update(site, packages)
                await _generate(site, packages)

    def finish(self, site: Site) -> None:
        root, folders = site.tree.root, site.tree.folders_with("package.json")
        homes = {str(Package(root / folder).manifest.get("name")): root / folder for folder in reversed(folders)}
        for folder in folders:
            if (root / folder / "node_modules").is_dir():
                site.provided.installed.append(str(folder / "node_modules"))
            if yarn.is_used(root / folder):
                site.provided.installed.extend(self._untracked(folder / name for name in yarn.INSTALLED))
            _link_local_packages(site, folder, homes)

    def registries(self, tree: Tree) -> Mapping[str, object]:
        workspaces = texts_of(tree, ["pnpm-workspace.yaml"])
        naming_one = {path: text for path, text in workspaces.items() if re.search("registr|roxy", text)}
        return texts_of(tree, _REGISTRY_SETTINGS) | naming_one

    def build_logic(self, tree: Tree) -> Mapping[str, object]:
        plugins = {path: yarn.own_code((tree.root / path).parent) for path in tree.tracked([yarn.SETTINGS])}
        return {**texts_of(tree, _HOOKS), **plugins}

    def workspace_root(self, tree: Tree, folder: Path) -> Path:
        return workspace_of(tree, folder).folder.relative_to(tree.root)

    def first_lock_file(self, project: Path) -> str | None:
        return next(name for name, manager in MANAGERS.items() if manager == Package(project).manager)

    async def lock(self, site: Site, folder: Path, name: str) -> bool:
        _configure(site)
        if name == "yarn.lock" and yarn.is_used(site.tree.root / folder):
            return await yarn.lock(site, folder, network=self.may_download(site))
        return await super().lock(site, folder, name)

    def _is_needed(self, tree: Tree, folder: Path) -> bool:
        """Whether the user has installed this package, or it is the outermost, or it would get gates."""
        if Package(self.checkout.root / folder).installed_at:
            return True
        above = [Package(tree.root / parent) for parent in folder.parents]
        if not any(package.manifest for package in above) and tree.depth(folder) < 2:
            return tree.is_product(folder)
        covered = any(package.runs("test", package) for package in above) and not Package(tree.root / folder).is_locked
        return tree.is_main(folder) and not covered and bool(Checks(tree, folder).detect())

    def _untracked(self, paths: Iterable[Path]) -> list[str]:
        return [str(path) for path in paths if not self.checkout.tracks(self.checkout.root / path)]

    async def _borrow(self, site: Site, folders: list[Path]) -> None:
        """Copy the user's packages. If they are installing meanwhile, the copy may be torn, and none of it is kept."""
        root, before = self.checkout.root, await run_sync(self.stamp)
        for name in await self._discard(site, folders):
            if (root / name).is_dir():
                try:
                    await modules.borrow(name, root, site.tree.root)
                except SetupError:
                    if await run_sync(self.stamp) == before:
                        raise
        if await run_sync(self.stamp) != before:
            await self._discard(site, folders)

    async def _discard(self, site: Site, folders: list[Path]) -> list[str]:
        """Remove and name the `node_modules` of these folders, but for any that are tracked."""
        names = self._untracked(folder / "node_modules" for folder in folders)
        for name in names:
            await run_sync(site.worktree.clear, name)
        return names

    async def _update(self, site: Site, packages: list[Path]) -> None:
        """Install what the copy lacks. When it was all that the user has too, the gates may do without."""
        root, folder = self.checkout.root, packages[0]
        ours, theirs = Package(site.tree.root / folder), Package(root / folder)
        if not any(Package(top / place).dependencies for top in (site.tree.root, root) for place in packages):
            return
        same = await run_sync(lambda: _needs(site.tree.root, packages) == _needs(root, packages))
        if not _can_be_updated(ours, theirs):
            await self._discard(site, packages)
        elif same and await run_sync(self._is_current, ours, packages):
            return
        if not await self._install(site, folder):
            self._note_failure(site, folder, changed=not same)
            await self._borrow(site, packages)

    def _note_failure(self, site: Site, folder: Path, *, changed: bool) -> None:
        theirs = Package(self.checkout.root / folder)
        site.install_failed(f"{theirs.manager} install", fatal=changed and bool(theirs.installed_at))
        if not (changed or theirs.installed_at) and self.checkout.is_main(folder) and self.detect(folder):
            site.missing_tools.append(f"the packages of {folder / 'package.json'}")

    def _is_current(self, copy: Package, packages: list[Path]) -> bool:
        """Whether the copy is newer than the manifests, and holds nothing that is not locked."""
        root = self.checkout.root
        declared_at = modified_at(*(root / place / name for place in packages for name in self.manifests))
        if Package(root / packages[0]).installed_at < declared_at or yarn.needs_own_install(copy.folder):
            return False
        return not modules.undeclared(copy.folder, _lock_text(copy.folder))

    async def _install(self, site: Site, folder: Path) -> bool:
        """Download with no scripts, and then run those of the new packages with no network."""
        project, network = Package(site.tree.root / folder), self.may_download(site)
        manager = project.manager
        if manager == "yarn" and yarn.is_used(project.folder):
            return await yarn.install(site, folder, network=network)
        for name in await run_sync(modules.undeclared, project.folder, _lock_text(project.folder)):
            await run_sync(site.worktree.clear, str(folder / "node_modules" / name))  # not every tool would
        before = await run_sync(modules.versions, project.folder / "node_modules")
        if not await site.execute(_INSTALL[manager], folder, network=network):
            return False
        after = await run_sync(modules.versions, project.folder / "node_modules")
        new = sorted(name for name, _ in after - before)
        if manager == "pnpm":  # which keeps a member's packages elsewhere, and knows what is new
            await site.execute("pnpm rebuild -r --pending; npm run --if-present postinstall", folder)
        elif new:
            await site.execute(f"npm rebuild -- {shlex.join(new)}; npm run --if-present postinstall", folder)
        return True


def _configure(site: Site) -> None:
    """Have each tool keep its downloads in our cache, and copy rather than link from there."""
    projects = [site.tree.root / folder for folder in site.tree.folders_with("package.json")]
    site.provided.env["pnpm_config_verify_deps_before_run"] = "false"
    site.setup_env |= {
        "CI": "true",
        "BUN_INSTALL_CACHE_DIR": str(site.caches / "bun"),
        "npm_config_cache": str(site.caches / "npm"),
    }
    if not site.setup:
        site.setup_env |= {"npm_config_fetch_retries": "1", "npm_config_fetch_retry_mintimeout": "200"}
    if modern := next(filter(yarn.is_used, projects), None):
        yarn.configure(site, modern)
    else:
        site.setup_env["YARN_CACHE_FOLDER"] = str(site.caches / "yarn")
    if any(Package(project).manager == "pnpm" for project in projects):
        for tool in ("npm", "pnpm"):
            site.setup_env[f"{tool}_config_store_dir"] = str(site.caches / "pnpm")
            site.setup_env[f"{tool}_config_package_import_method"] = "clone-or-copy"


def _preload_loopback(site: Site) -> None:
    script = site.worktree.folder / _LOOPBACK
    script.write_bytes(files("codex_worker.templates").joinpath(_LOOPBACK).read_bytes())
    option = f"--require={json.dumps(str(script), ensure_ascii=False)}"
    site.provided.env["NODE_OPTIONS"] = f"{os.environ.get('NODE_OPTIONS', '')} {option}".strip()


async def _generate(site: Site, packages: list[Path]) -> None:
    """Make Prisma's client from the commit's schema: the copy has the one that the user last generated."""
    for folder in packages:
        package = Package(site.tree.root / folder)
        if "prisma" in package.dependencies and site.tree.tracked_in(folder, [_PRISMA_SCHEMAS]):
            before = set(await site.worktree.untracked())
            if not await site.execute("npx --no -- prisma generate", folder):
                site.failures["Could not generate Prisma's client."] = False
            site.provided.installed.extend(sorted(set(await site.worktree.untracked()) - before))


def _link_local_packages(site: Site, folder: Path, homes: dict[str, Path]) -> None:
    """Have each dependency that lies in the repository be the worktree's own folder, and no copy of it."""
    root = site.tree.root
    for name, wanted in Package(root / folder).dependencies.items():
        scheme, _, place = re.sub(r"^(?=\.\.?/)", "file:", str(wanted)).partition(":")
        home = {"file": Path(os.path.normpath(root / folder / place)), "workspace": homes.get(name)}.get(scheme)
        if not (home and _PACKAGE_NAME.fullmatch(name) and home.is_relative_to(root) and home.is_dir()):
            continue
        for holder in (folder, *folder.parents):
            modules.link(root / holder / "node_modules" / name, home)
            if scheme == "file" and yarn.needs_own_install(root / holder):  # which packs it
                site.mark_as_built()


def _can_be_updated(copy: Package, original: Package) -> bool:
    """No installer takes an old patch off, or notices half a package."""
    patched_at = modified_at(original.folder / "patches", *original.folder.glob(PATCHES))
    return copy.is_installed and copy.patches == original.patches and patched_at <= original.installed_at


def _lock_text(project: Path) -> str:
    return "".join(text_of(project / name) for name in MANAGERS)


def _needs(root: Path, packages: list[Path]) -> object:
    """All that decides what a workspace installs."""
    top = root / packages[0]
    settings = [text_of(top / name) for name in ("pnpm-workspace.yaml", yarn.SETTINGS)]
    manifests = [_PACKAGE_JSON.locked_part(text_of(root / folder / "package.json")) for folder in packages]
    return _lock_text(top), settings, manifests, Package(top).patches
