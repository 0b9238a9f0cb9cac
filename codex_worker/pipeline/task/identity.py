"""Whether a task that is open in the plan is one that the store remembers, and whether its work is still there."""

import re
from collections.abc import Collection

from codex_worker.options import ReviewMode
from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.assignment import Assignment
from codex_worker.pipeline.task.graph import post_order
from codex_worker.pipeline.task.transitions import Limits, transition
from codex_worker.plan import Plan, Task
from codex_worker.records import Key, RunRecord, TaskRecord
from codex_worker.repo.history import find_landed
from codex_worker.store import Store

_STRICTNESS: dict[ReviewMode, int] = {"none": 0, "codex": 1, "claude": 1, "pm": 2}


class Identities:
    def __init__(self, project: Project, store: Store, plan: Plan | None, branch_plan: Plan | None = None) -> None:
        """`branch_plan` is the branch's own copy of the plan, where that holds the ticks."""
        self._project = project
        self._store = store
        self._latest_runs: dict[Key, int] = {}
        self._planned = {project.key_of(task) for task in plan.tasks} if plan else set()
        self._titles = {task.headings[0] for task in plan.tasks if task.headings} if plan else set()
        ticked = (task for task in branch_plan.tasks if task.state == "done") if branch_plan else ()
        self._ticked_on_branch = set(map(_whole_text, ticked))

    async def record_for(self, assignment: Assignment, reopened: Collection[Key] = ()) -> TaskRecord:
        """The record with which the task enters a run. `reopened` are tasks that are known not to be done."""
        record = self._store.task(assignment.key)
        if record and record.state == "done":
            record = await self._if_still_done(record, assignment, reopened)
        elif record and assignment.plan and self._is_of_another_plan(record, assignment):
            record = None
        elif record:
            record = self._without_stale_verdicts(record)
        record = record or TaskRecord(key=assignment.key, id=assignment.task.id, title=assignment.task.title)
        record = transition(record, assignment.description, Limits())
        if record.state != "done" and _whole_text(assignment.task) in self._ticked_on_branch:
            return transition(record, on.Finished(None), Limits())
        return record

    async def landed_commit(self, record: TaskRecord) -> str | None:
        """The commit that holds a done task's work on the branch, which people may have rebased or squashed."""
        assert record.landed
        base, commit = (record.work.base, record.work.commit) if record.work else (f"{record.landed}^", record.landed)
        repo, branch = self._project.repo, self._project.branch
        return await find_landed(repo, branch, key=record.key, landed=record.landed, base=base, commit=commit)

    async def undone(self, plan: Plan) -> list[Task]:
        """The ticked tasks whose commits on this branch have been reverted or reset away."""
        project = self._project
        ticked = {project.key_of(task): task for task in plan.tasks if task.state == "done"}
        records = [record for key in ticked if (record := self._store.task(key)) and record.landed]
        doubtful = await self._doubtful({record.landed for record in records if record.landed})
        undone = []
        for record in records:
            if record.landed not in doubtful or self._last_run(record).branch != project.branch:
                continue
            if commit := await self.landed_commit(record):
                self._store.save(transition(record, on.Finished(commit), Limits()))
            else:
                undone.append(ticked[record.key])
        return undone

    async def _doubtful(self, commits: set[str]) -> set[str]:
        """Those that are not on the branch, or that a revert names. Two git calls serve for any number."""
        first_run = self._store.run(1)
        if not (commits and first_run):
            return set()
        git, branch = self._project.repo.git, f"refs/heads/{self._project.branch}"
        listed = "\n".join([*commits, f"^{branch}\n"]).encode()
        absent = (await git("rev-list", "--ignore-missing", "--stdin", input=listed)).split()
        since = f"--since=@{int(first_run.started) - 1}"
        reverts = await git("log", since, "--format=%B", "--grep=^This reverts commit", branch, "--")
        return commits.intersection([*absent, *re.findall(r"This reverts commit (\w+)", reverts)])

    async def _if_still_done(
        self, record: TaskRecord, assignment: Assignment, reopened: Collection[Key]
    ) -> TaskRecord | None:
        """When in doubt the task is new work, which costs a turn. The other mistake is a false tick."""
        if not self._is_same_task(record, assignment):
            return None
        if record.landed:
            commit = await self.landed_commit(record)
            record = transition(record, on.Finished(commit), Limits())
            is_there = commit is not None
        elif not record.work:  # its tick was read from the branch, which is asked again
            is_there = False
        else:  # the verdict was on that branch, and on the work of its dependencies
            is_there = self._last_run(record).branch == self._project.branch
            is_there &= not any(dependency.key in reopened for dependency in assignment.depends)
        return record if is_there and not self._is_repeated(record, assignment) else None

    def _without_stale_verdicts(self, record: TaskRecord) -> TaskRecord:
        project, run = self._project, self._last_run(record)
        if run.branch != project.branch or self._missed_a_run(record):
            record = transition(record, on.DependencyRevised(), Limits())
        if run.review and _STRICTNESS[project.config.review] > _STRICTNESS[run.review]:
            record = transition(record, on.ReviewTightened(), Limits())
        return record

    def _is_of_another_plan(self, record: TaskRecord, assignment: Assignment) -> bool:
        """A task may be moved, and headings renamed. With its title and its other tasks gone, a plan is a new one."""
        path, *headings = record.place or (assignment.plan_path,)
        if path != assignment.plan_path:
            return True
        has_title = not headings or headings[0] in self._titles
        return not has_title and self._planned.isdisjoint(set(self._last_run(record).keys) - {record.key})

    def _missed_a_run(self, record: TaskRecord) -> bool:
        """Whether a dependency has been in a later run without it, and so may have been revised."""
        if not (record.work and record.work.built_on):
            return False
        return max(map(self._latest_run_from, record.depends), default=0) > record.runs[-1]

    def _latest_run_from(self, start: Key) -> int:
        """The latest run of this task, or of any that it depends on."""
        latest = self._latest_runs

        def unvisited(key: Key) -> list[Key]:
            record = self._store.task(key)
            return [other for other in record.depends if other not in latest] if record else []

        for key in post_order([start] if start not in latest else [], unvisited):
            record = self._store.task(key)
            latest[key] = max([record.runs[-1], *(latest.get(other, 0) for other in record.depends)]) if record else 0
        return latest[start]

    def _is_same_task(self, record: TaskRecord, assignment: Assignment) -> bool:
        now, run = assignment.description, self._last_run(record)
        if record.brief != now.brief:
            return False
        if not assignment.plan:
            return True
        others = set(run.keys) - {record.key}
        if others and others.isdisjoint(self._planned):  # the plan has been replaced by the next one
            return False
        if record.place in ((), now.place):
            return True
        # It was moved before it could be ticked: the plan's path and title are the same.
        return not run.options.update_plan and record.place[:2] == now.place[:2]

    def _is_repeated(self, record: TaskRecord, assignment: Assignment) -> bool:
        """The same `--task` is a new request once the branch has moved on, as "Update the changelog" would be."""
        if assignment.plan or self._project.options.add_to_plan:
            return False
        return self._project.start != (record.landed or (record.work and record.work.base))

    def _last_run(self, record: TaskRecord) -> RunRecord:
        run = self._store.run(record.runs[-1])
        assert run
        return run


def _whole_text(task: Task) -> tuple[object, ...]:
    """All that makes it this task, whether or not it and its steps are ticked."""
    return task.key, task.headings, re.sub(r"\[[xX]\]", "[ ]", task.body)
