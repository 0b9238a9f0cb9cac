"""Whether a run has yet to take in an edit of the plan. Until it has, nothing is ticked."""

from collections.abc import Iterator
from contextlib import contextmanager

from codex_worker.plan import PlanFile


class PlanWatch:
    def __init__(self, file: PlanFile) -> None:
        self.file = file
        self.is_foreign = False
        """The file is another branch's copy, as the user has switched."""
        self._is_reading = False

    @property
    def is_behind(self) -> bool:
        return self._is_reading or (not self.is_foreign and self.file.edited())

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._is_reading = True
        try:
            yield
        finally:
            self._is_reading = False
