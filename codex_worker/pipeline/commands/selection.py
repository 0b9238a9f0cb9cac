"""The stored tasks that a person means by ids, ranges and headings."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from codex_worker.errors import SetupError
from codex_worker.pipeline.preflight import Project
from codex_worker.records import TaskRecord
from codex_worker.store import Store
from codex_worker.values import State


def split_commit(selector: str) -> tuple[str, str | None]:
    """`ID@COMMIT` as its two parts."""
    name, at, commit = selector.rpartition("@")
    if not at:
        return selector, None
    if not re.fullmatch(r"[0-9a-f]{7,64}", commit):
        raise SetupError(f"{selector!r} has no commit after its @. Give it as `codex-worker show {name}` does.")
    return name, commit


async def select(folder: Path, store: Store, selectors: Iterable[str], states: Collection[State]) -> list[TaskRecord]:
    """An id is taken whatever its task's state. Of a range or a heading, only the tasks in `states` are."""
    records: list[TaskRecord] = []
    for selector in selectors:
        try:
            records.append(store.named(selector))
        except SetupError as unknown:
            records += await _expand(folder, store, selector, states, unknown)
    return list({record.key: record for record in records}.values())


async def failed_tasks(folder: Path, store: Store) -> list[TaskRecord]:
    """Those that are still open in the plan of the latest run that had a failure."""
    failed = [record for record in store.tasks() if record.state == "failed"]
    if not (failed and (run := store.run(max(record.runs[-1] for record in failed)))):
        return []
    project = await Project.resume(folder, run)
    return [record for record in failed if _is_open(project, store, record)]


def _is_open(project: Project, store: Store, record: TaskRecord) -> bool:
    try:
        project.reassign(record, store)
    except SetupError:
        return False
    return True


async def _expand(
    folder: Path, store: Store, selector: str, states: Collection[State], unknown: SetupError
) -> list[TaskRecord]:
    if not (run := store.run()):
        raise unknown
    project = await Project.resume(folder, run)
    try:
        tasks = project.plan_file.read().expand([selector])
    except SetupError:
        raise unknown from None
    records = [record for task in tasks if (record := store.task(project.key_of(task)))]
    if not records:
        raise unknown
    if chosen := [record for record in records if record.state in states]:
        return chosen
    raise SetupError(f"No task of {selector!r} is {' or '.join(states)}. `codex-worker status` lists their states.")
