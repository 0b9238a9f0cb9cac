"""What is due next for a task, from its record and the standing of its dependencies. Pure.

    turn -> screen -> gates -> replay -> review -> land -> tick
              |
              +-- dependants start from here

A change that can land is gated in the merge queue. One that is *parked*, because it or a dependency waits for a person,
is gated by itself on top of its dependencies.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from codex_worker.pipeline.checks.changes import Change, Target
from codex_worker.pipeline.checks.failures import listed
from codex_worker.pipeline.task import events as on
from codex_worker.records import Key, TaskRecord

Step = Literal["turn", "screen", "prefetch", "check", "replay", "review"]
"""`prefetch` starts gate runs whose verdict is needed later, and `check` gates a parked change."""

ENDED = ("done", "failed", "cancelled")


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How far tasks have come, as those that build on them need to know. The default is that of landed work."""

    unlanded: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """Those that have no work to build on yet."""
    revising: bool = False
    """One of them, or one further up, is with its worker."""
    failure: str | None = None
    """Why one of them cannot land in this run."""
    holds: frozenset[str] = frozenset()
    parked: bool = False
    checked: bool = True
    ready: bool = True
    expects_red: bool = False
    changes: frozenset[Key] = frozenset()
    """What has to be ahead of a dependant in the merge queue."""

    @classmethod
    def of_all(cls, standings: Iterable["Standing"]) -> "Standing":
        each = list(standings)
        return cls(
            unlanded=tuple(name for one in each for name in one.unlanded),
            missing=tuple(name for one in each for name in one.missing),
            revising=any(one.revising for one in each),
            failure=next((one.failure for one in each if one.failure), None),
            holds=frozenset().union(*(one.holds for one in each)),
            parked=any(one.parked for one in each),
            checked=all(one.checked for one in each),
            ready=all(one.ready for one in each),
            expects_red=any(one.expects_red for one in each),
            changes=frozenset().union(*(one.changes for one in each)),
        )

    @classmethod
    def without_work(cls, name: str) -> "Standing":
        return cls(unlanded=(name,), missing=(name,), checked=False, ready=False)


@dataclass(frozen=True, kw_only=True)
class ScreenedChange:
    """An accepted change, as it stood on top of its dependencies when the screen saw it."""

    change: Change
    parent: Target
    target: Target
    conflicts: bool = False
    """It does not merge there, so `parent` and `target` are the commits that its worker had."""
    replay_paths: tuple[str, ...] = ()
    needs_person: bool = False
    needs_queue: bool = True
    """False for a task that has nothing to commit and nothing to verify."""


@dataclass
class Progress:
    """What this run knows of a task's present work, besides its record."""

    screened: ScreenedChange | None = None
    prefetched: bool = False
    replay_tried: bool = False
    landable_in: Target | None = None
    """A candidate with this change in it that the branch could move to."""
    parked: on.Waiting | None = None
    """Why it stays out of the merge queue for now."""
    stuck: on.Waiting | on.Blocked | None = None
    """Why nothing is done for it at all."""


@dataclass(frozen=True)
class Situation:
    record: TaskRecord
    progress: Progress
    dependencies: Standing

    def next_step(self) -> Step | None:
        work, screened = self.record.work, self.progress.screened
        if not self._can_go_on:
            return None
        if not (work and work.accepted):
            return "turn"
        if not screened:
            return "screen"
        if not work.checked or (screened.conflicts and not self._is_queued):
            return self._gating_step(screened)
        if self._is_replay_due:
            return "replay"
        return "review" if work.held is None and not work.approved else None

    def status(self) -> on.StatusEvent | None:
        """What the task's state should be, while none of its steps is running. None leaves it as it is."""
        record, step = self.record, self.next_step()
        if record.state in ENDED:
            return None
        if isinstance(self.progress.stuck, on.Blocked):
            return self.progress.stuck
        if self.dependencies.failure:
            return on.Blocked("dependency", self.dependencies.failure)
        if step == "turn":  # a task that was sent back keeps its reason
            return on.Waiting() if record.state != "pending" or record.waits_for else None
        if step in (None, "screen") and (hold := self._hold):  # the screen runs again in every run
            return hold
        return on.Checking(self._behind_holds) if step or self._is_queued else self._resting_status()

    def offer(self) -> Change | None:
        """What the merge queue should hold for this task."""
        if not (self._is_queued and self.progress.screened):
            return None
        return replace(
            self.progress.screened.change,
            needs=self.dependencies.changes,
            follows_red=self.dependencies.expects_red,
            ready=self._is_ready,
        )

    def standing(self) -> Standing:
        record, screened, theirs = self.record, self.progress.screened, self.dependencies
        if record.state == "done":
            return Standing()
        holds = theirs.holds | {record.id} if record.state == "review" else theirs.holds
        if not (self._can_go_on and screened and record.work):
            failed = record.state in ("failed", "cancelled", "blocked")
            return replace(
                Standing.without_work(record.id),
                revising=theirs.revising or not (record.work and record.work.accepted),
                failure=f"it depends on {record.id}, which did not land" if failed else None,
                holds=holds,
            )
        return Standing(
            unlanded=(record.id,),
            holds=holds,
            parked=self.is_parked,
            checked=theirs.checked and record.work.checked,
            ready=self._is_ready,
            expects_red=theirs.expects_red or screened.change.expects_red,
            changes=frozenset([record.key]) if screened.needs_queue else theirs.changes,
        )

    @property
    def is_parked(self) -> bool:
        work, screened = self.record.work, self.progress.screened
        if self.dependencies.parked or self.progress.parked:
            return True
        return bool(work and screened and not work.approved and (work.held is not None or screened.needs_person))

    @property
    def heads_for_queue(self) -> bool:
        return self._can_go_on and not self.is_parked

    @property
    def _can_go_on(self) -> bool:
        theirs = self.dependencies
        return not (self.record.state in ENDED or self.progress.stuck or theirs.missing or theirs.failure)

    @property
    def _is_queued(self) -> bool:
        screened = self.progress.screened
        return self.heads_for_queue and bool(screened and screened.needs_queue)

    @property
    def _is_replayed(self) -> bool:
        work, screened = self.record.work, self.progress.screened
        return bool(work and screened and (work.replayed or not screened.replay_paths))

    @property
    def _is_ready(self) -> bool:
        work = self.record.work
        return bool(work and work.approved and work.checked and self._is_replayed and self.dependencies.ready)

    @property
    def _hold(self) -> on.Held | None:
        work = self.record.work
        if work and work.held is not None and work.checked:
            return on.Held(work.held, work.findings, self._behind_holds)
        return None

    @property
    def _is_replay_due(self) -> bool:
        """One that settled nothing is repeated once the change is in a candidate that could land."""
        return not self._is_replayed and (not self.progress.replay_tried or bool(self.progress.landable_in))

    @property
    def _behind_holds(self) -> tuple[str, ...]:
        return tuple(sorted(self.dependencies.holds))

    def _gating_step(self, screened: ScreenedChange) -> Step | None:
        has_runs = screened.replay_paths if self._is_queued else screened.needs_queue
        if has_runs and not (self.progress.prefetched or screened.conflicts):
            return "prefetch"
        # A failure may be a dependency's, until that has passed.
        return "check" if self.dependencies.checked and not self._is_queued else None

    def _resting_status(self) -> on.StatusEvent:
        theirs, progress = self.dependencies, self.progress
        if own_cause := progress.stuck or progress.parked:
            return (
                replace(own_cause, behind_holds=self._behind_holds) if isinstance(own_cause, on.Waiting) else own_cause
            )
        if theirs.missing:
            return on.Waiting(f"waits for {listed(theirs.missing)}", theirs.missing, self._behind_holds)
        if theirs.holds:
            return on.Waiting(
                f"waits for the approval of {listed(self._behind_holds)}", self._behind_holds, self._behind_holds
            )
        if theirs.unlanded:
            return on.Waiting(f"waits for {listed(theirs.unlanded)} to land", theirs.unlanded)
        return on.Finished(None) if self._is_ready else on.Checking()
