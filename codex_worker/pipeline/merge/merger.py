"""Takes the merge queue's steps: merging in memory, starting and cancelling gates, and landing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import anyio
from anyio.abc import TaskGroup

from codex_worker.concurrency import Bell, task_group
from codex_worker.events import QueueChanged
from codex_worker.gates import Dependencies, GateReport, sandbox_advice
from codex_worker.pipeline.checks.blame import Blame
from codex_worker.pipeline.checks.changes import Candidate, Change, Culprit, Target
from codex_worker.pipeline.checks.failures import Rules, failures_in, listed, names_of, outcome_of
from codex_worker.pipeline.checks.send_backs import SendBacks
from codex_worker.pipeline.containment import contain
from codex_worker.pipeline.merge.committing import Committer
from codex_worker.pipeline.merge.landing import Lander
from codex_worker.pipeline.merge.queue import Cancel, Job, Merge, MergeQueue, Pass, Start, Step
from codex_worker.pipeline.pauses import Stopped
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import Tasks
from codex_worker.records import Key
from codex_worker.repo.repository import Repository


@dataclass
class Merger:
    repo: Repository
    queue: MergeQueue
    state: RunState
    tasks: Tasks
    blame: Blame
    rules: Rules
    packages: Dependencies
    committer: Committer
    lander: Lander
    send_backs: SendBacks
    slots: int
    on_rest: Callable[[], None]
    expects_more: Callable[[], bool]
    """Whether turns are still to come."""

    knows_base: bool = field(init=False, default=False)
    has_stopped: bool = field(init=False, default=False)
    """Something that it needs is paused, and the run no longer waits."""
    _bell: Bell = field(init=False, default_factory=Bell)
    _is_resting: bool = field(init=False, default=False)
    _is_landing: bool = field(init=False, default=False)
    _jobs: dict[Job, anyio.CancelScope] = field(init=False, default_factory=dict)
    _merging: dict[Key, anyio.CancelScope] = field(init=False, default_factory=dict)
    _shown: tuple[list[str], list[str]] = field(init=False, default=([], []))

    def offer(self, key: Key, change: Change | None) -> None:
        """Have the queue hold `change` for this task, or nothing."""
        if change == self.queue.changes.get(key):
            return
        if change:
            self.queue.offer(change)
        else:
            self.queue.withdraw(key)
            if key in self._merging:  # it may be waiting for a signature
                self._merging[key].cancel()
            self._wake_those_waiting_for(key)
        self.wake()

    def _wake_those_waiting_for(self, key: Key) -> None:
        name = self.state[key].id
        for other, task in self.tasks.items():
            if isinstance(stuck := task.progress.stuck, on.Waiting) and name in stuck.waits_for:
                task.progress.stuck = None
                self.tasks.changed(other)

    def release(self, key: Key) -> None:
        if self.queue.release(key):
            self.wake()

    def lend_slots(self, count: int) -> None:
        """Gates outside the queue take slots, or give them back."""
        self.slots -= count
        self.wake()

    async def follow_branch(self) -> bool:
        """Take in what the user has committed, and say whether they have."""
        if moved := await self.lander.follow_branch():
            if self.blame.is_waiting:
                self.blame.start_over()
            self.wake()
        return moved

    def send_back(self, culprit_key: Key, culprit: Culprit) -> None:
        change = self.queue.changes[culprit_key]
        parent = next(candidate.parent for candidate in self.queue.line if candidate.key == culprit_key)
        self.state.apply(culprit_key, self.send_backs.for_failure(change, culprit, merged=parent.commit != change.base))

    @property
    def is_idle(self) -> bool:
        return self._is_resting and not self._jobs and not self._is_landing

    def wake(self) -> None:
        self._is_resting = False
        self._bell.ring()

    async def serve(self) -> None:
        async with task_group() as jobs:
            while True:
                if step := self._next_step(jobs):
                    await self._take(step, jobs)
                    continue
                self._show()
                self._is_resting = True
                self.on_rest()
                await self._bell.wait()

    def _next_step(self, jobs: TaskGroup) -> Step | None:
        if self.has_stopped:
            return None
        if not self._is_landing and self.lander.due():
            self._is_landing = True
            jobs.start_soon(self._land)
        return self.queue.next(self.slots, anyio.current_time(), hurry=not self.expects_more())

    async def _take(self, step: Step, jobs: TaskGroup) -> None:
        match step:
            case Merge():
                await self._merge(step)
            case Start(job):
                self._jobs[job] = scope = anyio.CancelScope()
                jobs.start_soon(self._run_job, step, scope)
            case Cancel(job):
                self._jobs.pop(job).cancel()
            case Pass():
                self._pass(step)

    async def _merge(self, step: Merge) -> None:
        key = step.change.key
        try:
            with anyio.CancelScope() as self._merging[key]:
                if not await self.follow_branch():
                    await self._try_to_merge(step)
        except Stopped:
            self._stop()
        except Exception as error:
            why = contain(error, self.repo, self.state.store.log_folder(self.state.run.id))
            if self.queue.is_current(step):
                self.state.apply(key, on.Failed("internal_error", why))
        finally:
            del self._merging[key]

    async def _try_to_merge(self, step: Merge) -> None:
        change, onto = step.change, step.onto.commit
        merged = await self.packages.merge(change.base, change.commit, onto)
        if not merged.conflicts:
            commit = await self.committer.commit(self.tasks[change.key], merged.tree, onto)
            if self.queue.is_current(step):
                self.queue.merged(step, commit)
            return
        stack = self.queue.stack
        stack_top = stack[-1].target if stack else self.queue.tip
        on_stack = await self.packages.merge(change.base, change.commit, stack_top.commit)
        if not self.queue.is_current(step) or stack != self.queue.stack:
            return  # a verdict has come in meanwhile, so the next step merges again
        if conflict := self.queue.conflicted(change, merged.conflicts, on_stack.conflicts):
            self.state.apply(change.key, self.send_backs.for_conflict(conflict))
            self._wake_those_waiting_for(change.key)

    async def _run_job(self, step: Start, scope: anyio.CancelScope) -> None:
        job = step.job
        try:
            with scope:
                reports, culprit = await self._work_on(step)
        except Stopped:
            self._stop()
        if scope.cancel_called:
            return
        del self._jobs[job]
        self.queue.finished(job, reports)
        if culprit and step.covers[-1] in self.queue.line:
            self.send_back(step.covers[-1].key, culprit)
        self._note_base()
        self.wake()

    async def _work_on(self, step: Start) -> tuple[dict[Target, GateReport], Culprit | None]:
        target = step.job.target
        if step.job.kind == "base":
            return {target: await self.blame.baseline(target)}, None
        if step.covers[-1] not in self.queue.line:  # withdrawn before this job could begin
            return {}, None
        ids = self._ids(step.covers)
        if step.job.kind == "gate":
            return {target: await self.blame.first_run(target, "candidate", ids)}, None

        *ahead, red = step.covers
        judgement = await self.blame.judge(red.parent, target, self.queue.changes[red.key], "candidate", ids)
        reports = {red.parent: judgement.parent_report} if judgement.parent_report else {}
        merged_with = tuple(candidate.key for candidate in ahead)
        culprit = Culprit(judgement.failures, target, merged_with) if judgement.failures else None
        return reports | {target: judgement.report}, culprit

    def _pass(self, step: Pass) -> None:
        results = tuple(map(outcome_of, step.report.results))
        with self.tasks.batch():
            for key in step.keys:
                if step.may_land:
                    self.tasks[key].progress.landable_in = step.target
                self.state.apply(key, on.GatesPassed(results))
                self.tasks.changed(key)

    async def _land(self) -> None:
        try:
            await self.lander.land()
        except Stopped:
            self._stop()
        self._is_landing = False
        self._note_base()
        self.wake()

    def _stop(self) -> None:
        self.has_stopped = True
        while self._jobs:
            self._jobs.popitem()[1].cancel()
        self.wake()

    def _note_base(self) -> None:
        if not (report := self.queue.reports.get(self.queue.tip)):
            return
        self.knows_base = True
        names, run = names_of(failures_in(report.results)), self.state.run
        if names != run.base_failures:
            self.state.save_run(replace(run, base_failures=names))
        if not set(names) <= set(run.base_failures):
            self.state.warn(_red_base_notice(report, self.rules.may_land(self.queue.tip, report, report)))

    def _show(self) -> None:
        waiting = [self.state[change.key].id for change in self.queue.waiting]
        now = self._ids(self.queue.line), waiting
        if now != self._shown:
            self._shown = now
            self.state.emit(QueueChanged(line=now[0], waiting=waiting))

    def _ids(self, candidates: tuple[Candidate, ...] | list[Candidate]) -> list[str]:
        return [self.state[candidate.key].id for candidate in candidates]


def _red_base_notice(report: GateReport, may_land: bool) -> str:
    failed = [result for result in report.results if not result.passed]
    opening = f"The base already fails {listed(names_of(failures_in(failed)))}."
    if may_land:
        return f"{opening} Changes that add no failure will land."
    advice = sandbox_advice(report) or "Unless the plan is to fix that, see `codex-worker doctor`."
    if all(result.tests and result.tests.passed for result in failed):
        advice += " To land what adds no failure, run with --allow-known-failures."
    return f"{opening} Changes will land together once their sum is green. {advice}"
