"""A run's events, as they happen."""

from collections.abc import Iterator
from contextlib import contextmanager

from codex_worker.events import Emit


@contextmanager
def showing_progress(as_json: bool) -> Iterator[Emit]:
    yield lambda event: print(event.model_dump_json(), flush=True)
