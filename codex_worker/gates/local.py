"""Runs the gates on this machine, each in the sandbox, in a worktree where no worker has been."""

import os
import re
import shutil
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from codex_worker.codex import run_sandboxed
from codex_worker.config import Gate
from codex_worker.gates import variables
from codex_worker.gates.ecosystems.base import modified_at
from codex_worker.gates.environment import Environment, digest
from codex_worker.gates.excerpt import excerpt
from codex_worker.gates.record import Record
from codex_worker.gates.runner import SETUP, GateJob, GateReport, GateResult, GateWatcher
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.worktree import Worktree
from codex_worker.text import one_line

# Codex puts a `.git` in every writable folder, which misleads tools that look for a project's root from a temporary
# one. On Linux the sandbox has a /dev/shm of its own, which it leaves empty.
_CLEAN_TMPDIR = "[ ! -w /dev/shm ] || TMPDIR=/dev/shm; "


class LocalGates:
    def __init__(self, environment: Environment, gates: Sequence[Gate]) -> None:
        self._environment = environment
        self._gates = list(gates)
        self._pool = WorktreePool(environment.repo, "gate")
        # Test runners take several cores each. Outside the sandbox's own loopback, runs would share ports and data.
        shares_the_host = any(gate.network is True or gate.writable or not gate.sandbox for gate in gates)
        default = 1 if shares_the_host else min(4, max(2, (os.cpu_count() or 1) // 2))
        self.slots = environment.config.gate_jobs or default

    @cached_property
    def fingerprint(self) -> str:
        gates = [(gate.model_dump(), variables.requested(gate.env), _programs(gate.run)) for gate in self._gates]
        return digest(gates, self._environment.fingerprint)

    async def run(self, job: GateJob, watcher: GateWatcher) -> GateReport:
        gates = [*self._gates, *job.extra]
        if not gates:
            return GateReport(results=[])
        results, ready = [], False
        with self._pool.lease() as worktree:
            for gate in gates:
                if not ready and (failure := await self._prepare(worktree, job.commit, watcher)):
                    results.append(failure)
                    break
                watcher.started(gate.name, None)
                result, ready = await self._run_gate(gate, worktree, watcher)
                watcher.ended(result)
                results.append(result)
                if not (result.passed or job.keep_going):
                    break
            if ready:
                worktree.mark_clean()
        return GateReport(results=results)

    async def _prepare(self, worktree: Worktree, commit: str, watcher: GateWatcher) -> GateResult | None:
        began, spoke = time.monotonic(), False

        def on_output(data: bytes) -> None:
            nonlocal spoke
            if not spoke:
                watcher.started(SETUP, None)
            spoke = True
            watcher.output(data)

        failure = await self._environment.prepare(worktree, commit, on_output)
        if spoke:
            watcher.ended(failure or GateResult(name=SETUP, passed=True, seconds=time.monotonic() - began))
        return failure

    async def _run_gate(self, gate: Gate, worktree: Worktree, watcher: GateWatcher) -> tuple[GateResult, bool]:
        """The result, and whether the worktree still holds the commit."""
        began = time.monotonic()
        access = gate.model_copy(update={"env": {"CI": "true"} | variables.requested(gate.env)})
        sandbox = self._environment.sandbox(
            worktree, access, "workspace-write" if gate.sandbox else "danger-full-access"
        )
        command = _CLEAN_TMPDIR + gate.run if sandbox.proxied and "TMPDIR" not in gate.env else gate.run
        done = await run_sandboxed(
            self._environment.codex, sandbox, command, timeout=gate.timeout, on_output=watcher.output
        )
        seconds, changed = time.monotonic() - began, await worktree.modified()
        if done.status == 0 and not changed:
            return GateResult(name=gate.name, passed=True, seconds=seconds), True
        notes = [done.output.rstrip()]
        if done.status is None:
            notes.append(f"Stopped after {gate.timeout:g} s, which is this gate's `timeout`.")
        elif done.status:
            notes.append(f"`{one_line(gate.run, 120)}` ended with status {done.status}.")
        if changed:
            notes.append(
                f"A gate must leave tracked files as they are. This one changed: {one_line(', '.join(changed))}"
            )
        if trouble := Record.read(worktree).trouble:
            notes.append(f"Before that, an install failed: {one_line(trouble[-280:], 280)}")
        return GateResult(name=gate.name, passed=False, output=excerpt("\n".join(notes)), seconds=seconds), not changed


def _programs(command: str) -> dict[str, int]:
    """When each program that a command names was installed."""
    found = filter(None, map(shutil.which, re.findall(r"(?<![\w./-])\w[\w.+-]*(?![\w/])", command)))
    return {program: modified_at(Path(program)) for program in found}
