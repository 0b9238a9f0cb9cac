"""Telling git about a worktree in one step.

`git worktree add` shows a half-made entry for a moment, and the user's own `git log --all`, `fetch` or `gc` fails on
it. So the entry is written out of sight, as gitrepository-layout(5) describes it, and then moved in.
"""

import os
from contextlib import AbstractAsyncContextManager, suppress
from hashlib import sha256
from pathlib import Path
from shutil import rmtree

from codex_worker.locks import in_turn
from codex_worker.repo.repository import Repository


async def register(repo: Repository, path: Path, commit: str) -> Path:
    """Make `path` an empty worktree, detached at `commit`, and return its git directory."""
    head = await repo.git("rev-parse", "--verify", commit)
    if (repo.git_dir / "reftable").exists():  # there HEAD is a table that only git can write
        async with worktree_list_lock(repo):
            await repo.git("worktree", "add", "-q", "-f", "-f", "--no-checkout", "--detach", str(path), head)
        pointer = os.fsdecode((path / ".git").read_bytes()).removeprefix("gitdir: ").removesuffix("\n")
        return (path / pointer).resolve()
    entry = repo.git_dir / "worktrees" / f"codex-worker-{sha256(os.fsencode(path)).hexdigest()[:12]}"
    unregister(entry)
    draft = _out_of_sight(entry)
    for folder in (draft, path, entry.parent):
        folder.mkdir(exist_ok=True)
    lines = {draft / "HEAD": head, draft / "commondir": "../..", draft / "gitdir": path / ".git"}
    for file, line in (lines | {path / ".git": f"gitdir: {entry}"}).items():
        file.write_bytes(os.fsencode(f"{line}\n"))
    return draft.rename(entry)


def unregister(entry: Path) -> None:
    hidden = _out_of_sight(entry)
    rmtree(hidden, ignore_errors=True)
    with suppress(FileNotFoundError):
        rmtree(entry.rename(hidden))


def worktree_list_lock(repo: Repository) -> AbstractAsyncContextManager[None]:
    """git fails when it adds or lists worktrees while another is half made."""
    return in_turn(repo.cache_dir / "worktrees.lock")


def _out_of_sight(entry: Path) -> Path:
    return entry.parent.parent / f"{entry.name}.draft"
