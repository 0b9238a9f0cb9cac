"""Runs a job in a process that outlives its caller. Claude Code kills all but a double-forked one."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from codex_worker.crashes import report_crash
from codex_worker.errors import CodexWorkerError

Job = Callable[[Callable[[], None]], None]


def detached(job: Job, log_folder: Path) -> None:
    """Return once `job` calls its argument, or ends. An error before that is raised here, as if it were ours."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        os.waitpid(child, 0)
        with os.fdopen(reading) as pipe:
            status, message = json.loads(pipe.readline() or '[1, "The run died as it began. Try it without --detach."]')
        if status:
            error = CodexWorkerError(message)
            error.exit_status = status
            raise error
        return
    try:
        os.close(reading)
        os.setsid()
        if not os.fork():
            _serve(job, writing, log_folder)
    finally:
        os._exit(0)


def _serve(job: Job, pipe: int, log_folder: Path) -> None:
    def answer(status: int = 0, message: str = "") -> None:
        with suppress(BrokenPipeError):  # only the first answer is heard
            os.write(pipe, json.dumps([status, message]).encode() + b"\n")

    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(nowhere, standard)
    try:
        job(answer)
        answer()
    except CodexWorkerError as error:
        answer(error.exit_status, str(error))
    except Exception as error:
        answer(1, report_crash(error, log_folder))
