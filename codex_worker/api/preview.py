"""What a run would take, where it would land, and what would judge it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from codex_worker.config import Config, Gate
from codex_worker.options import RunOptions
from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.task.assignment import Assignment
from codex_worker.plan import Task
from codex_worker.records import TaskRecord
from codex_worker.screen import protected_paths_in
from codex_worker.store import Store


@dataclass(frozen=True, kw_only=True)
class Preview:
    tasks: list[Task]
    """In plan order."""
    unordered: list[Task]
    """Those of them about whose order the plan says nothing."""
    left_out: list[Task]
    """Open tasks that run only when named: work for a person, and optional work."""
    undecided: list[TaskRecord]
    """Those that an earlier run left held, failed or cancelled, and that wait for `approve` or `retry`."""
    protected_paths: Mapping[str, list[str]]
    """By id, the protected paths that a task's text names and its `allow:` does not."""
    branch: str
    gates: list[Gate]
    config: Config
    """With the run's options applied."""
    warnings: list[str]


async def preview_run(folder: Path, options: RunOptions) -> Preview:
    project = await Project.inspect(folder, options)
    plan = project.read_plan(options)
    assignments = project.assign(plan, options)
    tasks = [assignment.task for assignment in assignments]
    return Preview(
        tasks=tasks,
        unordered=plan.unordered(tasks) if plan else [],
        left_out=plan.left_out(options.tasks) if plan and not options.task else [],
        undecided=_undecided(project, assignments),
        protected_paths=_protected_paths(project, tasks),
        branch=project.branch,
        gates=project.gates,
        config=project.config,
        warnings=plan.warnings if plan else [],
    )


def _undecided(project: Project, assignments: Sequence[Assignment]) -> list[TaskRecord]:
    with Store(project.repo.state_dir) as store:
        records = [store.task(assignment.key) for assignment in assignments]
    return [record for record in records if record and record.state in ("review", "failed", "cancelled")]


def _protected_paths(project: Project, tasks: Sequence[Task]) -> dict[str, list[str]]:
    config = project.config.overridden(gates=project.gates)
    found = {}
    for task in tasks:
        text = "\n".join([task.title, task.body, task.details])
        if paths := protected_paths_in(text, project.repo, config, task.allow):
            found[task.id] = paths
    return found
