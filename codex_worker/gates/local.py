"""Runs the gates on this machine, each in the sandbox, in a worktree where no worker has been."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker import clock
from codex_worker.codex import run_sandboxed
from codex_worker.codex.sandbox import Mode
from codex_worker.config import Gate
from codex_worker.gates.environment import Environment, Record, digest, variables
from codex_worker.gates.excerpt import describe_failures, excerpt
from codex_worker.gates.reports import Reading, Reporter
from codex_worker.gates.runner import SETUP, GateJob, GateReport, GateResult, GateWatcher
from codex_worker.processes import Finished
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.worktree import Worktree
from codex_worker.text import one_line, valid_unicode
from codex_worker.toolchains.reading import modified_at

# Codex puts a `.git` in every writable folder, which misleads tools that look for a project's root from a temporary
# one. On Linux the sandbox has a /dev/shm of its own, which it leaves empty.
_CLEAN_TMPDIR = "[ ! -w /dev/shm ] || TMPDIR=/dev/shm; "


class LocalGates:
    def __init__(self, environment: Environment, gates: Sequence[Gate]) -> None:
        self._environment = environment
        self._gates = list(gates)
        self._pool = WorktreePool(environment.repo, "gate")
        self.slots = environment.config.gate_jobs or _default_slots(gates)

    @cached_property
    def fingerprint(self) -> str:
        gates = [(gate.model_dump(), variables.requested(gate.env), _programs(gate.run)) for gate in self._gates]
        return digest(gates, self._environment.fingerprint)

    async def run(self, job: GateJob, watcher: GateWatcher) -> GateReport:
        gates = [gate for gate in (*self._gates, *job.extra) if gate.name not in job.skip]
        if not gates:
            return GateReport(results=[])
        results, ready = [], False
        with self._pool.lease() as worktree:
            for gate in gates:
                if not ready and (failure := await self._prepare(worktree, job.commit, watcher)):
                    results.append(failure)
                    break
                watcher.started(gate.name, None)
                result = await self._run_gate(gate, worktree, watcher)
                ready = not result.changed
                watcher.ended(result)
                results.append(result)
            if ready:
                worktree.mark_clean()
        return GateReport(results=results)

    async def _prepare(self, worktree: Worktree, commit: str, watcher: GateWatcher) -> GateResult | None:
        began, spoke = clock.now(), False

        def on_output(data: bytes) -> None:
            nonlocal spoke
            if not spoke:
                watcher.started(SETUP, None)
            spoke = True
            watcher.output(data)

        failure = await self._environment.prepare(worktree, commit, on_output)
        if spoke:
            watcher.ended(failure or GateResult(name=SETUP, passed=True, seconds=clock.now() - began))
        return failure

    async def _run_gate(self, gate: Gate, worktree: Worktree, watcher: GateWatcher) -> GateResult:
        outputs = await worktree.outputs() if gate.is_named_for_style else None
        began = clock.now()
        done, reading = await self._run_with_report(gate, worktree, watcher)
        seconds = clock.now() - began
        changed = tuple(map(valid_unicode, await worktree.modified()))
        if changed:
            reading = replace(reading, tests=None, why_none="it changed tracked files")
        passed = done.status == 0 and not changed
        return GateResult(
            name=gate.name,
            passed=passed,
            output="" if passed else _explain(gate, done, reading, changed, Record.read(worktree).trouble),
            seconds=seconds,
            timed_out=done.status is None,
            changed=changed,
            is_style=outputs is not None and not reading.tests and outputs == await worktree.outputs(),
            tests=reading.tests,
            why_no_tests=reading.why_none,
        )

    async def _run_with_report(self, gate: Gate, worktree: Worktree, watcher: GateWatcher) -> tuple[Finished, Reading]:
        access = gate.model_copy(update={"env": {"CI": "true"} | variables.requested(gate.env)})
        mode: Mode = "workspace-write" if gate.sandbox else "danger-full-access"
        sandbox = self._environment.sandbox(worktree, access, mode)
        prefix = _CLEAN_TMPDIR if sandbox.proxied and "TMPDIR" not in gate.env else ""

        folder = worktree.private / "tmp" / "test-reports"
        reporter = await run_sync(Reporter, gate, sandbox.folder, worktree.path, folder)

        def on_output(data: bytes) -> None:
            reporter.record(data)
            watcher.output(data)

        async def execute(command: str, env: dict[str, str]) -> Finished:
            codex, box = self._environment.codex, replace(sandbox, env=env)
            return await run_sandboxed(codex, box, prefix + command, timeout=gate.timeout, on_output=on_output)

        done = await execute(*await run_sync(reporter.request, sandbox.env))
        if done.status and reporter.was_refused(done.output):
            return await execute(gate.run, sandbox.env), Reading(why_none="its test runner refused to write a report")
        reading = await run_sync(reporter.read, done.status)
        if reading.log:
            watcher.output(reading.log.encode())
        return done, reading


def _default_slots(gates: Sequence[Gate]) -> int:
    """Runs that share a loopback or a folder would share ports and data. On macOS no sandbox has its own loopback."""
    if sys.platform == "darwin" or any(gate.network is True or gate.writable or not gate.sandbox for gate in gates):
        return 1
    return min(4, max(2, (os.cpu_count() or 1) // 2))  # test runners take several cores each


def _explain(gate: Gate, done: Finished, reading: Reading, changed: Sequence[str], install_trouble: str) -> str:
    """Why a gate failed, the most useful part first."""
    notes = []
    if changed:
        notes.append(f"A gate must leave tracked files as they are. This one changed: {one_line(', '.join(changed))}")
    if reading.tests and reading.tests.failed:
        notes.append(describe_failures(reading.tests.failed))
    else:
        notes.append(excerpt(done.output + reading.log))
    if done.status is None:
        notes.append(f"Stopped after {gate.timeout:g} s, which is this gate's `timeout`.")
    elif done.status:
        notes.append(f"`{one_line(gate.run, 120)}` ended with status {done.status}.")
    if install_trouble:
        notes.append(f"Before that, an install failed: {one_line(install_trouble[-280:], 280)}")
    return "\n".join(filter(None, notes))


def _programs(command: str) -> dict[str, int]:
    """When each program that a command names was installed."""
    found = filter(None, map(shutil.which, re.findall(r"(?<![\w./-])\w[\w.+-]*(?![\w/])", command)))
    return {program: modified_at(Path(program)) for program in found}
