"""Every gate run goes through here: for its slot, its log and events, and the memory of what has been run."""

import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import count
from operator import attrgetter
from typing import Literal
from weakref import WeakValueDictionary

import anyio

from codex_worker.config import Gate
from codex_worker.events import Emit, GateEnded, GatePurpose, GateStarted
from codex_worker.gates import Environment, GateJob, GateReport, GateResult, GateRunner, LocalGates
from codex_worker.gates.environment import digest
from codex_worker.gates.runner import SETUP
from codex_worker.logs import Log
from codex_worker.pipeline.checks.changes import Target, TaskGate
from codex_worker.pipeline.checks.failures import GREEN, with_renamed_tests
from codex_worker.pipeline.containment import contain
from codex_worker.repo.repository import Repository
from codex_worker.store import Store

MAX_REMEMBERED_RUNS = 64  # a report may name 100,000 tests
MAX_TESTS_IN_EVENT = 100

_Subject = tuple[str, frozenset[TaskGate], bool]
"""A tree, its task gates and whether it needs style: all that a result depends on within a run."""


@asynccontextmanager
async def open_runner(environment: Environment, gates: list[Gate]) -> AsyncIterator[GateRunner]:
    if gates and environment.config.cluster:
        from codex_worker.gates.cluster import open_cluster  # Ray is an extra

        async with open_cluster(environment.repo, environment.config, gates) as cluster:
            yield cluster
    else:
        yield LocalGates(environment, gates)


@dataclass(frozen=True)
class GateRun:
    report: GateReport
    began: float = 0
    ended: float = 0
    """Both are 0 for a green tree that an earlier run has gated."""

    def without(self, gates: frozenset[str]) -> "GateRun":
        results = [result for result in self.report.results if result.name not in gates]
        return replace(self, report=GateReport(results=results))


class Gates:
    def __init__(
        self,
        repo: Repository,
        runner: GateRunner,
        store: Store,
        run: int,
        emit: Emit,
        *,
        gates: Sequence[Gate],
        needs_test_results: bool = False,
    ) -> None:
        """With `needs_test_results`, a stored "green" is not enough, as it does not say which tests ran."""
        self.slots = runner.slots
        self._repo = repo
        self._runner = runner
        self._store = store
        self._run = run
        self._emit = emit
        self._gates = gates
        self._needs_test_results = needs_test_results
        self._free_slots = anyio.Semaphore(self.slots)
        self._is_style: dict[str, bool] = {}  # by name: whether each run so far has shown that
        self._job_numbers = count(1)
        self._in_progress: WeakValueDictionary[_Subject, anyio.Lock] = WeakValueDictionary()
        self._remembered: OrderedDict[_Subject, GateRun] = OrderedDict()

    async def result(self, target: Target, purpose: GatePurpose, tasks: Sequence[str]) -> GateRun:
        """What is known of `target`, or else what a run shows. Two callers share one run."""
        if not (self._gates or target.gates):
            return GateRun(GREEN)
        if not target.needs_style and await self._is_known(whole := replace(target, needs_style=True)):
            return (await self.result(whole, purpose, tasks)).without(self._needless(target))
        subject = await self._subject(target)
        async with self._in_progress.setdefault(subject, anyio.Lock()):
            if subject in self._remembered:
                self._remembered.move_to_end(subject)
                return self._remembered[subject]
            if not self._needs_test_results and await self.was_green(target):
                results = [GateResult(name=gate.name, passed=True) for gate in (*self._gates, *_extra(target))]
                return GateRun(GateReport(results=results))
            run = await self.run(target, purpose, tasks)
            await self.remember(target, run)
            return run

    async def run(self, target: Target, purpose: GatePurpose, tasks: Sequence[str]) -> GateRun:
        """Run the gates now, and remember nothing."""
        return await self._run_job(target, self._needless(target), purpose, tasks)

    async def rerun(self, target: Target, earlier: GateReport, tasks: Sequence[str]) -> GateRun:
        """As `run`, but the linters and formatters that passed `earlier` keep their results."""
        kept = {result.name: result for result in earlier.results if result.passed and result.is_style}
        run = await self._run_job(target, frozenset(kept) | self._needless(target), "rerun", tasks)
        results = kept | {result.name: result for result in with_renamed_tests(run.report, earlier).results}
        return replace(run, report=GateReport(results=list(results.values())))

    async def remember(self, target: Target, run: GateRun) -> None:
        """A red run is remembered until this run ends, and a green one for good."""
        subject = await self._subject(target)
        self._remembered[subject] = run
        if len(self._remembered) > MAX_REMEMBERED_RUNS:
            self._remembered.popitem(last=False)
        if run.report.green:
            fingerprints = await self._fingerprints(target)
            with self._store.transaction():
                for fingerprint in fingerprints:
                    self._store.add_green(subject[0], fingerprint)

    async def was_green(self, target: Target) -> bool:
        tree = await self._repo.tree_of(target.commit)
        return all(self._store.is_green(tree, fingerprint) for fingerprint in await self._fingerprints(target))

    async def forget_green(self, target: Target) -> None:
        self._store.forget_green(await self._repo.tree_of(target.commit))

    def forget_runs(self) -> None:
        """Something outside has changed, so what failed may now pass."""
        self._remembered.clear()

    async def _is_known(self, target: Target) -> bool:
        """Whether it has been run, or is running."""
        subject = await self._subject(target)
        return subject in self._remembered or subject in self._in_progress or await self.was_green(target)

    def _needless(self, target: Target) -> frozenset[str]:
        """The gates that `target` need not pass. A project's only gate may run its tests, whatever its name."""
        style = frozenset(gate.name for gate in self._gates if self._is_style.get(gate.name))
        return frozenset() if target.needs_style or len(style) == len(self._gates) else style

    async def _run_job(
        self, target: Target, skip: frozenset[str], purpose: GatePurpose, tasks: Sequence[str]
    ) -> GateRun:
        job = GateJob(commit=target.commit, extra=_extra(target), skip=skip)
        async with self._free_slots:
            began = time.monotonic()
            number = next(self._job_numbers)
            with Log(self._store.gate_log(self._run, number)) as log:
                watcher = _Watcher(number, purpose, target.commit, list(tasks), log, self._emit)
                try:
                    report = await self._runner.run(job, watcher)
                except Exception as error:  # as a failure, it is traced to the change that causes it
                    why = contain(error, self._repo, self._store.log_folder(self._run))
                    report = GateReport(results=[GateResult(name=SETUP, passed=False, output=why)])
                finally:
                    watcher.end("cancelled")
        for result in report.results:
            self._is_style[result.name] = self._is_style.get(result.name, True) and result.is_style
        return GateRun(report, began, time.monotonic())

    async def _subject(self, target: Target) -> _Subject:
        return await self._repo.tree_of(target.commit), target.gates, target.needs_style

    async def _fingerprints(self, target: Target) -> list[str]:
        own = await anyio.to_thread.run_sync(attrgetter("fingerprint"), self._runner)  # slow the first time
        if not target.needs_style:
            own = digest(own, "without style")
        return [own, *(digest(own, each.command) for each in target.gates)]


def _extra(target: Target) -> tuple[Gate, ...]:
    return tuple(each.gate for each in sorted(target.gates, key=attrgetter("is_verify", "command")))


class _Watcher:
    """Turns one job's progress into events and a log."""

    def __init__(self, job: int, purpose: GatePurpose, commit: str, tasks: list[str], log: Log, emit: Emit) -> None:
        self._job = job
        self._purpose = purpose
        self._commit = commit
        self._tasks = tasks
        self._log = log
        self._emit = emit
        self._gate: str | None = None
        self._began = 0.0

    def started(self, gate: str, node: str | None) -> None:
        self.end("cancelled")  # a gate starts again when its node is lost
        self._gate = gate
        self._began = time.monotonic()
        self._log.write(f"== {gate} ==\n".encode())
        self._emit(
            GateStarted(
                job=self._job, gate=gate, purpose=self._purpose, commit=self._commit, tasks=self._tasks, node=node
            )
        )

    def output(self, data: bytes) -> None:
        self._log.write(data)

    def ended(self, result: GateResult) -> None:
        failed_tests = list(result.tests.failed)[:MAX_TESTS_IN_EVENT] if result.tests else []
        self.end("passed" if result.passed else "failed", failed_tests, result.changed)

    def end(
        self,
        outcome: Literal["passed", "failed", "cancelled"],
        failed_tests: Sequence[str] = (),
        changed: Sequence[str] = (),
    ) -> None:
        if self._gate is None:
            return
        ended = GateEnded(
            job=self._job,
            gate=self._gate,
            purpose=self._purpose,
            tasks=self._tasks,
            outcome=outcome,
            seconds=time.monotonic() - self._began,
            failed_tests=list(failed_tests),
            changed=list(changed),
        )
        self._gate = None
        self._emit(ended)
