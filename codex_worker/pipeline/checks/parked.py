"""The gate runs that a change needs outside the merge queue: its replay and, while it is parked, its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from codex_worker.concurrency import both
from codex_worker.gates import Dependencies
from codex_worker.pipeline.checks.blame import Blame
from codex_worker.pipeline.checks.changes import Conflict, Culprit
from codex_worker.pipeline.checks.failures import Rules, outcome_of
from codex_worker.pipeline.checks.replay import Replays
from codex_worker.pipeline.checks.send_backs import SendBacks
from codex_worker.pipeline.merge.merger import Merger
from codex_worker.pipeline.merge.stacking import Stacker
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import ActiveTask
from codex_worker.pipeline.task.steps import ScreenedChange


@dataclass
class Checks:
    blame: Blame
    replays: Replays
    rules: Rules
    merger: Merger
    stacker: Stacker
    packages: Dependencies
    send_backs: SendBacks

    async def prefetch(self, task: ActiveTask) -> None:
        """Start the runs now, side by side, though their verdicts have to wait for those of others."""
        progress, screened, ids = task.progress, _screened(task), [task.record.id]

        async def gate() -> None:
            if task.situation.is_parked:
                with self._taking_a_slot():
                    await self.blame.first_run(screened.target, "alone", ids)

        async def replay() -> None:
            if screened.replay_paths:
                with self._taking_a_slot():
                    await self.replays.start(screened.parent, screened.target, screened.replay_paths, ids)

        await both(gate, replay)
        progress.prefetched = True

    async def check(self, task: ActiveTask) -> on.TaskEvent | None:
        """Gate a change on the branch plus its own dependencies."""
        screened = _screened(task)
        change = screened.change
        if screened.conflicts:
            return await self._conflict(task)
        if not (change.paths or change.gates):
            return on.GatesPassed(())
        with self._taking_a_slot():
            judgement = await self.blame.judge(screened.parent, screened.target, change, "alone", [task.record.id])
        if judgement.failures:
            culprit = Culprit(judgement.failures, screened.target, task.record.merge_with)
            return self.send_backs.for_failure(change, culprit, merged=screened.parent.commit != change.base)
        return on.GatesPassed(tuple(map(outcome_of, judgement.report.results)))

    async def replay(self, task: ActiveTask) -> on.Replayed:
        """While the change is red itself, a replay may hide behind that. It is then repeated in the green sum."""
        progress, screened = task.progress, _screened(task)
        in_sum = progress.landable_in if progress.replay_tried else None
        target = in_sum or screened.target
        with self._taking_a_slot():
            result = await self.replays.judge(screened.parent, target, screened.replay_paths, [task.record.id])
        progress.replay_tried = True
        if in_sum or not result.own_report:
            return on.Replayed(result.findings, conclusive=True)
        queue = self.merger.queue
        conclusive = self.rules.may_land(target, result.own_report, queue.reports.get(queue.tip))
        return on.Replayed(result.findings, conclusive)

    async def _conflict(self, task: ActiveTask) -> on.SentBack | None:
        progress, change = task.progress, _screened(task).change
        if not (base := await self.stacker.base_for(task)):
            return None
        merged = await self.packages.merge(change.base, change.commit, base.target.commit)
        if not merged.conflicts:  # no longer
            progress.screened = None
            return None
        return self.send_backs.for_conflict(Conflict(merged.conflicts, task.record.merge_with))

    @contextmanager
    def _taking_a_slot(self) -> Iterator[None]:
        self.merger.lend_slots(1)
        try:
            yield
        finally:
            self.merger.lend_slots(-1)


def _screened(task: ActiveTask) -> ScreenedChange:
    assert task.progress.screened
    return task.progress.screened
