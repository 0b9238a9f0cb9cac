"""Everything that can be wrong before a run begins. Nothing here changes anything."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from codex_worker.briefing.instructions import build_instructions, read_agents_file
from codex_worker.codex import INSIDE_VARIABLE, Codex, CodexStatus, ResolvedRole, Roles, check_settings, require_sandbox
from codex_worker.concurrency import both_to_the_end
from codex_worker.config import Config, Gate
from codex_worker.errors import SetupError
from codex_worker.gates import choose_gates
from codex_worker.options import RunOptions
from codex_worker.pipeline.task.assignment import Assignment, Dependency
from codex_worker.plan import Plan, PlanFile, Task
from codex_worker.plan.task import key_of
from codex_worker.records import Key, RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.review.models import reviewer_role
from codex_worker.store import Store
from codex_worker.templating import check_overrides


@dataclass(frozen=True, kw_only=True)
class Project:
    """The user's checkout as a run finds it."""

    repo: Repository
    config: Config
    options: RunOptions
    plan_file: PlanFile
    is_usual_plan: bool
    """It is the one that `codex-worker.toml` names."""
    agents_file: bytes
    gates: list[Gate]
    roles: Roles
    checked_out: str | None
    """The branch that the user is on."""
    branch: str
    start: str
    """Where the branch is, or where it will be made."""
    sign: bool
    _instructions: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def inspect(cls, folder: Path, options: RunOptions) -> "Project":
        if os.environ.get(INSIDE_VARIABLE):
            raise SetupError("A Codex worker cannot start workers of its own. Do the task yourself.")
        _check_options(options)
        repo = await Repository.open(folder)
        if options.plan:  # stored from the project's folder, so that the run can be resumed from any other
            options = replace(options, plan=os.path.relpath(folder.resolve() / options.plan, repo.project))
        usual = Config.load(repo.project)
        config = usual.under(options)
        check_overrides(repo.project)
        checked_out = await repo.current_branch()
        branch, start = await _branch(repo, options, checked_out)
        return cls(
            repo=repo,
            config=config,
            options=options,
            plan_file=PlanFile(repo.project / config.plan, config.markers),
            is_usual_plan=os.path.normpath(config.plan) == os.path.normpath(usual.plan),
            agents_file=read_agents_file(repo.project),
            gates=choose_gates(repo, config),
            roles=Roles.load(repo.project, config),
            checked_out=checked_out,
            branch=branch,
            start=start,
            sign=await _signs_commits(repo),
        )

    @classmethod
    async def resume(cls, folder: Path, run: RunRecord) -> "Project":
        """The project under the options of `run`, with its branch, wherever the user is now."""
        repo = await Repository.open(folder)
        options = run.options
        if await repo.current_branch() != run.branch:
            options = replace(options, branch=run.branch)
        return await cls.inspect(repo.project, options)

    @property
    def plan_path(self) -> str:
        """From the repository's root."""
        return Path(os.path.relpath(self.plan_file.path, self.repo.root)).as_posix()

    def read_plan(self, options: RunOptions) -> Plan | None:
        """None when there is no plan and `options` need none."""
        optional = options.task is not None and not self.plan_file.path.exists()
        return None if optional else self.plan_file.read()

    def key_of(self, task: Task) -> Key:
        """The plans that other tools write all begin with much the same tasks, so each has keys of its own."""
        return Key(task.key if self.is_usual_plan or not task.line else key_of(self.plan_path, task.key))

    def assign(self, plan: Plan | None, options: RunOptions, only: Collection[Key] | None = None) -> list[Assignment]:
        """The open tasks that `options` select, or else those with the keys `only`."""
        self.roles.get(options.role)
        return [self._assignment(task, plan, options) for task in self._select(plan, options, only)]

    def reassign(self, record: TaskRecord, store: Store) -> Assignment:
        """A task of an earlier run, as that run would set it up."""
        run = store.run(record.runs[-1])
        assert run
        if run.branch != self.branch:
            raise SetupError(f"{record.id} is for the branch {run.branch}. Decide on it once this run has ended.")
        if run.options.plan != self.options.plan:
            raise SetupError(f"{record.id} is from another plan. Decide on it once this run has ended.")
        for assignment in self.assign(self.read_plan(run.options), run.options, only=[record.key]):
            if assignment.key == record.key:
                return assignment
        raise SetupError(f"{record.id} is no longer open in {self.config.plan} as {record.title!r}. Put it back first.")

    def _select(self, plan: Plan | None, options: RunOptions, only: Collection[Key] | None) -> list[Task]:
        listed = plan.find(options.task) if plan and options.task else None
        if options.task and not listed:
            return [_with_free_id(Task.from_text(options.task), plan)]
        if not plan:
            return []
        if only is None:
            return plan.select([listed.id] if listed else options.tasks)
        ids = [task.id for task in plan.tasks if task.open and self.key_of(task) in only]
        return plan.select(ids) if ids else []

    def _assignment(self, task: Task, plan: Plan | None, options: RunOptions) -> Assignment:
        def dependencies(ids: Iterable[str]) -> tuple[Dependency, ...]:
            return tuple(Dependency(self.key_of(plan.by_id[name]), plan.by_id[name]) for name in ids) if plan else ()

        role = self.roles.get(task.role or options.role, model=task.model, effort=task.effort)
        in_whole_plan = plan.by_id[task.id].depends if plan and task.line else ()
        return Assignment(
            key=self.key_of(task),
            task=task,
            role=role,
            instructions=self._instructions_for(role),
            plan_path=self.plan_path,
            depends=dependencies(task.depends),
            follows=dependencies(set(in_whole_plan).difference(task.depends)),
        )

    def _instructions_for(self, role: ResolvedRole) -> str:
        if role.name not in self._instructions:
            repo = self.repo
            text = build_instructions(repo.project, role.notes, gates=self.gates, subfolder=repo.subfolder)
            self._instructions[role.name] = text
        return self._instructions[role.name]


async def ready_codex(codex: Codex, config: Config, roles: Iterable[ResolvedRole]) -> CodexStatus:
    """Make sure that Codex is logged in, takes these roles and the reviewer's, and has a sandbox that works.

    Let this finish. A Codex that is killed while it first indexes its old sessions refuses to start for a while.
    """
    roles = [*roles, reviewer_role(config)] if config.review == "codex" else list(roles)
    status, _ = await both_to_the_end(
        lambda: check_settings(codex, roles, config), lambda: require_sandbox(codex, config)
    )
    return status


def _check_options(options: RunOptions) -> None:
    if options.task is not None and options.tasks:
        raise SetupError("Give either ids or --task, not both. Put the text of --task in quotes.")
    if options.add_to_plan and not (options.task and options.update_plan):
        raise SetupError("--add-to-plan adds the text of --task. Give that too, and leave out --no-plan-update.")
    if options.task is not None and not options.task.strip():
        raise SetupError("--task is empty. Say what is to be done.")


async def _branch(repo: Repository, options: RunOptions, checked_out: str | None) -> tuple[str, str]:
    name = options.branch
    if name and await repo.git.maybe("check-ref-format", "--branch", name) != name:
        raise SetupError(f"{name!r} is not a valid branch name. Choose another for --branch.")
    if options.pr and (not checked_out or name == checked_out):
        raise SetupError("--pr opens a pull request into the branch that you are on. Switch to that branch first.")
    name = name or (f"codex-worker/{checked_out}" if options.pr else checked_out)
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
