"""Worktrees are slow to make and quick to reset, so they are kept and leased, across tasks and runs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Literal, get_args
from uuid import uuid4

from anyio.to_thread import run_sync

from codex_worker.locks import locked
from codex_worker.repo import registry
from codex_worker.repo.files import remove
from codex_worker.repo.manifest import Manifest
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree

Kind = Literal["worker", "gate", "review", "lock"]

_DISPOSABLE = (*get_args(Kind), "adopted")


class WorktreePool:
    """The worktrees of one kind. No worktree changes its kind, so no gate runs where a worker has been."""

    def __init__(self, repo: Repository, kind: Kind) -> None:
        self._repo = repo
        self._kind = kind
        self._id = uuid4().hex

    @contextmanager
    def lease(self, prefer: Path | None = None) -> Iterator[Worktree]:
        """A worktree that no other process holds, in whatever state it was left: `reset` it before use."""
        cache_dir = self._repo.cache_dir
        self._repo.make_cache_dir()
        preferred = [prefer] if prefer and prefer.parent == cache_dir else []
        numbered = (cache_dir / f"{self._kind}-{number}" for number in count(1))
        for folder in chain(preferred, numbered):
            with locked(folder.with_suffix(".lock")) as ours:
                if ours:
                    yield Worktree(self._repo, folder, self._id)
                    return

    async def destroy_idle(self) -> int:
        """Delete the worktrees that nobody holds, and say how many."""
        return await _destroy_idle(self._repo, self._kind)


async def free_worktrees(repo: Repository) -> int:
    """Delete the idle worktrees and the tool caches, also those from before a move, and say how many worktrees.

    Save the work in them first.
    """
    freed = await _free_former_worktrees(repo)
    for kind in _DISPOSABLE:
        freed += await _destroy_idle(repo, kind)
    await run_sync(remove, repo.cache_dir / "caches")
    return freed


async def _destroy_idle(repo: Repository, kind: str) -> int:
    destroyed = 0
    for folder in repo.cache_dir.glob(f"{kind}-*/"):
        with locked(folder.with_suffix(".lock")) as ours:
            if ours:
                await Worktree(repo, folder).destroy()
                destroyed += 1
    return destroyed


async def _free_former_worktrees(repo: Repository) -> int:
    """Free the worktrees that git still lists in another cache folder, as it does after a move or a copy."""
    freed = 0
    for entry, path in list(registry.registered(repo)):
        folder = path.parent
        manifest = Manifest.read(folder) if path.name == folder.name else None
        if not manifest or folder.parent == repo.cache_dir.resolve():
            continue
        if registry.belongs_to_another(repo, Path(manifest.git_dir)):
            registry.unregister(entry)
        elif await _destroy_former(repo, folder):
            freed += 1
            await run_sync(_remove_if_unused, folder.parent)
    return freed


async def _destroy_former(repo: Repository, folder: Path) -> bool:
    with locked(folder.with_suffix(".lock")) as ours:
        worktree = await Worktree.adopt(repo, folder) if ours else None
        if not worktree:
            return False
        is_a_persons = folder.name.partition("-")[0] not in _DISPOSABLE
        if is_a_persons and (await worktree.snapshot()).tree != await worktree.git("rev-parse", "HEAD^{tree}"):
            return False
        await worktree.destroy()
        return True


def _remove_if_unused(cache_dir: Path) -> None:
    """Delete a former cache folder, unless it still holds a worktree or rescued files."""
    if any(path.is_dir() and path.name != "caches" for path in cache_dir.iterdir()):
        return
    with suppress(OSError):
        remove(cache_dir)
