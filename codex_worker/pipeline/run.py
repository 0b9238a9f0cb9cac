"""The loop of one run. Whatever changes rings its bell, and it looks again."""

from dataclasses import dataclass
from itertools import count, islice

import anyio

from codex_worker.concurrency import Bell, background
from codex_worker.pipeline.admission import Admission
from codex_worker.pipeline.commands.decision_handler import DecisionHandler
from codex_worker.pipeline.dispatcher import Dispatcher
from codex_worker.pipeline.merge.merger import Merger
from codex_worker.pipeline.merge.red_stack import RedStack
from codex_worker.pipeline.merge.ticks import Ticks
from codex_worker.pipeline.pauses import Stop
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task.active import Tasks
from codex_worker.pipeline.worker.pool import SPARE_WORKERS, WorkerPool
from codex_worker.pipeline.worker.setup import TurnSetup

POLL = 0.1  # seconds; only other processes' decisions and edits wait for this, never a task
POLLS_PER_GIT_CHECK = 20


@dataclass
class Run:
    state: RunState
    tasks: Tasks
    admission: Admission
    decisions: DecisionHandler
    dispatcher: Dispatcher
    merger: Merger
    red_stack: RedStack
    workers: WorkerPool
    setup: TurnSetup
    ticks: Ticks
    stop: Stop
    bell: Bell

    async def to_the_end(self) -> None:
        """Go on until no task can, and no decision is waiting."""
        async with background(self.merger.serve, self._poll):
            try:
                self.dispatcher.open()
                await self._loop()
            finally:
                self.dispatcher.close()

    async def _loop(self) -> None:
        while True:
            await self.admission.follow_plan()
            await self.decisions.carry_out_all()
            if not self.stop.reason:
                self._use_workers()
            if not self._is_idle:
                await self.bell.wait()
            elif not (await self._find_more_work() or self._has_news):
                return  # whoever posts a decision from now on waits for our lock, and carries it out themselves

    @property
    def _has_news(self) -> bool:
        return bool(self.state.store.decisions()) or self.admission.watch.is_behind

    def _use_workers(self) -> None:
        # With known failures allowed, a worker has to be told which they are.
        if self.merger.knows_base or not self.merger.rules.allow_known_failures:
            self.dispatcher.start_turns()
        self._make_spares()

    @property
    def _is_idle(self) -> bool:
        if self.dispatcher.running:
            return False
        # The base's gate is only good to know, and keeps no run alive that has nothing else to do.
        has_work = self.merger.queue.changes or (self.dispatcher.scheduler.requests and not self.stop.reason)
        return self.merger.is_idle or not (has_work or self.merger.lander.lock.locked())

    async def _find_more_work(self) -> bool:
        """Nothing is running. Look once more at all that was left waiting, and say whether anything has changed."""
        merger, lander = self.merger, self.merger.lander
        if await merger.follow_branch() or await lander.retry_obstructed() or self._has_news or not self._is_idle:
            return True
        if lander.waits_for_files:
            lander.give_up_on_obstructed()
            return True
        if self.stop.reason:
            return False
        return bool(self.dispatcher.scheduler.requests) or self.red_stack.resolve()

    def _make_spares(self) -> None:
        """Unless that would slow the workers that are starting now."""
        if self.dispatcher.scheduler.starting or not self.workers.wants_spares:
            return
        ranked = (self.tasks[key] for key in self.tasks.graph.by_urgency if key not in self.dispatcher.running)
        unbegun = (task for task in ranked if task.record.state == "pending" and not task.record.work)
        specs = [self.setup.first_spec(task.assignment) for task in islice(unbegun, SPARE_WORKERS)]
        self.workers.make_spares(specs, self.merger.queue.tip.commit)

    async def _poll(self) -> None:
        for number in count(1):
            await anyio.sleep(POLL)
            if self._has_news:
                self.bell.ring()
            if number % POLLS_PER_GIT_CHECK == 0:
                await self.merger.lander.retry_obstructed()
                await self.merger.follow_branch()
                self.bell.ring()
