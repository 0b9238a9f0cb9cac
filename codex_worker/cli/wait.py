"""`codex-worker wait`: silent until the PM has something to do, and then brief."""

import time
from collections.abc import Sequence
from pathlib import Path

import anyio

from codex_worker.api.details import DetailsReader, TaskDetails
from codex_worker.api.news import TIMEOUT, TROUBLES, News, wait_for_news
from codex_worker.api.status import found_no_work
from codex_worker.cli.advice import allowing_known_failures, command, run_command
from codex_worker.cli.briefs import Brief, cause_of, clip, context_of, headline, how_to_decide, quoted, with_detach
from codex_worker.cli.review_file import write_review_file
from codex_worker.cli.views.notes import run_notes
from codex_worker.cli.views.words import counted, names, standing, tally
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.text import one_line
from codex_worker.values import Pause

FINDINGS_SHOWN = 2
WARNINGS_SHOWN = 2
COMMITS_SHOWN = 20


def print_news(folder: Path, timeout: float) -> None:
    news = anyio.run(wait_for_news, folder, timeout)
    what, step = _verdict(news)
    counts = tally(task.state for task in news.tasks)
    brief = Brief(f"{news.kind.upper()}: {what} Tasks: {counts or 'none'}.", f"Next: {step}")
    if news.run and news.run.stopped:
        brief.add(clip(f"> {one_line(news.run.stopped, 300)}", 300))
    # While a change is held nothing else is due, and the rest would only be said again with each review.
    if news.held:
        left = len(news.held) - anyio.run(_add_held, brief, news.held, DetailsReader(folder))
        brief.print(f"{left} more are held: `status` or the next `wait` names them." if left else "")
    else:
        brief.print("" if _add_the_rest(brief, news) else "There is more: `codex-worker status`")


def _verdict(news: News) -> tuple[str, str]:
    """What has happened, and what to do next."""
    match news.kind, news.run:
        case "review", _:
            return f"{counted(len(news.held), 'change')} to decide on.", f"read each file, then {how_to_decide()}"
        case "running", _:
            return "nothing needs you yet.", "`codex-worker wait`"
        case "paused", _:
            return "the run resumes by itself.", _during(news.pauses)
        case "stopped", RunRecord() as run:
            how = "ended early" if run.ended else "died"
            return f"the run {how}. Nothing is lost.", with_detach(run_command(run.options))
        case "ended", RunRecord() as run:
            return "not every task is done.", _after_trouble(run, news)
        case "done", RunRecord() as run:
            return _all_done(run, news), "report to the user."
        case _:
            return "no run has started.", "`codex-worker run --review pm --detach`"


def _during(pauses: Sequence[Pause]) -> str:
    """A pause that outlasts one wait is not worth polling: each call spends the PM's own allowance."""
    now = time.time()
    lengths = [max(now - pause.since, (pause.resets_at or now) - now) for pause in pauses]
    if max(lengths) < TIMEOUT:
        return "tell the user, then `codex-worker wait`"
    timeout = max(pause.gives_up for pause in pauses) - now + TIMEOUT
    return f"tell the user, and do not poll. Start `codex-worker wait --timeout {timeout:.0f}` in the background."


def _after_trouble(run: RunRecord, news: News) -> str:
    if allowing := allowing_known_failures(run, news.tasks):
        return f"ask the user whether to land changes that add no failure to the base's. If so, {with_detach(allowing)}"
    return f"`{command('show', news.having(*TROUBLES)[0].id)}`"


def _all_done(run: RunRecord, news: News) -> str:
    if not found_no_work(run):
        return f"nothing is left to land on {clip(one_line(run.branch), 200)}."
    return "the run found no open task." + (" What follows is from earlier runs." if news.tasks else "")


async def _add_held(brief: Brief, held: Sequence[TaskRecord], reader: DetailsReader) -> int:
    """Returns how many fitted."""
    for count, record in enumerate(held):
        if not brief.add(*_held(await reader.of(record))):
            return count
    return len(held)


def _held(details: TaskDetails) -> list[str]:
    lines = [f"{details.ref}: {clip(one_line(details.record.title), 80)}", write_review_file(details)]
    lines += [*context_of(details), *_cause(details.record)]
    lines += [clip(headline(finding), 160) for finding in details.findings[:FINDINGS_SHOWN]]
    if more := details.findings[FINDINGS_SHOWN:]:
        lines.append(f"{len(more)} more findings are in the file.")
    return lines


def _add_the_rest(brief: Brief, news: News) -> bool:
    """Returns whether all of it fitted."""
    if not news.run:
        return True
    notes = run_notes(news.run, [] if news.live else news.tasks, live=news.live)
    whole = brief.add_notes(notes)
    for warning in news.warnings[-WARNINGS_SHOWN:]:
        brief.add(clip(f"> {one_line(warning, 250)}", 250))
    blocks = _notable(news)
    return brief.add_while_room(blocks) == len(blocks) and whole


def _notable(news: News) -> list[list[str]]:
    unfinished = news.having(*TROUBLES)
    if news.live:
        unfinished += news.having("working", "checking")
    blocks = [[f"{task.id} {standing(task.state, task.reason)}", *_cause(task)] for task in unfinished]
    for task in news.held_earlier:
        blocks.append([f"{task.id} is still held from an earlier run: `{command('show', task.id)}`"])
    return blocks if news.live else blocks + _results(news.having("done"))


def _results(done: Sequence[TaskRecord]) -> list[list[str]]:
    answered = [task for task in done if task.answer and not task.landed]
    blocks = [[f"{task.id} has an answer: `{command('show', task.id)}`"] for task in answered]
    if commits := [f"{task.id} {task.landed[:7]}" for task in done if task.landed]:
        blocks.append([f"Commits: {names(commits, COMMITS_SHOWN)}"])
    return blocks


def _cause(task: TaskRecord) -> list[str]:
    return [clip(line, 160) for line in quoted(one_line(cause_of(task)))]
