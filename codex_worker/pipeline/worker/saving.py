"""Promise 3: whatever a worker or a person leaves in a worktree becomes a commit under a ref."""

import shutil
import time
from dataclasses import dataclass, replace

from codex_worker.briefing.instructions import AGENTS_FILE
from codex_worker.errors import CodexWorkerError, GitError
from codex_worker.records import Key, TaskRecord, Work
from codex_worker.repo.history import ATTEMPT_REFS
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree
from codex_worker.store import Store

MIN_FREE_BYTES = 4 * 1024 * 1024


class Unsaveable(CodexWorkerError):
    """git cannot store these files, so they were moved out of harm's way."""


@dataclass(frozen=True)
class Saved:
    work: Work
    hidden: tuple[str, ...]
    """Files that the worker has to hear of, since no commit can hold them."""


async def save_work(worktree: Worktree, record: TaskRecord) -> Saved:
    """The task's work as `worktree` now holds it, with no verdict on it."""
    assert record.work
    repo, before = worktree.repo, record.work
    try:
        snapshot = await worktree.snapshot(before.base)
    except GitError as error:
        require_disk_space(repo)
        raise _rescue(worktree, record, error) from error

    label = f"turn-{record.turns}"
    left_out = None
    if snapshot.hidden_tree:
        left_out = await keep(repo, record, snapshot.hidden_tree, before.base, f"{label}-left-out")
    still_nested = (folder for folder in before.nested if (worktree.path / folder).exists())
    work = Work(
        base=before.base,
        commit=before.commit,
        built_on=before.built_on,
        nested=tuple(sorted({*snapshot.nested, *still_nested})),
        left_out=left_out,
        file_findings=snapshot.findings,
        oversized=snapshot.oversized,
        refusal=snapshot.refusal,
    )
    return Saved(await with_tree(repo, record, work, snapshot.tree, label), snapshot.hidden)


async def with_tree(repo: Repository, record: TaskRecord, work: Work, tree: str, label: str) -> Work:
    """`work` with these files. Its commit stays if they are the same, and is its base if nothing differs from that."""
    if tree == await repo.tree_of(work.base):
        return replace(work, commit=work.base)
    commit = await repo.commit(work.commit)
    if tree == commit.tree and commit.parents == (work.base,):
        return work
    return replace(work, commit=await keep(repo, record, tree, work.base, label))


async def keep(repo: Repository, record: TaskRecord, tree: str, base: str, label: str) -> str:
    """A commit of `tree` on `base` that no garbage collection takes."""
    commit = await repo.scratch_commit(tree, base, f"{record.id}, {label}")
    await repo.git("update-ref", f"{ATTEMPT_REFS}/{record.key}/{label}-{commit[:8]}", commit)
    return commit


async def keep_under_new_key(repo: Repository, old: Key, new: Key) -> None:
    """`clean` keeps a task's attempts by its key."""
    layout = f"--format=update {ATTEMPT_REFS}/{new}/%(refname:lstrip=-1) %(objectname)"
    orders = await repo.git.raw("for-each-ref", layout, f"{ATTEMPT_REFS}/{old}/")
    await repo.git("update-ref", "--stdin", input=orders)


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
            raise CodexWorkerError(f"The disk that holds {folder} is full. Free some space; the same command resumes.")


def _rescue(worktree: Worktree, record: TaskRecord, error: GitError) -> Unsaveable:
    cause = str(error).splitlines()[0]
    if not worktree.path.exists():
        return Unsaveable(f"its worktree is gone: {cause}")
    destination = worktree.repo.cache_dir / f"rescued-{record.key}-{time.time_ns()}"
    worktree.path.rename(destination)
    return Unsaveable(f"its files are in {destination}, as {cause}")
