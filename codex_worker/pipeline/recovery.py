"""Bringing the store back in line with git, after a run that may have died at any point."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path

from codex_worker import processes
from codex_worker.briefing.prompts import TASK_TRAILER
from codex_worker.pipeline.saving import Unsaveable, save_work
from codex_worker.plan import Task
from codex_worker.records import TaskRecord
from codex_worker.repo.landing import land
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree
from codex_worker.store import Store


@asynccontextmanager
async def in_charge(repo: Repository, store: Store) -> AsyncIterator[None]:
    """Be the repository's one run for the block, with whatever a dead one left put right. Lease no worktree before."""
    with store.lock(), processes.owned_by(repo.state_dir):
        await _recover(repo, store)
        yield


async def _recover(repo: Repository, store: Store) -> None:
    """Finish the landing that was under way, and save half-done work."""
    await _finish_landing(repo, store)
    for record in store.tasks(superseded=True):
        changes: dict[str, object] = {}
        if record.state in ("working", "checking"):
            changes = {"state": "pending"}
        if record.unsaved:
            changes |= await _save(repo, record)
        if changes:
            store.save(record.model_copy(update=changes))


async def reconcile(repo: Repository, branch: str, task: Task, record: TaskRecord | None) -> TaskRecord:
    """The record with which a task that is open in the plan enters a run."""
    named = {"id": task.id, "title": task.title, "brief": sha256(task.body.encode()).hexdigest()[:12]}
    fresh = TaskRecord.model_validate({"key": task.key, **named})
    if not record:
        return fresh
    rewritten = record.brief != fresh.brief
    if record.state != "done":
        return (_to_be_briefed_again(record) if rewritten else record).model_copy(update=named)
    if rewritten:
        return fresh
    if not record.landed:
        return record
    if landed := await _landed_commit(repo, branch, record):
        reverted = await _newest_saying(repo, f"{landed}..refs/heads/{branch}", f"This reverts commit {landed}")
        return fresh if reverted else record.model_copy(update={**named, "landed": landed})
    # It landed on another branch, or this one was reset. Its work needs no new turn.
    if record.work and await repo.resolve(record.work.commit):
        return record.model_copy(update={**named, "state": "pending", "landed": None})
    return fresh


def _to_be_briefed_again(record: TaskRecord) -> TaskRecord:
    """Its worker has to hear the new text. Only the PM can accept what was done without it."""
    thread = record.thread and record.thread.model_copy(update={"briefed": False})
    work = record.work if record.state == "review" else record.work and record.work.afresh()
    return record.model_copy(update={"thread": thread, "work": work})


async def _finish_landing(repo: Repository, store: Store) -> None:
    if not (landing := store.landing()):
        return
    if await repo.resolve(landing.new):
        await land(repo, landing.branch, landing.old, landing.new, begin=lambda: None, resume=True)
    for key, commit in landing.commits.items():
        record = store.task(key)
        assert record
        landed = record.model_copy(update={"state": "done", "reason": None, "detail": "", "landed": commit})
        # A task that had landed once before has an older commit with its trailer.
        if await _landed_commit(repo, landing.branch, landed, since=landing.old):
            store.save(landed)
    store.set_landing(None)


async def _save(repo: Repository, record: TaskRecord) -> dict[str, object]:
    assert record.folder
    worktree = Worktree(repo, Path(record.folder))
    if not worktree.exists:
        return {"unsaved": False}
    worktree.unlock()
    try:
        return {"unsaved": False, "work": await save_work(worktree, record, f"turn-{record.turns}")}
    except Unsaveable as error:
        return {"unsaved": False, "state": "failed", "reason": "codex_failed", "detail": str(error)}


async def _landed_commit(repo: Repository, branch: str, record: TaskRecord, since: str | None = None) -> str | None:
    """The task's commit on `branch`, which a rebase may have rewritten."""
    ref = f"refs/heads/{branch}"
    if record.landed and await repo.git.maybe("merge-base", "--is-ancestor", record.landed, ref) is not None:
        return record.landed
    return await _newest_saying(repo, f"{since}..{ref}" if since else ref, f"{TASK_TRAILER}: {record.key}")


async def _newest_saying(repo: Repository, commits: str, line: str) -> str | None:
    return await repo.git.maybe("rev-list", "--max-count=1", f"--grep=^ *{line}", commits, "--") or None
