"""Ending all that one Codex started. Its commands and MCP servers each leave its process group."""

import time
from contextlib import suppress

import psutil

MARK_VARIABLE = "CODEX_WORKER_SESSION"
DYING_SECONDS = 5


def end_family(head: int, mark: str, older: set[int]) -> None:
    """Kill `head`, whatever bears `mark`, and their descendants, and wait until none of them runs.

    The `older` pids ran before `head` did, and so need no look.
    """
    deadline = time.monotonic() + DYING_SECONDS
    dying: list[psutil.Process] = []
    while (dying := _living(dying) or _family(head, mark, older)) and time.monotonic() < deadline:
        for process in dying:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.001)


def _living(processes: list[psutil.Process]) -> list[psutil.Process]:
    living = []
    for process in processes:
        with suppress(psutil.Error):
            # A killed process shows as a zombie while its other threads still hold its files and locks.
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                living.append(process)
    return living


def _family(head: int, mark: str, older: set[int]) -> list[psutil.Process]:
    family: list[psutil.Process] = []
    children: dict[int, list[psutil.Process]] = {}
    for pid in set(psutil.pids()) - older:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if pid == head or process.environ().get(MARK_VARIABLE) == mark:
                family.append(process)
            else:
                children.setdefault(process.ppid(), []).append(process)
    for member in family:
        family.extend(children.pop(member.pid, ()))
    return _living(family)
