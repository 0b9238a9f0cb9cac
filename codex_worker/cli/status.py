"""`codex-worker status`. Without --watch it reads only records, and imports neither the events nor rich."""

import json
import time
from functools import cache
from pathlib import Path

from codex_worker.cli.advice import next_command, run_command
from codex_worker.cli.views.listing import Advise, list_tasks
from codex_worker.cli.views.words import counted, duration, run_state, tally
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store, as_plain_data
from codex_worker.text import one_line

_TASK_FIELDS = {"id", "title", "state", "reason", "detail", "turns", "attempts", "usage", "landed"}


def show_status(folder: Path, watch: bool, as_json: bool) -> None:
    state_dir = Repository.locate(folder).state_dir
    if watch:
        _watch(folder, state_dir, as_json)
        if as_json:
            return
    with Store(state_dir) as store:
        # A run may begin or end as we look, and neither must be taken for a death.
        was_live, run, tasks = store.is_live(), store.run(), store.tasks()
        live = was_live or store.is_live()
        run_of = cache(store.run)

        def advise(record: TaskRecord) -> str | None:
            if record.state == "done":
                return None
            its_run = run_of(record.runs[-1])
            return next_command(record, its_run.options if its_run else None, live=live and its_run == run)

        print(_as_json(run, live, tasks, advise) if as_json else _as_text(run, live, tasks, advise))


def _watch(folder: Path, state_dir: Path, as_json: bool) -> None:
    from codex_worker.cli.progress import showing_progress
    from codex_worker.cli.views.feed import follow_events

    with Store(state_dir) as store, showing_progress(as_json, folder, for_a_run=False) as listener:
        run = store.run()
        if run and (as_json or (run.ended is None and store.is_live())):
            for batch in follow_events(store, run.id):
                for event in batch:
                    listener(event)


def _as_json(run: RunRecord | None, live: bool, tasks: list[TaskRecord], advise: Advise) -> str:
    listed = [
        {k: v for k, v in as_plain_data(task).items() if k in _TASK_FIELDS}
        | {"run": task.runs[-1], "next": advise(task)}
        for task in tasks
    ]
    about = run and as_plain_data(run) | {"state": run_state(run, live=live)}
    return json.dumps({"run": about, "tasks": listed})


def _as_text(run: RunRecord | None, live: bool, tasks: list[TaskRecord], advise: Advise) -> str:
    if not run:
        return "No run yet. `codex-worker plan` shows the open tasks, and `codex-worker run` takes them."
    shown = [task for task in tasks if task.state != "done" or task.runs[-1] == run.id]
    counts = [tally(task.state for task in shown) or "The last run has no tasks to show"]
    if earlier := len(tasks) - len(shown):
        counts.append(f"{counted(earlier, 'task')} done in earlier runs")
    return "\n".join([*list_tasks(shown, advise), "", f"{'; '.join(counts)}.", _about(run, live)]).lstrip("\n")


def _about(run: RunRecord, live: bool) -> str:
    name = f"Run {run.id}, on {one_line(run.branch)},"
    if run.ended:
        stopped = f" {one_line(run.stopped, 1000)}" if run.stopped else ""
        return f"{name} ended {duration(time.time() - run.ended)} ago with status {run.exit_status}.{stopped}"
    if live:
        return f"{name} has been live for {duration(time.time() - run.started)}. Follow it: codex-worker status --watch"
    return f"{name} died, so nothing is working. No work is lost. To go on: {run_command(run.options)}"
