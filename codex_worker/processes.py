"""Child processes that cannot outlive us, whichever way we end."""

import hashlib
import os
import secrets
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import anyio
import psutil
from anyio.abc import Process

from codex_worker.clock import time_limit
from codex_worker.concurrency import background
from codex_worker.logs import Capture

MARK_VARIABLE = "CODEX_WORKER_MARK"

# Leaves a shell in the child's process group, reading a pipe that only we can write to. When we die, even by
# SIGKILL, the read ends. The shell then kills the child, on Linux all that bears the child's mark (a sandbox that is
# just starting would wait for ever), and the group. Until then it keeps the group's id from being reused.
_WITH_LIFELINE = f"""
( (
    read -r _ <"/dev/fd/$0"
    PATH=/usr/bin:/bin:$PATH
    kill -KILL $$
    for _ in 1 2 3; do kill -KILL $(grep -lsxz "{MARK_VARIABLE}=$1" /proc/[0-9]*/environ | cut -d/ -f3); done
    kill -KILL 0
) >/dev/null 2>&1 & )
export {MARK_VARIABLE}="$1"
shift
exec "$@"
"""

_owner: ContextVar[str] = ContextVar("owner", default="nobody")

Stream = int | IO[bytes]


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None when the time ran out."""
    output: str
    errors: str = ""


@dataclass(frozen=True)
class Sink:
    """A pipe for a child's output."""

    descriptor: int
    drain: Callable[[], None]
    """Consumes at once what is in the pipe."""


def new_mark() -> str:
    """A value for `MARK_VARIABLE` that names the current owner, and one child's family among the owner's."""
    return f"{_owner.get()}-{secrets.token_hex(8)}"


@asynccontextmanager
async def spawn(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: Stream = subprocess.PIPE,
    stdout: Stream = subprocess.PIPE,
    stderr: Stream = subprocess.PIPE,
    mark: str | None = None,
) -> AsyncIterator[Process]:
    """Run `argv` in a process group of its own, which is killed when the block ends. Its family bears `mark`."""
    with _pipe() as (lifeline, _):
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                ["/bin/sh", "-c", _WITH_LIFELINE, str(lifeline), mark or new_mark(), *argv],
                cwd=cwd,
                env=env,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[lifeline],
                start_new_session=True,
            )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
                os.killpg(process.pid, signal.SIGKILL)
            with anyio.CancelScope(shield=True):
                await process.aclose()


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    input: bytes = b"",
    timeout: float | None = None,
    on_output: Callable[[bytes], object] | None = None,
    separate_errors: bool = False,
) -> Finished:
    """Run `argv` to its end, keeping a bounded part of what it prints. A daemon that it leaves is not waited for."""
    output, errors, status, mark = Capture(), Capture(), None, new_mark()

    def on_stdout(data: bytes) -> None:
        output.write(data)
        if on_output:
            on_output(data)

    with tempfile.TemporaryFile() as stdin:
        stdin.write(input)
        stdin.seek(0)
        async with drained(on_stdout) as output_pipe, drained(errors.write) as error_pipe:
            stdout = output_pipe.descriptor
            stderr = error_pipe.descriptor if separate_errors else stdout
            child = spawn(argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, mark=mark)
            try:
                async with child as process, time_limit(timeout):
                    status = await process.wait()
            finally:
                if status is None:  # a sandbox that was just starting has left the group, and would wait for ever
                    with anyio.CancelScope(shield=True):
                        await anyio.to_thread.run_sync(_end_marked, mark)
    return Finished(status, output.text(), errors.text())


def ask(argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], timeout: float) -> str:
    """What a quick program prints, for callers that cannot await. Empty if it does not run or does not end."""
    try:
        done = subprocess.run(argv, cwd=cwd, env=env, input=b"", capture_output=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")


@contextmanager
def owned_by(name: str | Path) -> Iterator[None]:
    """Mark what this block spawns, and end all that bears the mark both before and after it.

    That reaches what left its process group, and what an earlier block left behind. A pid would not do, as it
    may be someone else's by now.
    """
    owner = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    _end_marked(owner)
    token = _owner.set(owner)
    try:
        yield
    finally:
        _owner.reset(token)
        _end_marked(owner)


def _end_marked(prefix: str) -> None:
    """Kill what bears a mark that begins so: all of an owner's, or one child's family."""
    for process in psutil.process_iter():
        if process.pid != os.getpid() and mark_of(process).startswith(prefix):
            with suppress(psutil.Error):
                process.kill()


def mark_of(process: psutil.Process) -> str:
    """Empty if it bears none, or if the system does not show its environment."""
    try:
        return process.environ().get(MARK_VARIABLE, "")
    except (psutil.Error, OSError, SystemError):  # on macOS, psutil raises the last two for some processes
        return ""


@contextmanager
def _pipe() -> Iterator[tuple[int, int]]:
    reading, writing = os.pipe()
    try:
        yield reading, writing
    finally:
        os.close(reading)
        os.close(writing)


@asynccontextmanager
async def drained(consume: Callable[[bytes], None]) -> AsyncIterator[Sink]:
    """A pipe whose contents go to `consume` for as long as the block runs, whoever else still holds it."""

    def drain() -> None:
        with suppress(BlockingIOError):
            consume(os.read(reading, 1 << 20))

    async def keep_draining() -> None:
        while True:
            await anyio.wait_readable(reading)
            drain()

    with _pipe() as (reading, writing):
        os.set_blocking(reading, False)
        async with background(keep_draining):
            yield Sink(writing, drain)
        drain()
