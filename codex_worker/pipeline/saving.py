"""Promise 3: whatever a worker or a person leaves in a worktree becomes a commit under a ref."""

import shutil
import time

from codex_worker.briefing.instructions import AGENTS_FILE
from codex_worker.errors import CodexWorkerError, GitError
from codex_worker.records import TaskRecord, Work
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree
from codex_worker.store import Store

REFS = "refs/codex-worker"
MIN_FREE_BYTES = 4 * 1024 * 1024


class Unsaveable(CodexWorkerError):
    """git cannot store these files, so they were moved out of harm's way."""


async def save_work(worktree: Worktree, record: TaskRecord, label: str) -> Work:
    """The task's work as `worktree` now holds it. Its commit is its base when nothing differs."""
    assert record.work
    repo, base = worktree.repo, record.work.base
    try:
        snapshot, base_tree = await worktree.snapshot(), await repo.tree_of(base)
    except GitError as error:
        require_disk_space(repo)
        raise _rescue(worktree, record, error) from error
    commit = base if snapshot.tree == base_tree else await keep(repo, record, snapshot.tree, base, label)
    nested = {*snapshot.nested, *(folder for folder in record.work.nested if (worktree.path / folder).exists())}
    return Work(base=base, commit=commit, nested=tuple(sorted(nested)))


async def keep(repo: Repository, record: TaskRecord, tree: str, base: str, label: str) -> str:
    """A commit of `tree` on `base` that no garbage collection takes."""
    commit = await repo.scratch_commit(tree, base, f"{record.id}, {label}")
    await repo.git("update-ref", f"{REFS}/{record.key}/{label}-{commit[:8]}", commit)
    return commit


async def move_work(repo: Repository, record: TaskRecord, base: str, tree: str) -> Work:
    """The task's work as `tree`, which is its merge with `base`."""
    assert record.work
    same = tree == await repo.tree_of(base)
    commit = base if same else await keep(repo, record, tree, base, f"turn-{record.turns}-merged")
    return record.work.afresh(base=base, commit=commit)


async def pinned_agents_file(repo: Repository, store: Store, record: TaskRecord) -> bytes | None:
    """The AGENTS.md that the task's thread began with. None when that would hide the worker's own edit of it."""
    thread, work = record.thread, record.work
    assert thread
    if thread.proof and work and await repo.diff(work.base, work.commit, AGENTS_FILE, options=["--name-only"]):
        return None
    return store.agents_file(thread.agents_hash)


def require_disk_space(repo: Repository) -> None:
    """A failure on a full disk is nobody's fault, and must not be taken for a worker's."""
    for folder in (repo.git_dir, repo.cache_dir):
        if folder.exists() and shutil.disk_usage(folder).free < MIN_FREE_BYTES:
            raise CodexWorkerError(f"The disk that holds {folder} is full. Free some space; the same command goes on.")


def _rescue(worktree: Worktree, record: TaskRecord, error: GitError) -> Unsaveable:
    cause = str(error).splitlines()[0]
    if not worktree.path.exists():
        return Unsaveable(f"its worktree is gone: {cause}")
    shelter = worktree.repo.cache_dir / f"rescued-{record.key}-{time.time_ns()}"
    worktree.path.rename(shelter)
    return Unsaveable(f"its files are in {shelter}, as {cause}")
