"""What a report of the last run is made from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from codex_worker.api.logs import RunLog
from codex_worker.api.status import RunState, last_run_with_work, tasks_of
from codex_worker.errors import SetupError
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store

MAX_DIFF_CHARACTERS = 100_000
DIFFS_AT_ONCE = 50  # they are in memory whole

# No line of a patch is bare like this: each has a sign or a keyword in front.
_COMMIT_LINE = re.compile(r"^([0-9a-f]{40,64})\n", re.MULTILINE)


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


@dataclass(frozen=True)
class _Change:
    task: str
    commit: str
    base: str = ""
    """Empty for the commit's parent."""
    oversized: bool = False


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
        diffs=await _diffs(repo, tasks),
        logs=[RunLog(repo.state_dir, number) for number in sorted(numbers)],
    )


async def _diffs(repo: Repository, tasks: Sequence[TaskRecord]) -> dict[str, str]:
    diffs = {task.id: "" for task in tasks}
    changes = [change for task in tasks if (change := _change_of(task))]
    for start in range(0, len(changes), DIFFS_AT_ONCE):
        batch = changes[start : start + DIFFS_AT_ONCE]
        patches = await _patches(repo, [change for change in batch if not change.oversized])
        diffs |= {change.task: _shown(change, patches.get(change.commit)) for change in batch}
    return diffs


def _change_of(task: TaskRecord) -> _Change | None:
    work = task.work
    if task.landed:
        return _Change(task.id, task.landed, oversized=bool(work and work.oversized))
    if work and not work.is_empty:
        return _Change(task.id, work.commit, work.base, work.oversized)
    return None


async def _patches(repo: Repository, changes: Sequence[_Change]) -> dict[str, str]:
    """By commit, from one git process. git passes over a commit that it no longer has."""
    lines = "".join(f"{change.commit} {change.base}".strip() + "\n" for change in changes)
    options = ("--stdin", "--always", "-r", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv")
    output = await repo.git.raw("diff-tree", *options, input=lines.encode())
    _, *parts = _COMMIT_LINE.split(output.decode(errors="replace"))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _shown(change: _Change, patch: str | None) -> str:
    whole = f"All of it: git diff {change.base or change.commit + '^'} {change.commit}"
    if change.oversized:
        return f"The change is too large to show. {whole}"
    if patch is None:
        return "git no longer has this change."
    if len(patch) > MAX_DIFF_CHARACTERS:
        return f"{patch[:MAX_DIFF_CHARACTERS]}\n[… cut here. {whole}]"
    return patch
