"""Copies the user's `node_modules` into a worktree, so that nothing in it leads back to their checkout.

Through a link to it, a gate would test their workspace packages. Through hard links, it could edit their files.
"""

import os
import re
import sys
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker import processes
from codex_worker.errors import SetupError
from codex_worker.repo.files import remove
from codex_worker.text import one_line

# What tools remember about the user's own sources.
_CACHES = {".cache", ".tmp", ".vite", ".vite-temp", ".vitest", ".astro"}


async def borrow(name: str, checkout: Path, tree: Path) -> None:
    await _copy(checkout / name, tree / name)
    await run_sync(_repoint, tree / name, checkout, tree)


async def _copy(source: Path, target: Path) -> None:
    target.mkdir()
    if names := [f"./{name}" for name in sorted({entry.name for entry in source.iterdir()} - _CACHES)]:
        done = await processes.run([*_copy_command(source, target), *names, str(target)], cwd=source, env=os.environ)
        if done.status:
            raise SetupError(f"Cannot copy {source}: {one_line(done.output)}. Mend that and run again.")


def _copy_command(source: Path, target: Path) -> list[str]:
    """`cp` is several times quicker than `shutil`, and clones files where the disk can. On macOS it has to be asked."""
    can_clone = sys.platform == "darwin" and source.stat().st_dev == target.stat().st_dev
    return ["/bin/cp", "-cRPp"] if can_clone else ["cp", "-RPp"]


def _repoint(folder: Path, checkout: Path, tree: Path) -> None:
    """Turn the links and scripts of a copied `node_modules` away from `checkout`, and towards `tree`."""
    for entry in list(os.scandir(folder)):
        if entry.is_symlink():
            link = Path(entry.path)
            written = link.readlink()
            meant = Path(os.path.normpath(checkout / folder.relative_to(tree) / written))
            if not meant.is_relative_to(checkout):
                meant = Path(os.path.realpath(meant))  # as `npm link` does, it may come back by way of another link
            if meant.is_relative_to(checkout):
                meant = tree / meant.relative_to(checkout)
            if Path(os.path.normpath(folder / written)) != meant:
                link.unlink()
                link.symlink_to(meant)
        elif entry.is_dir():
            _repoint(Path(entry.path), checkout, tree)
        elif folder.name == ".bin":  # pnpm's scripts spell out NODE_PATH
            script = Path(entry.path)
            if (text := script.read_bytes()).startswith(b"#!"):
                script.write_bytes(text.replace(bytes(checkout) + b"/", bytes(tree) + b"/"))


def link(place: Path, package: Path) -> None:
    """Have an installed package be the worktree's own. pnpm and Yarn install a copy of a `file:` dependency."""
    if os.path.lexists(place) and place.parent.resolve() == place.parent and os.path.realpath(place) != str(package):
        remove(place)
        place.symlink_to(package)


def undeclared(project: Path, lock: str) -> list[str]:
    """The installed packages that the text of the project's lock file does not mention, if it has one."""
    folder = project / "node_modules"
    words = {word.rpartition("node_modules/")[2] for word in re.findall(r"@?[\w./-]+", lock)}
    installed = (name for name, _ in versions(folder) if not name.startswith("."))
    return [name for name in installed if name not in words and not (folder / name).is_symlink()] if lock else []


def versions(folder: Path) -> set[tuple[str, int]]:
    """The packages at the top of a `node_modules`, each with a number that changes when it is replaced."""
    found = (path for pattern in ("*/package.json", "@*/*/package.json") for path in folder.glob(pattern))
    return {(str(path.parent.relative_to(folder)), path.stat().st_ctime_ns) for path in found}
