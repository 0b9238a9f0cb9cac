"""`undo`: a revert that goes through the gates like any change, and reopens the task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from codex_worker.briefing.commits import CommitStyle
from codex_worker.codex import Codex, require_sandbox
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.events import Emit
from codex_worker.gates import Dependencies, Environment, GateReport
from codex_worker.pipeline.checks.blame import Blame
from codex_worker.pipeline.checks.changes import Change, Target
from codex_worker.pipeline.checks.failures import Rules, listed, outcome_of
from codex_worker.pipeline.checks.gating import Gates, open_runner
from codex_worker.pipeline.checks.task_gates import TaskGates
from codex_worker.pipeline.merge.ticks import TickPlaces, Ticks
from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.recovery import in_charge
from codex_worker.pipeline.task.identity import Identities
from codex_worker.plan import Task
from codex_worker.records import Key, Landing, TaskRecord
from codex_worker.repo.landing import Moved, Obstructed, land
from codex_worker.repo.merging import commit_as_user, without_paths
from codex_worker.store import Store


async def undo(folder: Path, store: Store, records: Sequence[TaskRecord], emit: Emit) -> list[str]:
    """Revert all of these done tasks, or none. Returns the new commits."""
    for record in records:
        if record.state != "done":
            raise SetupError(f"{record.id} is {record.state}, so there is nothing to undo. Use `cancel` or `retry`.")
    runs = [run for record in records if (run := store.run(record.runs[-1]))]
    if len({(run.branch, run.options.plan) for run in runs}) > 1:
        raise SetupError("These tasks are from different branches or plans. Undo them one at a time.")
    project = await Project.resume(folder, replace(runs[0], options=replace(runs[0].options, update_plan=True)))
    codex = Codex.find()
    await require_sandbox(codex, project.config)
    async with in_charge(project.repo, store):
        ticks = Ticks(project, await TickPlaces.choose(project), emit)
        environment = Environment(project.repo, project.config, codex)
        return await _Undo(project, store, environment, ticks, emit, {each.key: each for each in records}).carry_out()


@dataclass
class _Undo:
    project: Project
    store: Store
    environment: Environment
    ticks: Ticks
    emit: Emit
    records: dict[Key, TaskRecord]

    async def carry_out(self) -> list[str]:
        project, repo = self.project, self.project.repo
        plan = project.plan_file.read() if project.plan_file.path.exists() else None
        planned = {project.key_of(task): task for task in plan.tasks} if plan else {}
        self._refuse_if_built_on(planned)
        tip = await repo.resolve(f"refs/heads/{project.branch}")
        if not tip:
            raise SetupError(f"The branch {project.branch} is gone, so there is nothing to undo there.")

        commits = [tip]
        for record, landed in await self._newest_first():
            commits.append(await self._revert(record, landed, commits[-1], planned.get(record.key)))
        commits = list(dict.fromkeys(commits))
        await self._gate(tip, commits[-1])
        await self._land(tip, commits[-1], [planned[key] for key in self.records if key in planned])
        for key in self.records:
            self.store.forget(key)
        return commits[1:]

    def _refuse_if_built_on(self, planned: dict[Key, Task]) -> None:
        ids = {record.id for record in self.records.values()}
        dependants = {task.id for task in planned.values() if task.state == "done" and ids.intersection(task.depends)}
        for other in self.store.tasks():
            if other.state == "done" and other.key in planned and self.records.keys() & set(other.depends):
                dependants.add(other.id)
        if others := sorted(dependants - ids):
            raise SetupError(f"{listed(others, 20)} built on {self._names}. Nothing was changed. Undo them together.")

    async def _newest_first(self) -> list[tuple[TaskRecord, str | None]]:
        identities = Identities(self.project, self.store, None)
        found = [
            (each, await identities.landed_commit(each) if each.landed else None) for each in self.records.values()
        ]
        depths = {c: int(await self.project.repo.git("rev-list", "--count", c)) for _, c in found if c}
        return sorted(found, key=lambda pair: -depths.get(pair[1] or "", 0))

    async def _revert(self, record: TaskRecord, landed: str | None, onto: str, task: Task | None) -> str:
        project, repo = self.project, self.project.repo
        tree = parent_tree = await repo.tree_of(onto)
        if landed:
            tree = await self._without_work(record, landed, onto)
        tree = await self.ticks.marked_tree(tree, [task] if task else [], "todo")
        if tree == parent_tree:
            return onto
        style = await CommitStyle.detect(repo)
        message = style.revert_message(record.title, landed) if landed else style.tick_message([record.id])
        return await commit_as_user(repo, tree, onto, message, sign=project.sign)

    async def _without_work(self, record: TaskRecord, landed: str, onto: str) -> str:
        """The task's own change is taken back, as `landed` may be a squash of several."""
        repo, work = self.project.repo, record.work
        if work and await repo.resolve(work.commit):
            before, after = work.base, work.commit
        else:
            before = (await repo.commit(landed)).parents[0]
            without_tick = await without_paths(repo, before, landed, [self.project.plan_path])
            after = await repo.scratch_commit(without_tick, before, record.id)
        merged = await Dependencies(self.environment).merge(after, before, onto)
        if merged.conflicts:
            later = await repo.git("log", "--format=%h %s", f"{landed}..{onto}", "--", *merged.conflicts)
            paths, commits = listed(sorted(merged.conflicts)), listed(later.splitlines(), 10)
            raise SetupError(f"Later work builds on {record.id} in {paths}: {commits}. Nothing was changed.")
        return merged.tree

    async def _gate(self, old: str, new: str) -> None:
        project, rules = self.project, Rules(self.project.config.allow_known_failures)
        if new == old:
            return
        verifying = TaskGates(project.repo, project.config, project.gates).verifying(self._commands_of_others())
        async with open_runner(self.environment, project.gates) as runner:
            gates = Gates(project.repo, runner, self.store, 0, self.emit, gates=project.gates)
            change = Change(key=Key(""), base=old, commit=new, removal_is_screened=True)
            ids = [record.id for record in self.records.values()]
            blame = Blame(gates, rules, None, lambda _: None)
            judgement = await blame.judge(Target(old, verifying), Target(new, verifying), change, "candidate", ids)
        # An old `Verify:` command may have come to fail long since.
        names = {each.gate.name for each in verifying}
        report = GateReport(results=[result for result in judgement.report.results if result.name not in names])
        if judgement.failures or not rules.may_land(Target(new), report, judgement.parent_report):
            failed = judgement.failures or [result for result in report.results if not result.passed]
            raise CodexWorkerError(f"Without {self._names}, {'; '.join(map(outcome_of, failed))}. Nothing was changed.")

    def _commands_of_others(self) -> set[str]:
        """The `Verify:` commands of the done tasks that shared a run with these, whose ticks have to stay true."""
        runs = {run for record in self.records.values() for run in record.runs}
        done = (each for each in self.store.tasks() if each.state == "done" and runs.intersection(each.runs))
        return {command for each in done if each.key not in self.records for command in each.verify}

    async def _land(self, old: str, new: str, tasks: list[Task]) -> None:
        project, store = self.project, self.store
        keep = await self.ticks.kept_when_landing(old, new, edits_plan=False)
        landing = Landing(branch=project.branch, old=old, new=new, commits={}, keep=keep)

        def begin() -> None:
            # The tick goes first. If the revert then does not land, the next run puts it back.
            if self.ticks.places.in_checkout:
                project.plan_file.mark({task.key: "todo" for task in tasks}, reopen=True)
            store.set_landing(landing)

        outcome = await land(project.repo, project.branch, old, new, begin=begin, keep=keep)
        store.set_landing(None)
        if isinstance(outcome, Moved):
            raise CodexWorkerError(f"{project.branch} has moved meanwhile. Run the same command again.")
        if isinstance(outcome, Obstructed):
            raise CodexWorkerError(f"Nothing was undone, as {outcome.why}.")

    @property
    def _names(self) -> str:
        return listed([record.id for record in self.records.values()], 20)
