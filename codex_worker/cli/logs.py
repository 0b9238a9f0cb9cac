"""`codex-worker logs`: the transcript of a task over all its runs, or of the last run."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from codex_worker.cli.advice import run_command
from codex_worker.cli.views.feed import follow_events, is_going, last_run_with_work
from codex_worker.cli.views.transcript import Transcript
from codex_worker.errors import SetupError
from codex_worker.events import Event, TaskChanged
from codex_worker.repo.repository import Repository
from codex_worker.store import Store

AT_REST = ("done", "failed", "cancelled", "review")


def show_logs(folder: Path, task_id: str | None, follow: bool) -> None:
    with Store(Repository.locate(folder).state_dir) as store:
        last = last_run_with_work(store)
        if not last:
            raise SetupError("There are no logs, as there has been no run. Start one with `codex-worker run`.")
        record = store.named(task_id) if task_id else None
        for number in record.runs if record else [last.id]:
            for text in _tell_run(store, number, record.id if record else None, follow):
                print(text, flush=follow)


def _tell_run(store: Store, number: int, task_id: str | None, follow: bool) -> Iterator[str]:
    run = store.run(number)
    assert run
    yield f"Run {number}, {time.strftime('%Y-%m-%d', time.localtime(run.started))}"
    transcript, empty = Transcript(task_id, partial(store.gate_log, number)), True
    for batch in follow_events(store, number):
        yield from transcript.tell(batch)
        empty = empty and not batch
        if not follow or _comes_to_rest(task_id, batch):
            break
    if is_going(store, number):
        return
    run = store.run(number) or run
    if not run.ended:
        yield "The run died here." + (f" To go on: {run_command(run.options)}" if run == store.run() else "")
    elif empty:
        yield "Its transcript has been cleaned away."


def _comes_to_rest(task_id: str | None, batch: list[Event]) -> bool:
    states = [event.state for event in batch if isinstance(event, TaskChanged) and event.task == task_id]
    return bool(states) and states[-1] in AT_REST
