"""Every gate run goes through here: for its slot, its log and events, and the cache of green trees."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Literal

import anyio

from codex_worker.concurrency import both
from codex_worker.config import Gate
from codex_worker.events import Emit, GateEnded, GatePurpose, GateStarted, Notice
from codex_worker.gates import Environment, GateJob, GateReport, GateResult, GateRunner, LocalGates, sandbox_advice
from codex_worker.logs import Log
from codex_worker.repo.repository import Repository
from codex_worker.screen import Screen
from codex_worker.store import Store
from codex_worker.values import Finding

GREEN = GateReport(results=())


@asynccontextmanager
async def open_runner(environment: Environment, gates: list[Gate]) -> AsyncIterator[GateRunner | None]:
    if gates and environment.config.cluster:
        from codex_worker.gates.cluster import open_cluster  # Ray is an extra

        async with open_cluster(environment.repo, environment.config, gates) as cluster:
            yield cluster
    else:
        yield LocalGates(environment, gates) if gates else None


@dataclass(frozen=True)
class Examination:
    """A change, gated by itself."""

    report: GateReport
    findings: list[Finding]
    """Those of its replay."""


class Gatekeeper:
    def __init__(
        self, repo: Repository, runner: GateRunner | None, screen: Screen, store: Store, run: int, emit: Emit
    ) -> None:
        """Without a `runner`, which is how `gates = []` opts out, every tree is green."""
        self.slots = runner.slots if runner else 1
        self.examining = 0
        """How many slots are taken or asked for by changes that are gated by themselves."""
        self.on_release: Callable[[], None] = lambda: None
        self._repo, self._runner, self._screen = repo, runner, screen
        self._store, self._run, self._emit = store, run, emit
        self._slots = anyio.Semaphore(self.slots)
        self._jobs = count(1)
        self._one_run_a_tree: dict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._red_bases: dict[str, GateReport] = {}

    async def gate(self, commit: str, purpose: GatePurpose, tasks: Sequence[str], *, keep_going: bool) -> GateReport:
        if not self._runner:
            return GREEN
        tree = await self._repo.tree_of(commit)
        fingerprint = await anyio.to_thread.run_sync(attrgetter("fingerprint"), self._runner)  # slow the first time
        async with self._one_run_a_tree[tree]:
            if self._store.is_green(tree, fingerprint):
                return GREEN
            # Any other red tree is tried anew, so that a flaky gate cannot use up all of a task's attempts at once.
            if purpose == "base" and tree in self._red_bases:
                return self._red_bases[tree]
            async with self._slots:
                job = next(self._jobs)
                with Log(self._store.gate_log(self._run, job)) as log:
                    watcher = _Watcher(job, purpose, commit, list(tasks), log, self._emit)
                    try:
                        report = await self._runner.run(GateJob(commit=commit, keep_going=keep_going), watcher)
                    finally:
                        watcher.end("cancelled")
            if report.green:
                self._store.add_green(tree, fingerprint)
            elif purpose == "base":
                self._red_bases[tree] = report
                self._emit(Notice(level="warning", text=_red_base_notice(report)))
            return report

    async def examine(self, base: str, commit: str, replay_paths: Sequence[str], tasks: Sequence[str]) -> Examination:
        """Gate a change by itself and, beside that, with the base's versions of the tests that it touched."""
        replay = await self._screen.replay_commit(base, commit, replay_paths) if replay_paths else None

        async def gate(commit: str | None, purpose: GatePurpose) -> GateReport:
            if commit is None:
                return GREEN
            self.examining += 1
            self.on_release()
            try:
                return await self.gate(commit, purpose, tasks, keep_going=True)
            finally:
                self.examining -= 1
                self.on_release()

        report, replayed = await both(lambda: gate(commit, "alone"), lambda: gate(replay, "replay"))
        return Examination(report, await self.replay_findings(base, commit, replay_paths, replayed, report.failing))

    async def replay_findings(
        self, base: str, commit: str, paths: Sequence[str], replay: GateReport, excused: frozenset[str] = frozenset()
    ) -> list[Finding]:
        failures = {result.name: result.output for result in replay.results if result.name in replay.failing - excused}
        return await self._screen.replay_findings(base, commit, paths, failures) if failures else []


class _Watcher:
    """Turns one job's progress into events and a log."""

    def __init__(self, job: int, purpose: GatePurpose, commit: str, tasks: list[str], log: Log, emit: Emit) -> None:
        self._job, self._purpose, self._commit, self._tasks = job, purpose, commit, tasks
        self._log, self._emit = log, emit
        self._current: tuple[str, float] | None = None

    def started(self, gate: str, node: str | None) -> None:
        self.end("cancelled")  # a gate starts again when its node is lost
        self._current = gate, time.monotonic()
        self._log.write(f"== {gate} ==\n".encode())
        self._emit(
            GateStarted(
                job=self._job, gate=gate, purpose=self._purpose, commit=self._commit, tasks=self._tasks, node=node
            )
        )

    def output(self, data: bytes) -> None:
        self._log.write(data)

    def ended(self, result: GateResult) -> None:
        self.end("passed" if result.passed else "failed")

    def end(self, outcome: Literal["passed", "failed", "cancelled"]) -> None:
        if self._current:
            (gate, began), self._current = self._current, None
            seconds = time.monotonic() - began
            self._emit(
                GateEnded(
                    job=self._job, gate=gate, purpose=self._purpose, tasks=self._tasks, outcome=outcome, seconds=seconds
                )
            )


def _red_base_notice(report: GateReport) -> str:
    advice = sandbox_advice(report) or "Unless the plan is to mend that, see `codex-worker doctor`."
    failing = ", ".join(sorted(report.failing))
    return f"The base already fails {failing}. Changes will land together once their sum is green. {advice}"
