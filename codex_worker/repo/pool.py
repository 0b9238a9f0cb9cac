"""Worktrees are dear to make and cheap to reset, so they are kept and leased, across tasks and runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Literal
from uuid import uuid4

from codex_worker.locks import locked
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree

Kind = Literal["worker", "gate", "review"]


class WorktreePool:
    """The worktrees of one kind. No worktree changes its kind, so no gate runs where a worker has been."""

    def __init__(self, repo: Repository, kind: Kind) -> None:
        self._repo = repo
        self._kind = kind
        self._id = uuid4().hex

    @contextmanager
    def lease(self, prefer: Path | None = None) -> Iterator[Worktree]:
        """A worktree that no other process holds, in whatever state it was left: `reset` it before use."""
        self._repo.cache_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        preferred = [prefer] if prefer and prefer.parent == self._repo.cache_dir else []
        for folder in chain(preferred, (self._repo.cache_dir / f"{self._kind}-{number}" for number in count(1))):
            with locked(folder.with_suffix(".lock")) as ours:
                if ours:
                    yield Worktree(self._repo, folder, self._id)
                    return

    async def destroy_idle(self) -> int:
        """Delete the worktrees that nobody holds, and say how many."""
        destroyed = 0
        for folder in self._repo.cache_dir.glob(f"{self._kind}-*/"):
            with locked(folder.with_suffix(".lock")) as ours:
                if ours:
                    await Worktree(self._repo, folder).destroy()
                    destroyed += 1
        return destroyed
