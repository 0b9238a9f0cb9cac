"""Everything that can be wrong before a run begins. Nothing here changes anything."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from codex_worker.briefing.instructions import build_instructions, read_agents_file
from codex_worker.codex import INSIDE_VARIABLE, Codex, ResolvedRole, Roles, require_sandbox
from codex_worker.concurrency import both_to_the_end
from codex_worker.config import Config, Gate
from codex_worker.errors import SetupError
from codex_worker.gates import choose_gates
from codex_worker.plan import Plan, PlanFile, Task
from codex_worker.records import RunOptions, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from codex_worker.templating import check_overrides


@dataclass(frozen=True)
class Assignment:
    """A task, and how its worker is set up."""

    task: Task
    role: ResolvedRole
    instructions: str
    depends: tuple[Task, ...]


@dataclass(frozen=True)
class Project:
    """The user's checkout as a run finds it."""

    repo: Repository
    config: Config
    options: RunOptions
    plan_file: PlanFile
    agents_file: bytes
    gates: list[Gate]
    roles: Roles
    branch: str
    start: str
    """Where the branch is, or where it will be made."""
    sign: bool

    @classmethod
    async def inspect(cls, folder: Path, options: RunOptions) -> "Project":
        if os.environ.get(INSIDE_VARIABLE):
            raise SetupError("A Codex worker cannot start workers of its own. Do the task yourself.")
        repo = await Repository.open(folder)
        overrides = options.model_dump(include={"parallel", "review", "backend", "cluster", "token_budget"})
        config = Config.load(repo.root).overridden(**overrides)
        check_overrides(repo.root)
        branch, start = await _branch(repo, options.branch)
        return cls(
            repo,
            config,
            options,
            plan_file=PlanFile(repo.root / config.plan, config.markers),
            agents_file=read_agents_file(repo.root),
            gates=choose_gates(repo.root, config),
            roles=Roles.load(repo.root, config),
            branch=branch,
            start=start,
            sign=await _signs_commits(repo),
        )

    def read_plan(self, options: RunOptions) -> Plan | None:
        """None when there is no plan and `options` need none."""
        optional = options.task is not None and not (self.repo.root / self.config.plan).exists()
        return None if optional else self.plan_file.read()

    def assign(self, plan: Plan | None, options: RunOptions, only: Collection[str] | None = None) -> list[Assignment]:
        """The open tasks that `options` select, or else those with the keys `only`."""
        if options.task is not None and options.tasks:
            raise SetupError("Give either ids or --task, not both. Put the text of --task in quotes.")
        if options.add_to_plan and not (options.task and options.update_plan):
            raise SetupError("--add-to-plan adds the text of --task. Give that too, and leave out --no-plan-update.")
        if options.task is not None and not options.task.strip():
            raise SetupError("--task is empty. Say what is to be done.")
        self.roles.get(options.role)
        listed = plan.find(options.task) if plan and options.task else None
        if options.task and not listed:
            tasks = [_with_free_id(Task.from_text(options.task), plan)]
        elif only is not None and plan:
            ids = [task.id for task in plan.tasks if task.key in only and task.open]
            tasks = plan.select(ids) if ids else []
        else:
            tasks = plan.select([listed.id] if listed else options.tasks) if plan else []
        instructions: dict[str, str] = {}
        assignments = []
        for task in tasks:
            role = self.roles.get(task.role or options.role, model=task.model, effort=task.effort)
            if role.name not in instructions:
                instructions[role.name] = build_instructions(self.repo.root, role.notes)
            depends = tuple(plan.by_id[name] for name in task.depends) if plan else ()
            assignments.append(Assignment(task, role, instructions[role.name], depends))
        return assignments

    def reassign(self, record: TaskRecord, store: Store) -> Assignment:
        """A task of an earlier run, as that run would set it up."""
        run = store.run(record.runs[-1])
        assert run
        if run.branch != self.branch:
            raise SetupError(f"{record.id} is for the branch {run.branch}. Decide on it once this run has ended.")
        for assignment in self.assign(self.read_plan(run.options), run.options, only=[record.key]):
            if assignment.task.key == record.key:
                return assignment
        raise SetupError(f"{record.id} is no longer open in {self.config.plan} as {record.title!r}. Put it back first.")


async def ready_codex() -> Codex:
    """Codex, known to be logged in and to have a sandbox that works.

    Let this finish. A Codex that is killed while it first indexes its old sessions refuses to start for a while.
    """
    codex = Codex.find()
    await both_to_the_end(codex.require_login, lambda: require_sandbox(codex))
    return codex


async def _branch(repo: Repository, name: str | None) -> tuple[str, str]:
    if name and await repo.git.maybe("check-ref-format", "--branch", name) != name:
        raise SetupError(f"{name!r} is not a valid branch name. Choose another for --branch.")
    name = name or await repo.current_branch()
    if not name:
        raise SetupError("HEAD is detached, as it is during a rebase. Switch to a branch, or give --branch NAME.")
    start = await repo.resolve(f"refs/heads/{name}") or await repo.resolve("HEAD")
    if not start:
        raise SetupError("The repository has no commit yet. Make one first: `git add -A && git commit`.")
    return name, start


async def _signs_commits(repo: Repository) -> bool:
    """Whether the user signs commits. They must also have a name to commit under."""
    if not await repo.git.maybe("var", "GIT_COMMITTER_IDENT"):
        raise SetupError("git does not know who you are. Set user.name and user.email with `git config`.")
    return await repo.git.maybe("config", "--type=bool", "commit.gpgsign") == "true"


def _with_free_id(task: Task, plan: Plan | None) -> Task:
    """A task from outside the plan must not pass for one in it."""
    return replace(task, id=f"{task.id}-{task.key[:4]}") if plan and task.id in plan.by_id else task
