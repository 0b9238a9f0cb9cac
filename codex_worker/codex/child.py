"""One Codex process: starting it, and ending it at a safe moment."""

import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
import psutil
from anyio.abc import Process

from codex_worker import clock, processes
from codex_worker.codex.cleanup import end_family, find_family, paused
from codex_worker.codex.faults import CodexFault, Fault, classify
from codex_worker.codex.log import LEVELS, CodexLog

NOWHERE = Path("/")
"""Where Codex is started. In a worktree, a version manager's shim for it or for Node would obey a worker's files."""
REFRESH_SECONDS = 15


class Child:
    """A running Codex."""

    def __init__(self, process: Process, log: CodexLog, read_log: Callable[[], None]) -> None:
        assert process.stdin and process.stdout
        self.log, self.stdout = log, process.stdout
        self._process, self._stdin = process, process.stdin
        self._read_log = read_log

    async def write(self, text: str) -> None:
        # When Codex is gone, its output has the better account of that.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError):
            await self._stdin.send(text.encode(errors="replace"))

    async def end_input(self) -> None:
        with suppress(anyio.BrokenResourceError, ConnectionError):
            await self._stdin.aclose()

    async def last_words(self) -> Fault:
        """Why it went away, as far as it said."""
        async with clock.time_limit(1):
            await self._process.wait()
        self._read_log()
        message = f"Codex ended early (exit {self._process.returncode}). {self.log.complaints()[-700:]}"
        fault = classify(message, otherwise="failed")
        # Its log may tell of trouble that it got over long ago.
        return fault if fault.kind in ("thread_lost", "refused") else Fault("failed", fault.message)

    async def end(self, mark: str, older: set[int]) -> None:
        """End it and its family, but not during a token refresh.

        A refresh token is good once. If Codex dies between spending it and saving the next, the user is logged out.
        """
        head, deadline = self._process.pid, clock.now() + REFRESH_SECONDS
        while True:
            family = await anyio.to_thread.run_sync(find_family, head, mark, older)
            with paused(family):  # or a refresh could begin between the look at the log and the kill
                self._read_log()
                if not self.log.refreshing or self._process.returncode is not None or clock.now() > deadline:
                    # Codex needs no time to tidy up: it saves a turn before it reports the end of it.
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(head, signal.SIGKILL)
                    break
            await anyio.sleep(0.1)
        await anyio.to_thread.run_sync(end_family, family, head, mark, older)


@asynccontextmanager
async def start(argv: Sequence[str], *, env: Mapping[str, str]) -> AsyncIterator[Child]:
    """Run Codex for as long as the block does. Nothing that it started outlives that."""
    mark, older, log = processes.new_mark(), set(psutil.pids()), CodexLog()
    async with processes.drained(log.write) as pipe, AsyncExitStack() as stack:
        spawning = processes.spawn(argv, cwd=NOWHERE, env={**env, **LEVELS}, stderr=pipe.descriptor, mark=mark)
        try:
            child = Child(await stack.enter_async_context(spawning), log, pipe.drain)
        except OSError as error:
            raise CodexFault(Fault("failed", f"Codex could not be started: {error}")) from error
        try:
            yield child
        finally:
            with anyio.CancelScope(shield=True):
                await child.end(mark, older)
