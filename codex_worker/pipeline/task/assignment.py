"""The tasks that a run takes from the plan, each with how its worker is set up."""

from dataclasses import dataclass
from hashlib import sha256

from codex_worker.codex import ResolvedRole
from codex_worker.pipeline.task.events import Described
from codex_worker.plan import Task
from codex_worker.records import Key


@dataclass(frozen=True)
class Dependency:
    key: Key
    task: Task


@dataclass(frozen=True, kw_only=True)
class Assignment:
    key: Key
    task: Task
    role: ResolvedRole
    instructions: str
    plan_path: str
    """From the repository's root."""
    depends: tuple[Dependency, ...] = ()
    follows: tuple[Dependency, ...] = ()
    """Tasks that only a run of the whole plan would put before it."""

    @property
    def plan(self) -> str | None:
        """None for a task from outside the plan."""
        return self.plan_path if self.task.line else None

    @property
    def description(self) -> Described:
        task = self.task
        return Described(
            id=task.id,
            title=task.title,
            brief=sha256((task.body + task.details).encode(errors="replace")).hexdigest()[:12],
            place=(self.plan_path, *task.headings),
            verify=task.verify,
            depends=tuple(dependency.key for dependency in self.depends),
        )
