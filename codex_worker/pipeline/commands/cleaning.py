"""`clean`: gives back the disk space of worktrees, old logs and the attempts of landed tasks."""

from dataclasses import dataclass
from pathlib import Path

from codex_worker.pipeline.commands.by_hand import OpenTask
from codex_worker.pipeline.recovery import in_charge
from codex_worker.records import TaskRecord
from codex_worker.repo.files import remove
from codex_worker.repo.history import ATTEMPT_REFS
from codex_worker.repo.pool import free_worktrees
from codex_worker.repo.repository import Repository
from codex_worker.store import Store


@dataclass(frozen=True)
class Cleaned:
    worktrees: int
    logs: int
    """Of how many runs."""
    kept: list[TaskRecord]
    """The tasks whose work is not on a branch, and stays."""


async def clean(folder: Path, *, unlanded: bool = False) -> Cleaned:
    """Free what can be made again. Work that has not landed stays, with its logs, unless `unlanded` drops it too."""
    repo = await Repository.open(folder)
    with Store(repo.state_dir, create=True) as store:
        async with in_charge(repo, store):
            return await _clean(repo, store, unlanded=unlanded)


async def _clean(repo: Repository, store: Store, *, unlanded: bool) -> Cleaned:
    records, kept, worktrees = store.tasks(superseded=True), [], 0
    # A branch may have been reset since its tasks landed.
    on_a_branch = set((await repo.git("rev-list", "--branches")).split())
    for record in records:
        opened = OpenTask(repo, record)
        edited = not unlanded and await opened.edits()
        if not edited and opened.worktree.folder.exists():
            await opened.worktree.destroy()
            worktrees += 1
        if edited or (not unlanded and _is_unlanded(record, on_a_branch)):
            kept.append(record)
        elif record.state != "done":
            store.forget(record.key)
    await _drop_refs(repo, keeping={record.key for record in kept})
    worktrees += await free_worktrees(repo)
    logs = _drop_logs(store, records, kept)
    store.forget_green()
    return Cleaned(worktrees, logs, [record for record in kept if record.turns])


def _drop_logs(store: Store, records: list[TaskRecord], kept: list[TaskRecord]) -> int:
    """Returns how many runs lost theirs."""
    last = max((record.runs[-1] for record in records), default=0)  # the last run that had a task
    wanted = {run for record in kept for run in record.runs}
    old = [run for run in range(1, last) if run not in wanted]
    logs = store.forget_events(old)
    for run in old:
        remove(store.log_folder(run))
    return logs


def _is_unlanded(record: TaskRecord, on_a_branch: set[str]) -> bool:
    return record.landed not in on_a_branch if record.landed else record.state != "done"


async def _drop_refs(repo: Repository, keeping: set[str]) -> None:
    refs = (await repo.git("for-each-ref", "--format=%(refname)", ATTEMPT_REFS)).splitlines()
    orders = "".join(f"delete {ref}\n" for ref in refs if ref.split("/")[2] not in keeping)
    await repo.git("update-ref", "--stdin", input=orders.encode())
