"""Keeps what is being done for each task in line with what is due for it. The one owner of scheduling state."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import anyio
from anyio.abc import TaskGroup

from codex_worker.pipeline.containment import contain
from codex_worker.pipeline.merge.merger import Merger
from codex_worker.pipeline.pauses import Stop, Stopped
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import ActiveTask, Tasks
from codex_worker.pipeline.task.steps import ENDED, Progress, Standing, Step
from codex_worker.pipeline.worker.saving import require_disk_space
from codex_worker.pipeline.worker.scheduler import Request, Scheduler
from codex_worker.pipeline.worker.turns import Slot
from codex_worker.records import Key, TaskRecord
from codex_worker.repo.repository import Repository

StepRunner = Callable[[ActiveTask], Awaitable[on.TaskEvent | None]]


@dataclass(frozen=True)
class _Running:
    step: Step
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)


def is_untouched(record: TaskRecord) -> bool:
    """Whether no worker has done anything for it yet."""
    return record.state == "pending" and not (record.answer or (record.work and not record.work.is_empty))


@dataclass
class Dispatcher:
    repo: Repository
    state: RunState
    tasks: Tasks
    scheduler: Scheduler
    merger: Merger
    stop: Stop
    group: TaskGroup
    take_turn: Callable[[Slot, ActiveTask], Awaitable[None]]
    runners: Mapping[Step, StepRunner]
    on_done: Callable[[ActiveTask], None]
    wake_run: Callable[[], None]
    running: dict[Key, _Running] = field(init=False, default_factory=dict)
    _suspended: set[Key] = field(init=False, default_factory=set)
    _is_open: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        self.state.on_change = self.tasks.changed
        self.tasks.listener = self._reconcile
        self.stop.subscribe(lambda: self.tasks.changed(*self.running))
        self.stop.subscribe(self.wake_run)

    def start_turns(self) -> None:
        for key in self.scheduler.grant():
            task = self.tasks[key]
            self._start(task, "turn", partial(self.take_turn, self._slot(task)))

    @asynccontextmanager
    async def suspended(self, keys: Collection[Key]) -> AsyncIterator[None]:
        """Within the block, nothing runs or lands for these tasks. A landing that is under way ends first."""
        async with self.merger.lander.lock:
            self._suspended.update(keys)
            self.tasks.changed(*keys)
        try:
            for running in [self.running[key] for key in keys if key in self.running]:
                await running.ended.wait()  # a turn saves its work first
            yield
        finally:
            self._suspended.difference_update(keys)
            self.tasks.changed(*keys)

    def open(self) -> None:
        self._is_open = True
        self.tasks.changed(*self.tasks)

    def close(self) -> None:
        """Start nothing more, and leave the records as they are."""
        self._is_open = False

    def _reconcile(self, task: ActiveTask) -> None:
        if not self._is_open:
            return
        key, tasks = task.key, self.tasks
        theirs = (tasks[dependency].standing for dependency in tasks.graph.dependencies[key])
        task.dependencies = Standing.of_all([task.outside, *theirs])
        self._drop_outdated_verdicts(task)

        if running := self.running.get(key):
            if self._is_obsolete(task, running.step):
                running.scope.cancel()
        else:
            self._advance(task)

        situation = task.situation
        self.merger.offer(key, None if key in self._suspended else situation.offer())
        if not situation.heads_for_queue:
            self.merger.release(key)
        if (standing := situation.standing()) != task.standing:
            task.standing = standing
            tasks.changed(*tasks.graph.dependants[key])
            if task.record.state == "done":
                self.on_done(task)

    def _drop_outdated_verdicts(self, task: ActiveTask) -> None:
        work = task.record.work
        if task.dependencies.revising:
            self.state.apply(task.key, on.DependencyRevised())
            task.progress = Progress()
        elif task.progress.screened and not (work and work.accepted):
            task.progress = Progress()

    def _is_obsolete(self, task: ActiveTask, step: Step) -> bool:
        record, theirs = task.record, task.dependencies
        if task.key in self._suspended or record.state in ENDED:
            return True
        if step == "turn":  # once begun it goes on, and its work is merged onto whatever comes of the others
            return record.state != "working" and bool(self.stop.reason or theirs.missing or theirs.failure)
        if not (record.work and record.work.accepted):
            return True
        if step == "review" and not record.work.is_empty:  # it is about the change's own diff
            return False
        return theirs.revising or bool(theirs.failure) or (step != "screen" and not task.progress.screened)

    def _advance(self, task: ActiveTask) -> None:
        key = task.key
        step = None if key in self._suspended else task.situation.next_step()
        status = None if key in self._suspended else task.situation.status()
        if status and self._may_apply(task, status):
            self.state.apply(key, status)

        self.scheduler.requests.pop(key, None)
        if step != "screen":
            self.scheduler.release(key)
        if step == "turn":
            self.scheduler.requests[key] = self._request(task)
        elif step:
            self._start(task, step, self.runners[step])
        self.wake_run()

    def _may_apply(self, task: ActiveTask, status: on.StatusEvent) -> bool:
        if isinstance(status, on.Finished):
            return not self.merger.lander.plan_watch.is_behind
        # After a stop, a task that had not begun is not blocked by those that were cut short.
        return not (isinstance(status, on.Blocked) and self.stop.reason and is_untouched(task.record))

    def _request(self, task: ActiveTask) -> Request:
        record = task.record
        return Request(
            errors=record.retries.get("pause", 0) if self.state.run.pauses else 0,
            would_wait=task.dependencies.parked,
            is_new=not record.work,
            rank=self.tasks.graph.rank[task.key],
            owns=task.assignment.task.owns,
        )

    def _slot(self, task: ActiveTask) -> Slot:
        key, scheduler = task.key, self.scheduler

        def then_wake(action: Callable[[Key], None]) -> Callable[[], None]:
            def callback() -> None:
                action(key)
                self.wake_run()

            return callback

        queued = ((other, self.tasks[other].assignment.task.owns) for other in self.merger.queue.changes)
        # The worker is kept for a moment if a dependant, which is likely to be more urgent, is about to want it.
        finished = scheduler.starting.discard if self.tasks.graph.dependants[key] else scheduler.free_worker
        return Slot(
            beside=scheduler.overlapping(task.assignment.task.owns, queued),
            under_way=then_wake(scheduler.starting.discard),
            finished=then_wake(finished),
            release=then_wake(scheduler.release),
        )

    def _start(self, task: ActiveTask, step: Step, runner: StepRunner) -> None:
        running = self.running[task.key] = _Running(step)
        self.group.start_soon(self._run_step, task, running, runner)

    async def _run_step(self, task: ActiveTask, running: _Running, runner: StepRunner) -> None:
        event: on.TaskEvent | None = None
        try:
            with running.scope:
                await anyio.lowlevel.checkpoint_if_cancelled()
                event = await runner(task)
        except Stopped:
            task.progress.stuck = on.Waiting()
        except Exception as error:
            why = contain(error, self.repo, self.state.store.log_folder(self.state.run.id))
            event = on.Failed("internal_error", why)
        if isinstance(event, on.SentBack):
            require_disk_space(self.repo)

        with self.tasks.batch():
            del self.running[task.key]
            if event and not running.scope.cancel_called:
                self.state.apply(task.key, event)
            if task.record.state == "working":
                self.state.apply(task.key, on.Interrupted())
            self.tasks.changed(task.key)
        running.ended.set()
