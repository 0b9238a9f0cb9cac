"""What a report of the last run is made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from codex_worker.api.logs import RunLog
from codex_worker.api.status import RunState, last_run_with_work, tasks_of
from codex_worker.errors import GitError, SetupError
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store

MAX_DIFF_CHARACTERS = 100_000


@dataclass(frozen=True)
class Report:
    run: RunRecord
    """The last run that had a task."""
    state: RunState
    tasks: list[TaskRecord]
    diffs: Mapping[str, str]
    """The start of each task's change, by its id."""
    logs: list[RunLog]
    """Of this run and of the earlier ones that its tasks went through, oldest first."""


async def read_report(folder: Path) -> Report:
    repo = Repository.locate(folder)
    with Store(repo.state_dir) as store:
        run = last_run_with_work(store)
        if not run:
            raise SetupError("There has been no run to report on. Start one with `codex-worker run`.")
        tasks = tasks_of(store, run)
    numbers = {run.id}.union(*(task.runs for task in tasks))
    return Report(
        run,
        RunLog(repo.state_dir, run.id).state(),
        tasks,
        diffs={task.id: await _diff(repo, task) for task in tasks},
        logs=[RunLog(repo.state_dir, number) for number in sorted(numbers)],
    )


async def _diff(repo: Repository, task: TaskRecord) -> str:
    if task.landed:
        base, head = f"{task.landed}^", task.landed
    elif task.work:
        base, head = task.work.base, task.work.commit
    else:
        return ""
    if task.work and task.work.oversized:
        return f"The change is too large to show. All of it: git diff {base} {head}"
    try:
        diff = await repo.diff(base, head)
    except GitError:
        return "git no longer has this change."
    if len(diff) > MAX_DIFF_CHARACTERS:
        return f"{diff[:MAX_DIFF_CHARACTERS]}\n[… cut here. All of it: git diff {base} {head}]"
    return diff
