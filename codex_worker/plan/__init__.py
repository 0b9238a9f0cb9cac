"""Plans.md: reading its tasks, working out their order, and ticking them."""

from codex_worker.plan.file import PlanFile
from codex_worker.plan.overview import PlanOverview, read_plan
from codex_worker.plan.plan import Plan
from codex_worker.plan.task import Progress, Task, TaskState

__all__ = ["Plan", "PlanFile", "PlanOverview", "Progress", "Task", "TaskState", "read_plan"]
