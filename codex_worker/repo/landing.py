"""Moving a branch, and with it the checkout that has it open, without overwriting a file of the user's."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PurePosixPath
from subprocess import CompletedProcess

import anyio

from codex_worker.repo.files import is_file
from codex_worker.repo.git import Git, failure, literal_pathspecs
from codex_worker.repo.registry import worktree_list_lock
from codex_worker.repo.repository import SUBMODULE, Blob, FileChange, Repository, index_entries

LOCK_PATIENCE = 1  # seconds; editors run `git status` all the time
MAX_PATHSPECS = 200

_IN_PROGRESS = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert", "rebase-apply": "am"}
_LOCKED = re.compile(r"Unable to create '(.+\.lock)': File exists|(cannot lock references)")
_IN_THE_WAY = re.compile(r"'(.+)' (?:would be|not uptodate)")


@dataclass(frozen=True)
class Moved:
    """The branch is no longer where it was."""


@dataclass(frozen=True)
class Obstructed:
    why: str
    paths: frozenset[str] = frozenset()
    """The changed paths that cannot be written; empty when nothing at all can land."""
    transient: bool = False
    """The cause is a lock or a git operation in progress, and not a file that the user has modified."""


async def land(
    repo: Repository,
    branch: str,
    old: str,
    new: str,
    *,
    begin: Callable[[], None],
    resume: bool = False,
    keep: Collection[str] = (),
) -> Moved | Obstructed | None:
    """Move `branch` from `old` to `new`, or say why not.

    `begin` is called once the way is clear and before anything is written. If we die after that, `resume` takes
    the files that were already written for our own. The paths in `keep` move in the index, and their files stay as
    they are.
    """
    with anyio.CancelScope(shield=True):
        async with _branch_transaction(repo, branch, old, new) as commit:
            if isinstance(commit, Moved | Obstructed):
                return commit
            checkout = await _checkout_of(repo, branch)
            if isinstance(checkout, Obstructed):
                return checkout
            if not checkout:
                begin()
            elif obstacle := await _Update(repo, checkout, old, new, resume).run(begin, keep):
                return obstacle
            await commit()
    return None


@asynccontextmanager
async def _branch_transaction(
    repo: Repository, branch: str, old: str, new: str
) -> AsyncIterator[Callable[[], Awaitable[None]] | Moved | Obstructed]:
    """Lock the branch at `old`, so that the user can neither commit nor switch halfway through.

    Yields the function that completes the move. If that is not called, or if we die, git releases the lock.
    """
    patience = LOCK_PATIENCE * 1000
    patient = repo.git.configured(f"core.filesRefLockTimeout={patience}", f"reftable.lockTimeout={patience}")
    process = patient.start("update-ref", "-m", "codex-worker: land", "--stdin")

    def prepare() -> bool:
        assert process.stdin and process.stdout
        process.stdin.write(os.fsencode(f"start\nupdate refs/heads/{branch} {new} {old}\nprepare\n"))
        process.stdin.flush()
        return process.stdout.readline() + process.stdout.readline() == b"start: ok\nprepare: ok\n"

    async def end(order: bytes) -> CompletedProcess[bytes]:
        output, errors = await anyio.to_thread.run_sync(process.communicate, order)
        return CompletedProcess(["update-ref"], process.returncode, output, errors)

    async def commit() -> None:
        done = await end(b"commit\n")
        if done.returncode:
            raise failure(done)

    try:
        if await anyio.to_thread.run_sync(prepare):
            yield commit
        elif await repo.resolve(f"refs/heads/{branch}") != old:
            yield Moved()
        else:
            yield _obstacle(await end(b""))
    finally:
        if process.returncode is None:
            await end(b"")


async def _checkout_of(repo: Repository, branch: str) -> Git | Obstructed | None:
    """git in the checkout that has `branch` open, if one has."""
    ref = f"refs/heads/{branch}"
    git = repo.git
    answer = await git.maybe("rev-parse", "--absolute-git-dir", "--symbolic-full-name", "HEAD")
    git_dir, _, head = (answer or "").rpartition("\n")
    if head != ref:
        if _is_being_rebased(repo, ref):
            return Obstructed(f"you have a rebase of {branch} in progress", transient=True)
        async with worktree_list_lock(repo):
            elsewhere = await git("for-each-ref", "--format=%(worktreepath)", ref)
        if not elsewhere or not Path(elsewhere).is_dir():
            return None
        git = replace(git, folder=Path(elsewhere))
        git_dir = await git("rev-parse", "--absolute-git-dir")
    for marker, operation in _IN_PROGRESS.items():
        if Path(git_dir, marker).exists():
            return Obstructed(f"you have a git {operation} in progress", transient=True)
    return git


def _is_being_rebased(repo: Repository, ref: str) -> bool:
    notes = chain(repo.git_dir.glob("rebase-*/head-name"), repo.git_dir.glob("worktrees/*/rebase-*/head-name"))
    return any(os.fsdecode(note.read_bytes()).strip() == ref for note in notes)


@dataclass(frozen=True)
class _Update:
    """Bringing the files and the index of the user's checkout from `old` to `new`."""

    repo: Repository
    checkout: Git
    old: str
    new: str
    resume: bool

    async def run(self, begin: Callable[[], None], keep: Collection[str]) -> Obstructed | None:
        changes = await self.repo.changes(self.old, self.new)
        kept = [change for change in changes if change.path in keep]
        changes = [change for change in changes if change.path not in keep]
        if self.resume:
            changes = await self._undo_partial_write(changes)
        if in_the_way := await self._in_the_way(changes) | await self._only_in_the_index(kept):
            names = ", ".join(sorted(in_the_way)[:5])
            return Obstructed(f"landing would overwrite your uncommitted {names}", frozenset(in_the_way))
        begin()
        return await self._write(kept)

    async def _write(self, kept: list[FileChange]) -> Obstructed | None:
        # read-tree does not touch a file whose index entry is already the new one.
        if obstacle := await self._set_index({change.path: change.new for change in kept}):
            return obstacle
        done = await self._when_unlocked("read-tree", "-m", "-u", self.old, self.new)
        if b"not uptodate" in done.stderr:  # a lock may have kept `git status` from refreshing the index
            await self._when_unlocked("update-index", "--refresh")
            done = await self._when_unlocked("read-tree", "-m", "-u", self.old, self.new)
        if not done.returncode:
            return None
        await self._set_index({change.path: change.old for change in kept})
        return _obstacle(done)

    async def _set_index(self, files: dict[str, Blob | None]) -> Obstructed | None:
        if not files:
            return None
        entries = index_entries(files, len(self.new))
        done = await self._when_unlocked("update-index", "-z", "--index-info", input=entries)
        return _obstacle(done) if done.returncode else None

    async def _when_unlocked(self, *args: str, input: bytes = b"") -> CompletedProcess[bytes]:
        """Run a command that writes the index, waiting a little if another git holds it."""
        deadline = anyio.current_time() + LOCK_PATIENCE
        while True:
            done = await self.checkout.attempt(*args, input=input)
            if not _LOCKED.search(os.fsdecode(done.stderr)) or anyio.current_time() >= deadline:
                return done
            await anyio.sleep(0.05)

    async def _in_the_way(self, changes: list[FileChange]) -> set[str]:
        """The changed paths at which the user has something modified, deleted, staged, untracked or ignored."""
        tracked = {change.path for change in changes if change.old}
        statuses = await self._status(tracked)
        in_the_way = set()
        for change in changes:
            status = statuses.get(change.path)
            may_be_gone = self.resume or not change.new
            if status and not (status == " D" and may_be_gone):
                in_the_way.add(change.path)
            # git itself would overwrite an ignored file without a word.
            if not change.old and _is_occupied(self.checkout.folder, change.path, tracked):
                in_the_way.add(change.path)
        return in_the_way

    async def _only_in_the_index(self, kept: list[FileChange]) -> set[str]:
        """The kept paths with a staged version that is in neither the file nor a commit, and so would be lost."""
        statuses = await self._status({change.path for change in kept})
        staged_and_edited = {path for path, status in statuses.items() if " " not in status}
        if not staged_and_edited:
            return set()
        return staged_and_edited & await self._behind()

    async def _status(self, paths: set[str]) -> dict[str, str]:
        """The two letters that `git status` gives each of `paths` that is not clean."""
        if not paths:
            return {}
        # Besides listing, this refreshes the index, without which read-tree takes a touched file for an edited one.
        listing = ("status", "-z", "--porcelain", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
        pathspecs = literal_pathspecs(paths) if len(paths) <= MAX_PATHSPECS else []
        entries = await self.checkout.fields(*listing, "--", *pathspecs)
        return {entry[3:]: entry[:2] for entry in entries if entry[3:] in paths}

    async def _behind(self) -> set[str]:
        """The paths whose index entry is not yet the new one."""
        return set(await self.checkout.fields("diff-index", "--cached", "--name-only", "--no-renames", "-z", self.new))

    async def _undo_partial_write(self, changes: list[FileChange]) -> list[FileChange]:
        """Remove the files that an interrupted landing wrote, in whole or in part. Returns the changes still due."""
        behind = await self._behind()
        changes = [change for change in changes if change.path in behind]
        for change in changes:
            path = self.checkout.folder / change.path
            if not change.new or change.new.mode == SUBMODULE or not is_file(path):
                continue
            if path.is_symlink():
                written = os.fsencode(path.readlink())
                due = await self.checkout.raw("cat-file", "blob", change.new.id)
            else:
                written = path.read_bytes()
                due = await self.checkout.raw("cat-file", "--filters", f"{self.new}:{change.path}")
            if due.startswith(written):
                path.unlink()
        return changes


def _is_occupied(root: Path, path: str, tracked: set[str]) -> bool:
    """Whether making `path` would remove anything but the `tracked` files, which the same move deletes."""
    for parent in reversed(PurePosixPath(path).parents[:-1]):
        if is_file(root / parent):
            return str(parent) not in tracked
    within = chain([root / path], (root / path).rglob("*"))
    return any(is_file(found) and found.relative_to(root).as_posix() not in tracked for found in within)


def _obstacle(done: CompletedProcess[bytes]) -> Obstructed:
    """What a failed command ran into. A failure that is neither a lock nor a file of the user's is raised."""
    said = done.stderr.decode(errors="replace").strip()
    if lock := _LOCKED.search(said):
        return Obstructed(f"another git process holds {lock[1] or 'the lock on the branch'}", transient=True)
    if "resolve your current index" in said:
        return Obstructed("your checkout has unresolved conflicts", transient=True)
    if paths := _IN_THE_WAY.findall(said):  # such as a skip-worktree file, which `git status` does not show
        return Obstructed(f"git refused to update your checkout: {said.splitlines()[0]}", frozenset(paths))
    raise failure(done)
