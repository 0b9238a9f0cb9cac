"""What `codex-worker plan` shows, as data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from codex_worker.config import Config
from codex_worker.plan.file import PlanFile
from codex_worker.plan.task import Task


@dataclass(frozen=True, slots=True)
class PlanOverview:
    path: str
    tasks: list[Task]
    """Every task of the plan, whatever its state."""
    selected: list[Task]
    """What `run` would take, given the same selectors."""
    left_out: list[Task]
    """The open tasks among the selectors that run only when named."""
    unordered: list[Task]
    """The selected tasks about whose order the plan says nothing."""
    warnings: list[str]


def read_plan(project: Path, selectors: Sequence[str] = (), plan_file: str | None = None) -> PlanOverview:
    """Read the plan of the project in the folder `project`. `plan_file` replaces the configured one."""
    config = Config.load(project)
    path = plan_file or config.plan
    plan = PlanFile(project / path, config.markers).read()
    # What makes `select` refuse a plan is only a warning in a look at the whole of it.
    selected = plan.select(selectors) if selectors else [task for task in plan.tasks if task.runs_unasked]
    return PlanOverview(path, plan.tasks, selected, plan.left_out(selectors), plan.unordered(selected), plan.warnings)
