"""A task's work in a worktree of its own, for a person to edit."""

from dataclasses import dataclass
from pathlib import Path

from codex_worker.codex import Codex, resume_command
from codex_worker.pipeline.commands.by_hand import OpenTask
from codex_worker.records import TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store


@dataclass(frozen=True)
class TaskCheckout:
    record: TaskRecord
    path: Path
    resume_command: list[str] | None
    """The command that resumes its Codex thread there, if it has one."""


async def check_out_task(folder: Path, task_id: str) -> TaskCheckout:
    repo = await Repository.open(folder)
    with Store(repo.state_dir) as store:
        record = store.named(task_id)
        path = await OpenTask(repo, record).open(store)
    resume = resume_command(Codex.find(), record.thread.id, path) if record.thread else None
    return TaskCheckout(record, path, resume)
