"""The last word of a run: what landed, what did not and why, and what to type next."""

from codex_worker.cli.advice import next_command
from codex_worker.cli.views.listing import list_tasks
from codex_worker.cli.views.output import say
from codex_worker.cli.views.words import cost, tally
from codex_worker.pipeline.result import RunResult
from codex_worker.text import one_line


def print_summary(result: RunResult) -> None:
    """The result's `question` is left out: the run has just asked it, in a notice."""
    if not result.tasks:
        which = " among those named" if result.options.tasks or result.options.task else ""
        say(f"No open tasks{which}. `codex-worker plan` shows how the plan was read.")
        return
    lines = ["", *list_tasks(result.tasks, lambda record: next_command(record, result.options)), ""]
    lines.append(f"{tally(record.state for record in result.tasks)}. This run used {cost(result.usage)}.")
    if any(record.state == "failed" for record in result.tasks):
        lines.append("To see what went wrong: codex-worker show ID, or logs ID for all of it")
    if result.stopped:
        lines.append(f"Stopped: {one_line(result.stopped, 1000)}")
    say("\n".join(lines))
