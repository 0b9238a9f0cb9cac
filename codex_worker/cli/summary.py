"""The last word of a run: what landed, what did not and why, and what to type next."""

from codex_worker.cli.advice import allowing_known_failures, next_command
from codex_worker.cli.views.listing import list_tasks
from codex_worker.cli.views.notes import as_lines, run_notes
from codex_worker.cli.views.output import say
from codex_worker.cli.views.words import cost, tally
from codex_worker.pipeline.result import RunResult
from codex_worker.text import one_line


def print_summary(result: RunResult) -> None:
    """The result's `question` is left out: the run has just asked it, in a notice."""
    notes = as_lines(run_notes(result.run, result.tasks))
    if not result.tasks:
        which = " among those named" if result.options.tasks or result.options.task else ""
        lines = [f"No open tasks{which}. `codex-worker plan` shows how the plan was read.", *notes]
    else:
        listing = list_tasks(result.tasks, lambda record: next_command(record, result.options))
        lines = ["", *listing, "", *notes, _totals(result), *_advice(result)]
    if result.stopped:
        lines.append(f"Stopped: {one_line(result.stopped, 1000)}")
    say("\n".join(lines))


def _totals(result: RunResult) -> str:
    totals = f"{tally(record.state for record in result.tasks)}. This run used {cost(result.usage)}."
    reviews = result.run.review_usage.total
    return f"{totals} Reviews took {reviews:,} of them." if reviews else totals


def _advice(result: RunResult) -> list[str]:
    lines = []
    failed = sum(record.state == "failed" for record in result.tasks)
    if failed:
        lines.append("To see what went wrong: codex-worker show ID, or logs ID for all of it")
    if failed > 1:
        lines.append("To send them all back: codex-worker retry --failed")
    if command := allowing_known_failures(result.run, result.tasks):
        lines.append(f"To land the changes that add no failure: {command}")
    return lines
