"""The stored events of runs that another process conducts, or has conducted."""

import time
from collections.abc import Iterator

from codex_worker.cli.views.model import RunView
from codex_worker.events import Event, RunEnded, RunStarted
from codex_worker.records import RunRecord
from codex_worker.store import Store

POLL = 0.1  # seconds


def follow_events(store: Store, run: int) -> Iterator[list[Event]]:
    """A run's events from its start and then, every moment, those that are new, until it has ended or died."""
    seen = 0
    while True:
        # Asked first, so that the last look misses nothing. The record would not do: it ends before the events do.
        going = store.is_live() and store.run(run + 1) is None
        batch = dict(store.events(run, seen))
        seen = max(batch, default=seen)
        yield list(batch.values())
        if not going or isinstance(batch.get(seen), RunEnded):
            return
        time.sleep(POLL)


def last_run_with_work(store: Store) -> RunRecord | None:
    """The last run, passing over those that found no open task, unless all did."""
    last = run = store.run()
    while run and run.exit_status == 0 and not run.keys:
        run = store.run(run.id - 1)
    return run or last


def is_going(store: Store, run: int) -> bool:
    last = store.run()
    return last is not None and last.id == run and last.ended is None and store.is_live()


def read_view(store: Store, run: int) -> RunView | None:
    """None when the run has no events: it died as it began, or `clean` removed them."""
    view = None
    for _, event in store.events(run):
        if isinstance(event, RunStarted):
            view = RunView(event, lambda task_id: store.named(task_id).title)
        elif view:
            view.apply(event)
    return view
