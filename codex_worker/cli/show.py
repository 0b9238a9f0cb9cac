"""`codex-worker show`: one task's verdict and next command, and as much of the evidence as fits."""

from collections.abc import Sequence
from pathlib import Path

import anyio

from codex_worker.api.details import DetailsReader, TaskDetails
from codex_worker.cli.advice import command, next_command
from codex_worker.cli.briefs import Brief, cause_of, clip, context_of, how_to_decide, quoted, with_detach, with_evidence
from codex_worker.cli.review_file import write_review_file
from codex_worker.cli.views.notes import run_notes
from codex_worker.records import TaskRecord
from codex_worker.text import one_line
from codex_worker.values import Finding

FINDING_BYTES = 300
PARAGRAPH_BYTES = 1200
MAX_EVIDENCE_LINES = 60


def show_task(folder: Path, task_id: str) -> None:
    details = anyio.run(DetailsReader(folder).named, task_id)
    brief = Brief(_verdict(details), f"Next: {_next_step(details)}", write_review_file(details))
    brief.add(*context_of(details))
    lines = [*_findings(details.findings, brief), *_particulars(details.record)]
    shown = brief.add_while_room([line] for line in lines)
    if details.record.state != "done":
        brief.add_notes(run_notes(details.run, [], live=details.live))
    brief.print("" if shown == len(lines) else "The rest is in the file.")


def _verdict(details: TaskDetails) -> str:
    record = details.record
    state = record.state.upper()
    if record.reason:
        state += f" ({record.reason})"
    elif record.landed:
        state += f" (landed as {record.landed[:10]})"
    name = record.id if record.state == "done" else details.ref
    return f"{state} {name}: {clip(one_line(record.title), 150)}"


def _next_step(details: TaskDetails) -> str:
    record = details.record
    step = next_command(record, details.run.options, live=details.live)
    match record.state:
        case "done":
            return "nothing."
        case "review":
            return f"read the file, then {how_to_decide(details.ref, record.id)}"
        case _ if step is None:
            return "`codex-worker wait`"
        case "pending" if record.behind_holds:
            return f"`{step}`"
        case "blocked":
            return f"once the cause is fixed, {with_detach(step)}"
        case "failed":
            return _after_failure(step, details)
        case _:
            return with_detach(step)


def _after_failure(retry: str, details: TaskDetails) -> str:
    step = with_detach(f"{retry} --feedback 'TEXT'")
    if details.record.reason == "rejected":
        step += f", or overrule the reviewer with {with_detach(command('approve', details.ref))}"
    return step


def _findings(findings: Sequence[Finding], brief: Brief) -> list[str]:
    """Every finding is named before any gets room for its evidence, so that a long one cannot crowd out the rest."""
    if not findings:
        return []
    blocks = [[clip(line, FINDING_BYTES) for line in with_evidence(finding)] for finding in findings]
    longest = max(map(len, blocks))
    for depth in range(min(longest, MAX_EVIDENCE_LINES), 0, -1):
        cut = ", with their evidence cut short" if depth < longest else ""
        lines = [f"Findings ({len(blocks)}){cut}:", *(line for block in blocks for line in block[:depth])]
        if brief.has_room(*lines):
            break
    return lines


def _particulars(record: TaskRecord) -> list[str]:
    sections = {
        "Cause:": quoted(f"{cause_of(record)}\n{record.feedback}"),
        "The worker said:": quoted(record.answer),
        "In earlier turns:": quoted(record.earlier_answers),
    }
    return [clip(line, PARAGRAPH_BYTES) for heading, lines in sections.items() if lines for line in (heading, *lines)]
