"""`codex-worker logs`: the transcript of a task over all its runs, or of the last run."""

import time
from collections.abc import Iterator
from pathlib import Path

from codex_worker.api.logs import RunLog, find_logs
from codex_worker.cli.advice import run_command
from codex_worker.cli.views.transcript import Transcript
from codex_worker.events import Event, TaskChanged

AT_REST = ("done", "failed", "cancelled", "review")


def show_logs(folder: Path, task_id: str | None, follow: bool) -> None:
    for log in find_logs(folder, task_id):
        for text in _tell_run(log, follow):
            print(text, flush=follow)


def _tell_run(log: RunLog, follow: bool) -> Iterator[str]:
    run = log.record()
    yield f"Run {run.id}, {time.strftime('%Y-%m-%d', time.localtime(run.started))}"
    transcript = Transcript(log.task, log.gate_log)
    told = 0
    for batch in log.follow():
        yield from transcript.tell(batch)
        told += len(batch)
        if not follow or _comes_to_rest(log.task, batch):
            break
    state = log.state()
    if state == "died":
        yield "The run died here." + (f" To resume: {run_command(run.options)}" if log.is_last() else "")
    elif state == "ended" and not told:
        yield "Its transcript has been cleaned away."


def _comes_to_rest(task_id: str | None, batch: list[Event]) -> bool:
    states = [event.state for event in batch if isinstance(event, TaskChanged) and event.task == task_id]
    return bool(states) and states[-1] in AT_REST
