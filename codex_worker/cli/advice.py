"""Every stop names its next command."""

import shlex

from codex_worker.options import RunOptions
from codex_worker.records import TaskRecord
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
        case _:
            return None if live else run_command(options or RunOptions())


def run_command(options: RunOptions) -> str:
    """The command that goes on with a run. A bare `run` could take other tasks, land elsewhere or skip the review."""
    valued = {k: v for k, v in vars(options).items() if isinstance(v, str | int) and not isinstance(v, bool)}
    words = [word for name, value in valued.items() for word in (f"--{name.replace('_', '-')}", str(value))]
    flags = {"--no-plan-update": not options.update_plan, "--add-to-plan": options.add_to_plan}
    return command("run", *options.tasks, *words, *(flag for flag, given in flags.items() if given))


def command(*words: str) -> str:
    return printable(shlex.join(["codex-worker", *words]))
