"""`codex-worker status`. Without --watch it reads only records, and imports neither the events nor rich."""

import json
import time
from functools import partial
from pathlib import Path
from typing import Any

from codex_worker.api.status import Status, read_status
from codex_worker.cli.advice import next_command, run_command
from codex_worker.cli.views.listing import list_tasks
from codex_worker.cli.views.notes import as_lines, run_notes
from codex_worker.cli.views.words import counted, duration, tally
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.store import as_plain_data
from codex_worker.text import one_line


def show_status(folder: Path, watch: bool, as_json: bool) -> None:
    if watch:
        _watch(folder, as_json)
        if as_json:
            return
    status = read_status(folder)
    print(_as_json(status) if as_json else _as_text(status))


def _watch(folder: Path, as_json: bool) -> None:
    from codex_worker.api.logs import last_log
    from codex_worker.cli.progress import showing_progress

    log = last_log(folder)
    if not log or not (as_json or log.state() == "live"):
        return
    with showing_progress(as_json, for_a_run=False) as listener:
        for batch in log.follow():
            for event in batch:
                listener(event)


def _next_command(status: Status, task: TaskRecord) -> str | None:
    live = status.live and status.is_in_last_run(task)
    return next_command(task, status.options.get(task.runs[-1]), live=live)


def _as_json(status: Status) -> str:
    run = None
    if status.run:
        run = as_plain_data(status.run) | {"state": status.state}
        del run["options"], run["keys"]
        if status.state != "live":
            run["pauses"] = []
    return json.dumps({"run": run, "tasks": [_task_as_json(status, task) for task in status.tasks]})


def _task_as_json(status: Status, task: TaskRecord) -> dict[str, Any]:
    return {
        "id": task.id,
        "title": task.title,
        "state": task.state,
        "reason": task.reason,
        "detail": task.detail,
        "turns": task.turns,
        "attempts": task.attempts,
        "usage": task.usage.model_dump(),
        "commit": task.work.commit if task.work else None,
        "built_on": task.work.built_on if task.work else (),
        "waits_for": task.waits_for,
        "behind_holds": task.behind_holds,
        "landed": task.landed,
        "run": task.runs[-1],
        "next": _next_command(status, task),
    }


def _as_text(status: Status) -> str:
    if not (run := status.run):
        return "No run yet. `codex-worker plan` shows the open tasks, and `codex-worker run` takes them."
    shown = [task for task in status.tasks if task.state != "done" or status.is_in_last_run(task)]
    counts = tally(task.state for task in shown) or "The last run has no tasks to show"
    if earlier := len(status.tasks) - len(shown):
        counts += f"; {counted(earlier, 'task')} done in earlier runs"
    listing = list_tasks(shown, partial(_next_command, status))
    notes = as_lines(run_notes(run, shown, live=status.state == "live"))
    return "\n".join([*listing, "", *notes, f"{counts}.", _about(run, status.live)]).lstrip("\n")


def _about(run: RunRecord, live: bool) -> str:
    name = f"Run {run.id}, on {one_line(run.branch)},"
    if run.ended:
        stopped = f" {one_line(run.stopped, 1000)}" if run.stopped else ""
        return f"{name} ended {duration(time.time() - run.ended)} ago with status {run.exit_status}.{stopped}"
    if live:
        return f"{name} has been live for {duration(time.time() - run.started)}. Follow it: codex-worker status --watch"
    return f"{name} died, so nothing is working. No work is lost. To resume: {run_command(run.options)}"
