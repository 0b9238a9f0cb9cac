"""A backend with no Codex in it, for the scenes and the simulation."""

import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import codex_worker
from codex_worker.codex import Fault

AGENTS = "Keep it green.\n"


@dataclass
class MadeUpBackend:
    take_turn: object
    """Awaited with a task's id, the prompt and the worktree. Returns the worker's last line, or a `Fault`."""
    task_of_thread: dict = field(default_factory=dict)

    @asynccontextmanager
    async def session(self, worker):
        yield _Session(self, worker)


@dataclass
class _Session:
    backend: MadeUpBackend
    worker: object

    async def turn(self, prompt, output_schema, progress):
        tasks = self.backend.task_of_thread
        thread = self.worker.thread or f"thread-{len(tasks)}"
        if named := re.search(r"# Task (\w+):", prompt):
            tasks[thread] = named[1]
        progress.in_thread(thread)
        outcome = await self.backend.take_turn(tasks[thread], prompt, self.worker.sandbox.folder)
        if isinstance(outcome, Fault):
            return outcome
        progress.said(f"AGENTS_SUMMARY: green | HASH:{codex_worker.agents_hash(AGENTS)}\nI did it.\n{outcome}")
        return None

    async def steer(self, text):
        return False
