"""Who answers for a red gate: the change, a flaky test, or something outside the repository."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from anyio.abc import TaskStatus

from codex_worker.concurrency import task_group
from codex_worker.events import GatePurpose
from codex_worker.gates import GateReport, GateResult
from codex_worker.pipeline.checks.changes import Change, Target
from codex_worker.pipeline.checks.failures import (
    GREEN,
    Failure,
    Rules,
    failures_in,
    listed,
    may_be_flaky,
    names_of,
    new_failures,
    with_renamed_tests,
)
from codex_worker.pipeline.checks.gating import GateRun, Gates
from codex_worker.pipeline.pauses import CircuitBreaker, Stopped

MAX_RERUNS = 3

Faults = Callable[[GateReport], list[GateResult]]
"""Picks from a report what is held against it."""
OnFlaky = Callable[[tuple[str, ...]], None]


@dataclass(frozen=True)
class Judgement:
    report: GateReport
    parent_report: GateReport | None = None
    """None if there was no need to look."""
    failures: tuple[GateResult, ...] = ()
    """Those that the change is blamed for."""


class Blame:
    def __init__(
        self,
        gates: Gates,
        rules: Rules,
        breaker: CircuitBreaker | None,
        on_flaky: OnFlaky,
        flaked_earlier: Collection[str] = (),
    ) -> None:
        """Without a `breaker` nothing is waited for, and a parent that has turned red counts as a red base."""
        self._gates = gates
        self._rules = rules
        self._breaker = breaker
        self._on_flaky = on_flaky
        self._flaky: set[Failure] = set()
        self._flaked_earlier = flaked_earlier  # by name, in the run before this one
        self._settled: set[float] = set()  # the runs, by their start, whose failures a rerun has confirmed
        self._witness = Target(""), GREEN  # a tree that an outside cause has made worse, and its report from before

    async def first_run(self, target: Target, purpose: GatePurpose, tasks: Sequence[str]) -> GateReport:
        """One run, which says nothing yet of who is to blame."""
        await self._wait_for_outside_cause()
        return (await self._gates.result(target, purpose, tasks)).report

    async def baseline(self, target: Target) -> GateReport:
        """What `target` fails by itself, flakes and outside causes aside."""
        return (await self._baseline(target)).report

    async def judge(
        self, parent: Target, target: Target, change: Change, purpose: GatePurpose, tasks: Sequence[str]
    ) -> Judgement:
        """What `change`, which leads from `parent` to `target`, is to blame for."""
        while True:
            await self._wait_for_outside_cause()
            first = await self._gates.result(target, purpose, tasks)
            if first.report.green and not self._rules.allow_known_failures:
                return Judgement(first.report)
            if judgement := await self._judge(parent, target, change, first, tasks):
                return judgement

    @property
    def is_waiting(self) -> bool:
        return bool(self._breaker and self._breaker.pause)

    def start_over(self) -> None:
        """Something may have changed outside, so take no failure as known."""
        self._gates.forget_runs()
        if self._breaker:
            self._breaker.succeeded()

    async def _judge(
        self, parent: Target, target: Target, change: Change, first: GateRun, tasks: Sequence[str]
    ) -> Judgement | None:
        """None if an outside cause is at work, so that `first` proves nothing."""
        before = now = await self._baseline(parent)

        def faults(report: GateReport) -> list[GateResult]:
            return self._rules.regressions(report, before.report, [change])

        async def look_at_parent(task_status: TaskStatus[None]) -> None:
            nonlocal now
            task_status.started()
            now = await self._look_again(parent, before.report)

        last, flaky_before = first, set(self._flaky)
        if faults(first.report):
            # The parent goes first. If a database comes back between the two runs, the change then passes.
            async with task_group() as group:
                if before.began < first.ended:
                    await group.start(look_at_parent)
                last = await self._rerun(target, first, faults, change.tests, tasks)
                await self._gates.remember(target, last)
                if not faults(last.report):
                    group.cancel_scope.cancel()
        if failures_in(faults(last.report)) & (self._flaky - flaky_before):  # it has just flaked on the parent
            last = await self._rerun(target, last, faults, change.tests, tasks)
            await self._gates.remember(target, last)

        if not last.report.green and self._found_outside_cause(parent, now.report, before.report):
            return None
        return Judgement(last.report, now.report, tuple(self._rules.regressions(last.report, now.report, [change])))

    async def _baseline(self, target: Target) -> GateRun:
        while True:
            await self._wait_for_outside_cause()
            run = await self._gates.result(target, "base", [])
            if run.report.green or run.began in self._settled:
                return run
            run = await self._rerun(target, run, lambda report: new_failures(report, GREEN), frozenset(), [])
            if not (await self._gates.was_green(target) and self._found_outside_cause(target, run.report, GREEN)):
                await self._gates.remember(target, run)
                return run

    def _found_outside_cause(self, target: Target, now: GateReport, before: GateReport) -> bool:
        """Pause the gates if one and the same tree has got worse."""
        if not (self._breaker and (worse := new_failures(now, before))):
            return False
        self._witness = target, before
        names = listed(names_of(failures_in(worse)))
        self._breaker.failed(f"{names} now fails on a commit that passed it, so the cause lies outside the code")
        return True

    async def _look_again(self, target: Target, before: GateReport) -> GateRun:
        run = await self._gates.run(target, "base", [])
        run = replace(run, report=with_renamed_tests(run.report, before))
        run = await self._rerun(target, run, lambda report: new_failures(report, before), frozenset(), [])
        if not new_failures(run.report, before):
            await self._gates.remember(target, run)
        return run

    async def _rerun(
        self, target: Target, run: GateRun, faults: Faults, touched_tests: frozenset[str], tasks: Sequence[str]
    ) -> GateRun:
        """Run again until there is no fault, or one has come every time. Returns the run that counts."""
        runs = [run]
        persistent = failures_in(faults(run.report))
        while (found := faults(runs[-1].report)) and len(runs) <= MAX_RERUNS and may_be_flaky(found, touched_tests):
            # What has flaked before has to fail three times.
            if len(runs) > (2 if all(map(self._has_flaked, persistent)) else 1) and persistent:
                break
            runs.append(await self._gates.rerun(target, runs[-1].report, tasks))
            persistent &= failures_in(faults(runs[-1].report))

        def weight(each: GateRun) -> int:
            return len(failures_in(faults(each.report)))

        best = min(reversed(runs), key=weight) if persistent else runs[-1]
        self._note_flakes(failures_in(faults(run.report)) - failures_in(faults(best.report)), best.report)
        self._settled.add(best.began)
        return best

    def _has_flaked(self, failure: Failure) -> bool:
        return failure in self._flaky or str(failure) in self._flaked_earlier

    def _note_flakes(self, gone: frozenset[Failure], report: GateReport) -> None:
        """A failure that is gone was a flake, unless its gate failed in a way that hides it."""
        unreadable = {result.name for result in report.results if not (result.passed or result.tests)}
        if flakes := {failure for failure in gone if failure.gate not in unreadable}:
            self._flaky |= flakes
            self._on_flaky(names_of(flakes))

    async def _wait_for_outside_cause(self) -> None:
        while self._breaker and self._breaker.pause:
            try:
                async with self._breaker.attempt():
                    if self._breaker.pause:
                        await self._probe()
            except Stopped:
                await self._gates.forget_green(self._witness[0])
                raise

    async def _probe(self) -> None:
        witness, before = self._witness
        run = await self._gates.run(witness, "base", [])
        if not self._found_outside_cause(witness, run.report, before):
            self.start_over()
            await self._gates.remember(witness, run)
