"""Merges in memory: no worktree and no index is touched."""

import os
from dataclasses import dataclass

import anyio

from codex_worker.errors import GitError
from codex_worker.repo.git import failure
from codex_worker.repo.repository import Repository

SIGNING_TIMEOUT = 120


@dataclass(frozen=True)
class Merged:
    tree: str
    """With conflict markers in it, if there are conflicts."""
    conflicts: frozenset[str] = frozenset()
    messages: tuple[str, ...] = ()


async def merge(repo: Repository, base: str, commit: str, onto: str) -> Merged:
    """What `commit` changed since `base`, applied to `onto`."""
    if onto == base:
        return Merged(await repo.tree_of(commit))
    # merge-tree has no --merge-base before git 2.40, and `base` need not be an ancestor of `onto`.
    theirs = await repo.scratch_commit(await repo.tree_of(onto), base, "Merge side")
    done = await repo.git.attempt("merge-tree", "--write-tree", "--name-only", "-z", theirs, commit)
    if done.returncode > 1 or not done.stdout:
        raise failure(done)
    head, _, notes = os.fsdecode(done.stdout).partition("\0\0")
    tree, *paths = head.rstrip("\0").split("\0")
    if done.returncode == 0:
        return Merged(tree)
    said = notes.replace(theirs, "their version").replace(commit, "your version").split("\0")
    messages = tuple(note.strip() for note in said if note.startswith("CONFLICT") and ":" in note)
    return Merged(tree, frozenset(paths or ["."]), messages)


async def commit_as_user(repo: Repository, tree: str, parent: str, message: str, *, sign: bool) -> str:
    flags = ["--gpg-sign"] if sign else []
    with anyio.move_on_after(SIGNING_TIMEOUT):
        commit = await repo.git.interruptible("commit-tree", *flags, "-p", parent, tree, input=message.encode())
        repo.trees[commit] = tree
        return commit
    raise GitError(f"Signing a commit took over {SIGNING_TIMEOUT} s. Unlock your key; the same command goes on.")


async def subjects(repo: Repository, old: str, new: str, limit: int = 30) -> list[str]:
    """What `new` has that `old` has not, newest first."""
    output = await repo.git.raw("log", "--format=%s", f"--max-count={limit}", f"{old}..{new}", "--")
    return output.decode(errors="replace").splitlines()
