"""Yarn 3 and later, which shares little with Yarn 1. By default it loads packages straight from their archives."""

import re
from pathlib import Path

from codex_worker.toolchains.reading import text_of
from codex_worker.toolchains.site import Site

SETTINGS = ".yarnrc.yml"
INSTALLED = (
    *(".pnp.cjs", ".pnp.loader.mjs", ".pnp.data.json"),
    *(".yarn/cache", ".yarn/global", ".yarn/unplugged", ".yarn/install-state.gz"),
)
_MUTABLE = {"YARN_ENABLE_IMMUTABLE_INSTALLS": "0", "YARN_HTTP_RETRY": "1"}


def is_used(project: Path) -> bool:
    return "\n__metadata:\n" in text_of(project / "yarn.lock") or (project / SETTINGS).exists()


def needs_own_install(project: Path) -> bool:
    """Whether a copy of `node_modules` will not do."""
    return is_used(project) and _linker(project) != "node-modules"


def configure(site: Site, project: Path) -> None:
    """Its archives must outlive HOME. The `pnpm` linker makes hard links to them, which cannot leave the worktree."""
    archives = project / ".yarn" / "global" if _linker(project) == "pnpm" else site.caches / "yarn-global"
    site.provided.env.update(YARN_GLOBAL_FOLDER=str(archives), YARN_NM_MODE="classic")
    site.provided.offline["YARN_ENABLE_NETWORK"] = "0"


async def install(site: Site, folder: Path, *, network: bool) -> bool:
    download = "YARN_ENABLE_SCRIPTS=0 yarn install --mode=skip-build"
    if not await site.execute(download, folder, network=network, env=_MUTABLE):
        return False
    await site.execute("yarn install", folder, env=_MUTABLE)
    return True


async def lock(site: Site, folder: Path, *, network: bool) -> bool:
    update = "YARN_ENABLE_SCRIPTS=0 yarn install --mode=update-lockfile"
    return await site.execute(update, folder, network=network, env=_MUTABLE)


def own_code(project: Path) -> list[str]:
    """Yarn runs the project's release and plugins even to download."""
    settings = text_of(project / SETTINGS)
    return [settings, *(text_of(project / name) for name in re.findall(r"[\w./@-]+\.[cm]?js\b", settings))]


def _linker(project: Path) -> str:
    found = re.search(r"(?m)^nodeLinker:\W*([\w-]+)", text_of(project / SETTINGS))
    return found[1] if found else "pnp"
