"""The Ray actor on each machine. It runs the same gate code on its mirror as a single machine does on a checkout."""

import asyncio
import os

import anyio
from anyio.to_thread import run_sync

from codex_worker import processes
from codex_worker.codex import Codex, require_sandbox
from codex_worker.concurrency import Bell
from codex_worker.errors import SetupError
from codex_worker.gates.cluster.mirror import Mirror
from codex_worker.gates.cluster.spec import ProjectSpec
from codex_worker.gates.environment import Environment
from codex_worker.gates.local import LocalGates
from codex_worker.gates.runner import GateJob, GateReport, GateResult
from codex_worker.logs import KEPT_BYTES, MAX_LOG_BYTES

GRACE_SECONDS = 1

Event = str | bytearray | GateResult | GateReport
"""A gate starts, prints or ends, or the job is done."""


class Node:
    """Its caller polls for events, as Ray cannot stream a method's results to a `ray://` client."""

    def __init__(self) -> None:
        self._jobs: dict[int, _RunningJob] = {}
        self._stopped_early: set[int] = set()

    async def open(self, spec: ProjectSpec) -> tuple[int, str]:
        """Get ready, and tell the slots and the fingerprint of this machine."""
        if unset := [name for name in spec.variables if name not in os.environ]:
            raise SetupError(f"{unset[0]}, which the config passes through, is not set there. Set it for `ray start`.")
        codex = Codex.find()
        await require_sandbox(codex, spec.config)
        self._mirror = Mirror(spec)
        environment = Environment(await self._mirror.open(), spec.config, codex, registries=spec.registries)
        self._gates = LocalGates(environment, spec.config.gates or [])
        return self._gates.slots, await run_sync(lambda: self._gates.fingerprint)

    async def mirror(self, method: str, *args: object) -> object:
        return await getattr(self._mirror, method)(*args)

    async def start(self, key: int, job: GateJob) -> None:
        if key in self._stopped_early:
            self._stopped_early.remove(key)
        else:
            self._jobs[key] = _RunningJob(self._gates, job)

    async def poll(self, key: int) -> list[Event]:
        """Wait for the events of a job since the last call. A job is forgotten once its end has been fetched."""
        job = self._jobs.get(key)
        if not job:  # it was stopped
            return []
        await job.bell.wait()
        events, job.events = job.events, []
        if job.task.done():
            self._jobs.pop(key, None)
            events += job.task.result()
        if any(isinstance(event, GateResult) and not event.passed for event in events):
            # A machine that shuts down may end a gate before it ends us. Red counts only from one that lives on.
            await anyio.sleep(GRACE_SECONDS)
        return events

    async def stop(self, key: int, started: bool) -> None:
        """End a job. Unless it is known to have `started`, Ray may deliver this call ahead of `start`."""
        if job := self._jobs.pop(key, None):
            job.scope.cancel()
            await job.task
        elif not started:
            self._stopped_early.add(key)


class _RunningJob:
    """Runs one job, and keeps its events until they are fetched."""

    def __init__(self, gates: LocalGates, job: GateJob) -> None:
        self.events: list[Event] = []
        self.bell = Bell()
        self.scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._run(gates, job))
        self.task.add_done_callback(lambda _: self.bell.ring())

    def started(self, gate: str, node: str | None) -> None:
        self._add(gate)

    def output(self, data: bytes) -> None:
        if self.events and isinstance(unsent := self.events[-1], bytearray):
            unsent += data
            del unsent[MAX_LOG_BYTES:-KEPT_BYTES]  # no log would keep it
        else:
            self._add(bytearray(data))

    def ended(self, result: GateResult) -> None:
        self._add(result)

    async def _run(self, gates: LocalGates, job: GateJob) -> list[Event]:
        with processes.owned_by(os.urandom(16).hex()), self.scope:
            return [await gates.run(job, self)]
        return []

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self.bell.ring()
