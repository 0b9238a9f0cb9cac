"""`open`: a worktree in which a person can work on a task, and from which `retry` takes their edits."""

from pathlib import Path

from codex_worker.briefing.instructions import AGENTS_FILE
from codex_worker.errors import SetupError
from codex_worker.pipeline.worker.saving import keep, pinned_agents_file
from codex_worker.records import Edits, TaskRecord
from codex_worker.repo.merging import merge
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree
from codex_worker.store import Store


class OpenTask:
    def __init__(self, repo: Repository, record: TaskRecord) -> None:
        self.worktree = Worktree(repo, repo.cache_dir / f"open-{record.key}")
        self._repo, self._record = repo, record
        self._opened_at = self.worktree.folder / "opened-at"

    async def open(self, store: Store) -> Path:
        """Put the task's work in the worktree, unless that would overwrite edits."""
        record = self._record
        if not record.work or record.state in ("working", "checking"):
            raise SetupError(f"{record.id} is {record.state}. Open it once a turn has ended, or `cancel {record.id}`.")
        if not await self.edits():
            commit = record.landed or record.work.commit
            await self.worktree.reset(commit)
            if record.thread and (pinned := await pinned_agents_file(self._repo, store, record)):
                self.worktree.supply({AGENTS_FILE: pinned})
            self._opened_at.write_text(commit)
        return self.worktree.path

    async def edits(self) -> Edits | None:
        """What the person has changed that no `retry` has taken yet, saved under a ref."""
        repo, record = self._repo, self._record
        if not (record.work and self.worktree.exists and self._opened_at.exists()):
            return None
        opened_at, taken = self._opened_at.read_text(), record.edits
        known = taken.files if taken and taken.opened_at == opened_at else opened_at
        tree = (await self.worktree.snapshot()).tree
        if tree == await repo.tree_of(known):
            return None
        files = await keep(repo, record, tree, known, "by-hand")
        merged = await merge(repo, known, files, record.work.commit)
        commit = await keep(repo, record, merged.tree, record.work.base, "by-hand")
        return Edits(opened_at=opened_at, files=files, work=commit)
