"""Every stop names its next command."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from codex_worker.cli.run_options import as_arguments
from codex_worker.options import RunOptions
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.text import printable


def next_command(record: TaskRecord, options: RunOptions | None = None, *, live: bool = False) -> str | None:
    """What moves a task on, ready to paste. None when it is done, or when the `live` run will see to it.

    `options` are those of the task's last run.
    """
    match record.state:
        case "done":
            return None
        case "review":
            return command("show", record.id)
        case "failed" | "cancelled":
            return command("retry", record.id)
        case "pending" if record.behind_holds:
            return command("show", record.behind_holds[0])
        case _:
            return None if live else run_command(options or RunOptions())


def run_command(options: RunOptions) -> str:
    """The command that resumes a run. A bare `run` could take other tasks, land elsewhere or skip the review."""
    return command("run", *as_arguments(options))


def allowing_known_failures(run: RunRecord, tasks: Iterable[TaskRecord]) -> str | None:
    """The command that lands what only a red base has kept back, if that has kept anything back."""
    if run.options.allow_known_failures or not any(task.reason == "base_red" for task in tasks):
        return None
    return run_command(replace(run.options, allow_known_failures=True))


def command(*words: str) -> str:
    return printable(shlex.join(["codex-worker", *words]))
