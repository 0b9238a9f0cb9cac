"""Merges in memory: no worktree and no index is touched."""

import os
from collections.abc import Collection
from datetime import datetime

from codex_worker.clock import time_limit
from codex_worker.errors import GitError
from codex_worker.repo.changelogs import keep_both_entries
from codex_worker.repo.git import CommandFailed, Git, failure
from codex_worker.repo.repository import Commit, Merged, Repository
from codex_worker.text import one_line

__all__ = ["Merged", "SigningFailed", "commit_as_user", "merge", "subjects", "without_paths"]

SIGNING_TIMEOUT = 120


class SigningFailed(GitError):
    """The user's key is locked or missing. The same commit may succeed later."""


async def merge(repo: Repository, base: str, commit: str, onto: str) -> Merged:
    """What differs between `base` and `commit`, applied to `onto`. The three need not be related."""
    base_tree = await repo.tree_of(base)
    ours = await repo.commit(commit)
    theirs = await repo.commit(onto)
    if theirs.tree in (base_tree, ours.tree):
        return Merged(ours.tree)
    if ours.tree == base_tree:
        return Merged(theirs.tree)
    key = (base_tree, ours.tree, theirs.tree)
    if key not in repo.memo.merges:
        repo.memo.merges[key] = await _merge_trees(repo, base, ours, theirs)
    return repo.memo.merges[key]


async def without_paths(repo: Repository, base: str, commit: str, paths: Collection[str]) -> str:
    """The tree of `commit`, which may be a tree itself, with the files at `paths` as `base` has them."""
    restored = {change.path: change.old for change in await repo.changes(base, commit) if change.path in paths}
    if not restored:
        return await repo.git("rev-parse", f"{commit}^{{tree}}")
    return await repo.edited_tree(commit, restored)


async def commit_as_user(repo: Repository, tree: str, parent: str, message: str, *, sign: bool) -> str:
    """A commit for the user's branch. Cancelling this ends a signing prompt at once."""
    now = datetime.now().astimezone().replace(microsecond=0)
    git = repo.git.configured(GIT_COMMITTER_DATE=now.isoformat())
    command = ("commit-tree", "-p", parent, tree)
    if sign:
        commit = await _signed(git, command, message.encode())
    else:
        commit = await git(*command, input=message.encode())
    repo.memo.commits[commit] = Commit(commit, tree, int(now.timestamp()), (parent,))
    return commit


async def subjects(repo: Repository, old: str, new: str, limit: int = 30) -> list[str]:
    """The subjects of the commits that `new` has and `old` has not, newest first."""
    output = await repo.git.raw("log", "--format=%s", f"--max-count={limit}", f"{old}..{new}", "--")
    return output.decode(errors="replace").splitlines()


async def _signed(git: Git, command: tuple[str, ...], message: bytes) -> str:
    try:
        async with time_limit(SIGNING_TIMEOUT):
            return await git.interruptible(*command, "--gpg-sign", input=message)
    except CommandFailed as error:
        await git(*command, input=message)  # if this fails too, the key is not the cause
        cause = one_line(error.said).rstrip(":.")
        raise SigningFailed(f"Signing a commit failed: {cause}. Unlock your key.") from error
    raise SigningFailed(f"Signing a commit took over {SIGNING_TIMEOUT} s. Unlock your key.")


async def _merge_trees(repo: Repository, base: str, ours: Commit, theirs: Commit) -> Merged:
    # merge-tree has no --merge-base before git 2.40, so each side must be a commit whose history forks at `base`.
    our_side = ours.id
    if ours.parents != (base,):
        our_side = await repo.scratch_commit(ours.tree, base, "Merge side")
    their_side = theirs.id
    if not _descends_from(repo, theirs, base, avoiding=our_side):
        their_side = await repo.scratch_commit(theirs.tree, base, "Merge side")

    done = await repo.git.attempt("merge-tree", "--write-tree", "--name-only", "-z", their_side, our_side)
    if done.returncode > 1 or not done.stdout:
        raise failure(done)
    summary, _, notes = os.fsdecode(done.stdout).partition("\0\0")
    tree, *paths = summary.rstrip("\0").split("\0")
    if done.returncode == 0:
        return Merged(tree)
    notes = notes.replace(their_side, "their version").replace(our_side, "your version")
    messages = [note.strip() for note in notes.split("\0") if note.startswith("CONFLICT") and ":" in note]
    conflicted = Merged(tree, frozenset(paths or ["."]), tuple(messages))
    return await keep_both_entries(repo, conflicted, base, ours.id, theirs.id)


def _descends_from(repo: Repository, commit: Commit | None, base: str, *, avoiding: str) -> bool:
    """Whether the commits that we already know form a line from `base` to `commit` that does not pass `avoiding`."""
    while commit and commit.id != avoiding and len(commit.parents) == 1:
        if commit.parents[0] == base:
            return True
        commit = repo.memo.commits.get(commit.parents[0])
    return False
