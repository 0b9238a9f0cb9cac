"""Moving a branch, and with it the checkout that has it open, without overwriting a file of the user's."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PurePosixPath
from subprocess import CompletedProcess

import anyio

from codex_worker.repo.git import Git, failure
from codex_worker.repo.registry import worktree_list_lock
from codex_worker.repo.repository import SUBMODULE, FileChange, Repository

LOCK_PATIENCE = 5  # seconds; editors run `git status` all the time
MAX_PATHSPECS = 200

_IN_PROGRESS = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert", "rebase-apply": "am"}


@dataclass(frozen=True)
class Moved:
    """The branch is no longer where it was."""


@dataclass(frozen=True)
class Obstructed:
    why: str
    paths: frozenset[str] = frozenset()
    """The changed paths that cannot be written; empty when nothing at all can land."""


async def land(
    repo: Repository, branch: str, old: str, new: str, *, begin: Callable[[], None], resume: bool = False
) -> Moved | Obstructed | None:
    """Move `branch` from `old` to `new`, or say why not.

    `begin` is called once the way is clear and before anything is written. If we die after that, `resume` takes
    the files that were already written for our own.
    """
    with anyio.CancelScope(shield=True):
        async with _holding(repo, branch, old, new) as commit:
            if commit is None:
                return Moved()
            checkout = await _checkout_of(repo, branch)
            if isinstance(checkout, Obstructed):
                return checkout
            if checkout:
                changes = await repo.changes(old, new)
                if resume:
                    changes = await _undo_partial_write(repo, checkout, new, changes)
                if in_the_way := await _in_the_way(checkout, changes, resume=resume):
                    names = ", ".join(sorted(in_the_way)[:5])
                    return Obstructed(f"landing would overwrite your uncommitted {names}", in_the_way)
            begin()
            if checkout and (refusal := await _write_files(checkout, old, new)):
                return refusal
            await commit()
    return None


@asynccontextmanager
async def _holding(
    repo: Repository, branch: str, old: str, new: str
) -> AsyncIterator[Callable[[], Awaitable[None]] | None]:
    """Lock the branch at `old`, so that the user can neither commit nor switch halfway through.

    Yields what completes the move, or None if the branch has moved. Without that call, or if we die, git lets go.
    """
    patient = replace(repo.git, settings=(*repo.git.settings, f"core.filesRefLockTimeout={LOCK_PATIENCE * 1000}"))
    process = patient.start("update-ref", "-m", "codex-worker: land", "--stdin")

    def prepare() -> bool:
        assert process.stdin and process.stdout
        process.stdin.write(os.fsencode(f"start\nupdate refs/heads/{branch} {new} {old}\nprepare\n"))
        process.stdin.flush()
        return process.stdout.readline() + process.stdout.readline() == b"start: ok\nprepare: ok\n"

    async def finish(order: bytes = b"commit\n") -> None:
        output, errors = await anyio.to_thread.run_sync(process.communicate, order)
        if process.returncode:
            raise failure(CompletedProcess(["update-ref"], process.returncode, output, errors))

    try:
        if await anyio.to_thread.run_sync(prepare):
            yield finish
        elif await repo.resolve(f"refs/heads/{branch}") != old:
            yield None
        else:
            await finish(b"")
    finally:
        if process.returncode is None:
            await anyio.to_thread.run_sync(process.communicate)


async def _checkout_of(repo: Repository, branch: str) -> Git | Obstructed | None:
    """git in the checkout that has `branch` open, if one has."""
    ref, git = f"refs/heads/{branch}", repo.git
    where = ("rev-parse", "--absolute-git-dir", "--symbolic-full-name", "HEAD")
    git_dir, _, head = (await git.maybe(*where) or "").rpartition("\n")
    if head != ref:
        for name in (*repo.git_dir.glob("rebase-*/head-name"), *repo.git_dir.glob("worktrees/*/rebase-*/head-name")):
            if os.fsdecode(name.read_bytes()).strip() == ref:
                return Obstructed(f"you have a rebase of {branch} in progress")
        async with worktree_list_lock(repo):
            elsewhere = await git("for-each-ref", "--format=%(worktreepath)", ref)
        if not elsewhere or not Path(elsewhere).is_dir():
            return None
        git = replace(git, folder=Path(elsewhere))
        git_dir = await git("rev-parse", "--absolute-git-dir")
    for marker, operation in _IN_PROGRESS.items():
        if Path(git_dir, marker).exists():
            return Obstructed(f"you have a git {operation} in progress")
    return git


async def _in_the_way(checkout: Git, changes: list[FileChange], *, resume: bool) -> frozenset[str]:
    """The changed paths at which the user has something modified, deleted, staged, untracked or ignored."""
    tracked = {change.path for change in changes if change.old}
    edited: set[str] = set()
    if tracked:
        # Besides listing, this refreshes the index, without which read-tree takes a touched file for an edited one.
        listing = ("status", "-z", "--porcelain", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
        pathspecs = [f":(literal){path}" for path in tracked] if len(tracked) <= MAX_PATHSPECS else []
        entries = await checkout.fields(*listing, "--", *pathspecs)
        may_be_gone = {change.path for change in changes if resume or not change.new}
        edited = {entry[3:] for entry in entries if not (entry[:2] == " D" and entry[3:] in may_be_gone)}
    # git itself would overwrite an ignored file without a word.
    added = (change.path for change in changes if not change.old)
    return frozenset(edited & tracked | {path for path in added if _occupied(checkout.folder, path, tracked)})


def _occupied(root: Path, path: str, tracked: set[str]) -> bool:
    """Whether making `path` would remove anything but the `tracked` files, which the same move deletes."""
    for parent in reversed(PurePosixPath(path).parents[:-1]):
        if _is_file(root / parent):
            return str(parent) not in tracked
    within = chain([root / path], (root / path).rglob("*"))
    return any(_is_file(found) and found.relative_to(root).as_posix() not in tracked for found in within)


def _is_file(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


async def _write_files(checkout: Git, old: str, new: str) -> Obstructed | None:
    deadline = anyio.current_time() + LOCK_PATIENCE
    while (done := await checkout.attempt("read-tree", "-m", "-u", old, new)).returncode:
        said = done.stderr.decode(errors="replace").strip()
        locked = "index.lock': File exists" in said
        if locked and anyio.current_time() < deadline:
            await anyio.sleep(0.05)
        elif locked or any(refusal in said for refusal in ("would be", "not uptodate", "resolve your current index")):
            named = frozenset(re.findall(r"'(.+)' (?:would be|not uptodate)", said))  # such as a skip-worktree file
            return Obstructed(f"git refused to update your checkout: {said.splitlines()[0]}", named)
        else:
            raise failure(done)
    return None


async def _undo_partial_write(repo: Repository, checkout: Git, new: str, changes: list[FileChange]) -> list[FileChange]:
    """Remove the files that an interrupted landing wrote, in whole or in part. Returns the changes still to make."""
    behind = set(await checkout.fields("diff-index", "--cached", "--name-only", "--no-renames", "-z", new))
    changes = [change for change in changes if change.path in behind]
    due = {change.path: change.new.id for change in changes if change.new and change.new.mode != SUBMODULE}
    contents = await repo.read(due.values())
    for name, blob in due.items():
        path = checkout.folder / name
        if _is_file(path):
            written = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
            if contents[blob].startswith(written):
                path.unlink()
    return changes
