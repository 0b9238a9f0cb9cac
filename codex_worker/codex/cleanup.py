"""Ending all that one Codex started. Its commands and MCP servers each leave its process group."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from codex_worker.processes import mark_of

TIDYING_SECONDS = 1
DYING_SECONDS = 5


def end_family(family: list[psutil.Process], head: int, mark: str, older: set[int]) -> None:
    """End `family` and any that join it, and wait until none runs. A server with a browser to close gets a moment."""
    left = _end(family, psutil.Process.terminate, time.monotonic() + TIDYING_SECONDS)
    deadline = time.monotonic() + DYING_SECONDS
    while time.monotonic() < deadline and (family := left + find_family(head, mark, older)):
        left = _end(family, psutil.Process.kill, deadline)


@contextmanager
def paused(processes: list[psutil.Process]) -> Iterator[None]:
    _signal(processes, psutil.Process.suspend)
    try:
        yield
    finally:
        _signal(processes, psutil.Process.resume)


def _signal(processes: list[psutil.Process], how: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            how(process)


def _end(
    processes: list[psutil.Process], how: Callable[[psutil.Process], None], deadline: float
) -> list[psutil.Process]:
    """Signal `processes`, and return those that still run at the deadline."""
    _signal(processes, how)
    while (processes := _living(processes)) and time.monotonic() < deadline:
        time.sleep(0.002)
    return processes


def _living(processes: list[psutil.Process]) -> list[psutil.Process]:
    living = []
    for process in processes:
        with suppress(psutil.Error):
            # A killed process shows as a zombie while its other threads still hold its files and locks.
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                living.append(process)
    return living


def find_family(head: int, mark: str, older: set[int]) -> list[psutil.Process]:
    """`head`, whatever bears `mark`, and their descendants. The `older` pids ran before `head`, so need no look."""
    family: list[psutil.Process] = []
    children: dict[int, list[psutil.Process]] = {}
    for pid in set(psutil.pids()) - older:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if pid == head or mark_of(process) == mark:
                family.append(process)
            else:
                children.setdefault(process.ppid(), []).append(process)
    for member in family:
        family.extend(children.pop(member.pid, ()))
    return _living(family)
