"""`codex-worker show`: one task's verdict and next command, and as much of the evidence as fits."""

from pathlib import Path

from codex_worker.cli.advice import next_command
from codex_worker.cli.briefs import (
    Brief,
    cause_of,
    clip,
    findings_of,
    how_to_decide,
    quoted,
    with_detach,
    with_evidence,
)
from codex_worker.cli.dossiers import Dossiers
from codex_worker.options import RunOptions
from codex_worker.records import TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from codex_worker.text import one_line

FINDING_BYTES = 300
PARAGRAPH_BYTES = 1200
MAX_EVIDENCE_LINES = 60


def show_task(folder: Path, task_id: str) -> None:
    repo = Repository.locate(folder)
    with Store(repo.state_dir) as store:
        record, last = store.named(task_id), store.run()
        run = store.run(record.runs[-1])
        assert run and last
        step = _next_step(record, run.options, live=store.is_live() and record.key in last.keys)
        brief = Brief(_verdict(record), f"Next: {step}", str(Dossiers(repo, store).write(record)))
    lines = [*_findings(record, brief), *_particulars(record)]
    shown = brief.add_while_room([line] for line in lines)
    brief.print("" if shown == len(lines) else "The rest is in the file.")


def _verdict(record: TaskRecord) -> str:
    why = f" ({record.reason})" if record.reason else f" (landed as {record.landed[:10]})" if record.landed else ""
    return f"{record.state.upper()}{why} {record.id}: {clip(one_line(record.title), 150)}"


def _next_step(record: TaskRecord, options: RunOptions, *, live: bool) -> str:
    if record.state == "review":
        return f"read the file, then {how_to_decide(record.id)}"
    if not (step := next_command(record, options, live=live)):
        return "nothing." if record.state == "done" else "`codex-worker wait`"
    if record.state == "blocked":
        return f"once the cause is mended, {with_detach(step)}"
    return with_detach(f"{step} --feedback 'TEXT'" if record.state == "failed" else step)


def _findings(record: TaskRecord, brief: Brief) -> list[str]:
    """Every finding is named before any gets room for its evidence, so that a long one cannot crowd out the rest."""
    blocks = [[clip(line, FINDING_BYTES) for line in with_evidence(finding)] for finding in findings_of(record)]
    for depth in range(MAX_EVIDENCE_LINES, 0, -1):
        cut = ", with their evidence cut short" if any(block[depth:] for block in blocks) else ""
        lines = [f"Findings ({len(blocks)}){cut}:", *(line for block in blocks for line in block[:depth])]
        if brief.has_room(*lines):
            break
    return lines if blocks else []


def _particulars(record: TaskRecord) -> list[str]:
    sections = {
        "Cause:": quoted(f"{cause_of(record)}\n{record.feedback}"),
        "The worker said:": quoted(record.answer),
        "In earlier turns:": quoted(record.earlier_answers),
    }
    return [clip(line, PARAGRAPH_BYTES) for heading, lines in sections.items() if lines for line in (heading, *lines)]
