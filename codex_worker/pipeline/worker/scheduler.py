"""Which task gets a free worker. Pure: it is told what happened, and starts nothing."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from codex_worker.records import Key
from codex_worker.screen import globs_overlap


@dataclass(frozen=True, order=True, kw_only=True)
class Request:
    """A task's wish for a worker. The fields are in order of precedence, and the least goes first."""

    errors: int = 0
    """Turns that the provider refused. Counting these makes the tasks take turns as the probe of a pause."""
    would_wait: bool = False
    """It could not land yet, as it builds on held work."""
    is_new: bool = True
    """Finishing what was begun goes before beginning more."""
    rank: int = 0
    owns: tuple[str, ...] = ()


class Scheduler:
    def __init__(self, workers: int) -> None:
        self.requests: dict[Key, Request] = {}
        self.working: set[Key] = set()
        self.starting: set[Key] = set()
        """Those of `working` whose Codex has yet to answer."""
        self._workers = workers
        self._owned: dict[Key, tuple[str, ...]] = {}
        self._globs_overlap = cache(globs_overlap)

    def grant(self) -> list[Key]:
        """The tasks that get a worker now."""
        granted: list[Key] = []
        if len(self.working) >= self._workers:
            return granted
        for key in sorted(self.requests, key=self.requests.__getitem__):
            owns = self.requests[key].owns
            if len(self.working) < self._workers and not self.overlapping(owns, self._owned.items()):
                del self.requests[key]
                self.working.add(key)
                self.starting.add(key)
                self._owned[key] = owns
                granted.append(key)
        return granted

    def free_worker(self, key: Key) -> None:
        """The turn is over. The task keeps its files until `release`."""
        self.working.discard(key)
        self.starting.discard(key)

    def release(self, key: Key) -> None:
        """Its work can be built on, or there is none."""
        self.free_worker(key)
        self._owned.pop(key, None)

    def overlapping(self, owns: tuple[str, ...], others: Iterable[tuple[Key, tuple[str, ...]]]) -> list[Key]:
        if not owns:
            return []
        return [key for key, theirs in others if theirs and self._globs_overlap(owns, theirs)]
