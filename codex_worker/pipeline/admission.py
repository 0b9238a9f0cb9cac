"""Which tasks are in a run. It follows the plan as its owner edits it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from codex_worker.errors import SetupError
from codex_worker.events import Notice
from codex_worker.options import RunOptions
from codex_worker.pipeline.checks.task_gates import TaskGates
from codex_worker.pipeline.dispatcher import Dispatcher
from codex_worker.pipeline.merge.ticks import Ticks
from codex_worker.pipeline.plan_watch import PlanWatch
from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task.active import ActiveTask, Tasks
from codex_worker.pipeline.task.assignment import Assignment, Dependency
from codex_worker.pipeline.task.identity import Identities
from codex_worker.pipeline.task.steps import Standing
from codex_worker.pipeline.task.transitions import Limits, transition
from codex_worker.pipeline.worker.saving import keep_under_new_key
from codex_worker.plan import Plan
from codex_worker.records import Key, RunRecord, TaskRecord

Needs = dict[Key, Collection[Dependency]]
"""For each task that the run takes, its dependencies, in the run or not."""


@dataclass
class Admission:
    project: Project
    state: RunState
    tasks: Tasks
    dispatcher: Dispatcher
    ticks: Ticks
    task_gates: TaskGates
    watch: PlanWatch
    _selections: dict[RunOptions, set[Key]] = field(init=False, default_factory=dict)
    """The tasks that were asked for, by the options of the run that first took them."""
    _takes_new_tasks: bool = field(init=False, default=False)

    async def begin(self, earlier: RunRecord | None) -> Plan | None:
        """Take what the run's options select, or what is left of an `earlier` run."""
        project, options, state = self.project, self.project.options, self.state
        plan = await self._reopen_undone(project.read_plan(options))
        assignments = project.assign(plan, options, only=earlier.keys if earlier else None)
        self._selections[options] = {assignment.key for assignment in assignments}
        self._takes_new_tasks = not (earlier or options.tasks or options.task)
        await self._admit(plan, assignments)
        resumed = earlier or self._cut_short()
        if resumed:
            self._carry_over(resumed)
        state.keep_in_order([*(resumed.keys if resumed else ()), *self.tasks])
        return plan

    async def follow_plan(self) -> None:
        """Take in the user's edits, if there are any."""
        watch = self.watch
        if not watch.file.edited():
            return
        was_behind = watch.is_behind
        watch.is_foreign = not await self.ticks.is_own_copy()
        if watch.is_foreign and not was_behind:
            return
        with self._reading():
            try:
                plan = None if watch.is_foreign else watch.file.read()
                if plan and plan.tasks:  # an editor may empty the file for a moment
                    await self._admit(plan, self._assign(plan))
            except SetupError as error:
                self.state.warn(f"The run keeps to the plan as it was. {error}")

    async def bring_in(self, record: TaskRecord) -> None:
        """Take a task of an earlier run that the PM has decided on, and those that wait for it."""
        store = self.state.store
        run = store.run(record.runs[-1])
        assert run
        others = filter(None, map(store.task, run.keys))
        waiting = [other.key for other in others if record.id in other.behind_holds or record.key in other.depends]
        with self._reading():
            self.project.reassign(record, store)
            self._selections.setdefault(run.options, set()).update([record.key, *waiting])
            plan = self.project.read_plan(run.options)
            await self._admit(plan, self._assign(plan))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self.watch.reading():
                yield
        finally:  # whatever was about to be ticked has waited for this
            self.tasks.changed(*self.tasks)
            self.dispatcher.merger.wake()

    def _carry_over(self, resumed: RunRecord) -> None:
        """Its finished tasks stay in the summary, and their `Verify:` commands in force."""
        state = self.state
        records = filter(None, map(state.store.task, resumed.keys))
        finished = [record for record in records if record.state == "done"]
        for record in finished:
            state.enter(record)
        carried = replace(state.run, flaky=resumed.flaky, update_commands=resumed.update_commands)
        state.save_run(replace(carried, pull_request=resumed.pull_request))
        waived = {command for record in finished for command in record.waived}
        commands = {command for record in finished for command in record.verify} - waived
        self.dispatcher.merger.queue.require(self.task_gates.verifying(commands))

    def _cut_short(self) -> RunRecord | None:
        """The run before this one, if it died or was stopped, and this is the same command."""
        run = self.state.run
        last = self.state.store.run(run.id - 1)
        is_same = last and (last.options, last.branch) == (run.options, run.branch)
        return last if last and is_same and (last.ended is None or last.stopped) else None

    def _assign(self, plan: Plan | None) -> list[Assignment]:
        project = self.project
        for task in plan.tasks if plan else ():
            if self._takes_new_tasks and task.runs_unasked:
                self._selections[project.options].add(project.key_of(task))
        for new_key, old_key in self._retitled(plan).items():
            next(keys for keys in self._selections.values() if old_key in keys).add(new_key)
        assignments: dict[Key, Assignment] = {}
        for options, keys in self._selections.items():
            for assignment in project.assign(plan, options, only=keys):
                assignments.setdefault(assignment.key, assignment)
        return list(assignments.values())

    def _retitled(self, plan: Plan | None) -> dict[Key, Key]:
        """A new title gives a task a new key. Returns the old key of each, known by its id."""
        if not plan:
            return {}
        listed = {self.project.key_of(task): task for task in plan.tasks}
        vanished = self._unfinished_outside(listed)
        new = ((key, task) for key, task in listed.items() if task.open and key not in self.tasks)
        return {key: vanished[task.id] for key, task in new if task.id in vanished}

    def _unfinished_outside(self, listed: Collection[Key]) -> dict[str, Key]:
        """By id, the run's unfinished tasks that came from the plan and are no longer in it."""
        unfinished = (task for task in self.tasks.values() if task.assignment.plan and task.record.state != "done")
        return {task.record.id: task.key for task in unfinished if task.key not in listed}

    async def _take_over(self, assignment: Assignment, old_key: Key) -> TaskRecord:
        """The record of a task that was retitled, under its new key."""
        record = replace(self.state[old_key], key=assignment.key)
        await keep_under_new_key(self.project.repo, old_key, assignment.key)
        return transition(record, assignment.description, Limits())

    async def _admit(self, plan: Plan | None, assignments: list[Assignment]) -> None:
        """Make these the run's tasks, each from where the store says it is."""
        state, project = self.state, self.project
        identities = Identities(project, state.store, plan, await self.ticks.branch_plan(project.start))
        joining = await self._joining(assignments, identities)
        records = state.records | joining
        needs = {each.key: _needs(each, records[each.key]) for each in assignments}
        standings = await self._outside_standings(needs, plan, identities)

        leaving = [key for key in self.tasks if key not in needs]
        retitled = {new: old for new, old in self._retitled(plan).items() if new in needs}
        async with self.dispatcher.suspended(leaving), self.dispatcher.merger.lander.lock:
            for assignment in assignments:
                if old_key := retitled.get(assignment.key):
                    joining[assignment.key] = await self._take_over(assignment, old_key)
            with self.tasks.batch(), state.store.transaction():
                self._update_records(assignments, joining, leaving)
                for old_key in retitled.values():
                    state.store.forget(old_key)
                self._replace_tasks(assignments, needs, standings)

    async def _joining(self, assignments: list[Assignment], identities: Identities) -> dict[Key, TaskRecord]:
        """The records of those that are not in the run yet."""
        state = self.state
        joining: dict[Key, TaskRecord] = {}
        reopened: set[Key] = set()
        for assignment in assignments:
            if assignment.key not in state.records or _was_reworded_since_done(state[assignment.key], assignment):
                record = joining[assignment.key] = await identities.record_for(assignment, reopened)
                if record.state != "done":
                    reopened.add(record.key)
        return joining

    async def _outside_standings(self, needs: Needs, plan: Plan | None, identities: Identities) -> dict[Key, Standing]:
        outside = {each.key: each for needed in needs.values() for each in needed if each.key not in needs}
        return {key: await self._standing(each, plan, identities) for key, each in outside.items()}

    def _replace_tasks(self, assignments: list[Assignment], needs: Needs, standings: dict[Key, Standing]) -> None:
        tasks = [self._active(each, needs[each.key], standings) for each in assignments]
        edges = {key: tuple(each.key for each in needed if each.key in needs) for key, needed in needs.items()}
        self.tasks.replace_all(tasks, edges)

    def _update_records(
        self, assignments: list[Assignment], joining: dict[Key, TaskRecord], leaving: list[Key]
    ) -> None:
        state = self.state
        for key in leaving:
            if state[key].state != "done":
                state.leave(key)
        for assignment in assignments:
            if record := joining.get(assignment.key):
                state.enter(record)
                if record.state == "done":
                    state.emit(Notice(task=record.id, text="It was done before. To have it done again, reword it."))
            else:
                state.apply(assignment.key, assignment.description)

    def _active(
        self, assignment: Assignment, needs: Iterable[Dependency], standings: dict[Key, Standing]
    ) -> ActiveTask:
        task = self.tasks.get(assignment.key) or ActiveTask(assignment, self.state)
        before, now = task.assignment.task, assignment.task
        if (before.owns, before.allow) != (now.owns, now.allow):
            task.forget_screening()
        task.assignment = assignment
        theirs = [standings[each.key] for each in needs if each.key in standings]
        if now.unresolved:
            theirs.append(Standing(failure=f"it depends on {', '.join(now.unresolved)}, which names no task"))
        task.outside = Standing.of_all(theirs)
        return task

    async def _standing(self, dependency: Dependency, plan: Plan | None, identities: Identities) -> Standing:
        """That of a dependency which the run has not taken."""
        task = dependency.task
        state: str = task.state
        if task.open and (assignments := self.project.assign(plan, RunOptions(), only=[dependency.key])):
            state = (await identities.record_for(assignments[0])).state
        if state == "done":
            return Standing()
        if state == "review":
            return replace(Standing.without_work(task.id), holds=frozenset([task.id]))
        why = "is work for a person" if task.manual else "is neither done nor in this run"
        return replace(Standing.without_work(task.id), failure=f"it depends on {task.id}, which {why}")

    async def _reopen_undone(self, plan: Plan | None) -> Plan | None:
        """A tick is true, so it does not outlive its commit."""
        project, store = self.project, self.state.store
        if not (plan and self.ticks.places.in_checkout and project.branch == project.checked_out):
            return plan
        if not (undone := await Identities(project, store, plan).undone(plan)):
            return plan
        project.plan_file.mark({task.key: "todo" for task in undone}, reopen=True)
        for task in undone:
            store.forget(project.key_of(task))
            self.state.warn(f"{task.id} is open again, as its commit was reverted or reset away.")
        return project.plan_file.read()


def _was_reworded_since_done(record: TaskRecord, assignment: Assignment) -> bool:
    return record.state == "done" and record.brief != assignment.description.brief


def _needs(assignment: Assignment, record: TaskRecord) -> Collection[Dependency]:
    """Work that was built on another task's does not land without it, even in a run that selects it alone."""
    built_on = record.work.built_on if record.work else ()
    return (*assignment.depends, *(each for each in assignment.follows if each.task.id in built_on))
