"""Bringing the store back in line with git, after a run that may have died at any point."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from codex_worker import processes
from codex_worker.errors import SetupError
from codex_worker.pipeline.state import apply_stored
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.worker.saving import Unsaveable, save_work
from codex_worker.records import Landing, TaskRecord
from codex_worker.repo.history import find_landed
from codex_worker.repo.landing import Obstructed, land
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree
from codex_worker.store import Store


@asynccontextmanager
async def in_charge(repo: Repository, store: Store) -> AsyncIterator[None]:
    """Be the repository's one run for the block, with whatever a dead one left put right. Lease no worktree before."""
    with store.lock(), processes.owned_by(repo.state_dir):
        if landing := store.landing():
            await _finish_landing(repo, store, landing)
        for record in store.tasks(superseded=True):
            if record.unsaved:
                record = apply_stored(store, record, await _save(repo, record))
            apply_stored(store, record, on.Interrupted())
        yield


async def _finish_landing(repo: Repository, store: Store, landing: Landing) -> None:
    branch = landing.branch
    if await repo.resolve(landing.new):
        outcome = await land(repo, branch, landing.old, landing.new, begin=lambda: None, resume=True, keep=landing.keep)
        # Without the record, files that were half written would pass for the user's own.
        if isinstance(outcome, Obstructed) and outcome.transient:
            raise SetupError(f"An interrupted landing cannot be finished, as {outcome.why}. Clear that, and try again.")
        for key, commit in landing.commits.items():
            record = store.task(key)
            if not (record and commit):  # one without a commit is finished again, once its dependencies are
                continue
            if found := await find_landed(repo, branch, key=key, landed=commit, base=f"{commit}^", commit=commit):
                apply_stored(store, record, on.Finished(found))
    store.set_landing(None)


async def _save(repo: Repository, record: TaskRecord) -> on.WorkSaved | on.Failed:
    assert record.folder and record.work
    if not (worktree := await Worktree.adopt(repo, Path(record.folder))):
        return on.WorkSaved(record.work)
    try:
        return on.WorkSaved((await save_work(worktree, record)).work)
    except Unsaveable as error:
        return on.Failed("codex_failed", str(error))
