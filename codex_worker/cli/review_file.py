"""The file that `wait` and `show` point to for what is too long to print: a task's text, findings and whole diff."""

import os
import re

from codex_worker.api.details import TaskDetails
from codex_worker.cli.briefs import LEGEND, cause_of, quoted, with_evidence
from codex_worker.cli.views.listing import dependencies
from codex_worker.cli.views.words import counted
from codex_worker.errors import SetupError
from codex_worker.plan import Task
from codex_worker.text import one_line, printable

FOLD_AT = 990


def write_review_file(details: TaskDetails) -> str:
    """Returns the line that names the file."""
    record = details.record
    sections = [f"{heading}\n{body}" for heading, body in _sections(details).items() if body]
    lines = "\n\n".join([LEGEND, *sections]).split("\n")
    text = "\n".join(map(_folded, lines))
    # Named by the commit, so that a file that was read before never passes for a later change.
    path = details.log_folder / f"{record.key}-{record.work.commit[:7] if record.work else 'none'}.txt"
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", errors="replace")
        draft.replace(path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Fix that and try again.") from error
    size = counted(text.count("\n") + 1, "line")
    if details.is_too_large:
        size += "; the change is too large to show, so its files are only listed"
    elif details.diff:
        size += f"; {_size(details.diff)}"
    return f"File ({size}): {printable(str(path))}"


def _sections(details: TaskDetails) -> dict[str, str]:
    record = details.record
    work = record.work
    diff = _quotation(details.diff) if details.is_too_large else details.diff
    return {
        f"TASK {details.ref}: {one_line(record.title, 1000)}": _text(details.task),
        "DEPENDENCIES, whose work is not in this diff": dependencies(record),
        **_earlier_rounds(details),
        "CAUSE": _quotation(cause_of(record), record.feedback),
        "GATES": _quotation(*work.gates) if work else "",
        "NEW PACKAGES": _quotation(*work.packages) if work else "",
        "FINDINGS": "\n\n".join("\n".join(with_evidence(finding)) for finding in details.findings),
        "FINDINGS THAT THE WORKER REMOVED WHEN TOLD": _removed_findings(details),
        "THE WORKER SAID": _quotation(record.account),
        "DIFF, the worker's writing from here to the end": diff,
    }


def _text(task: Task | None) -> str:
    if not task:
        return "(It cannot be read from the plan now.)"
    parts = [task.body, task.details, task.section and f"From its section of the plan:\n{task.section}"]
    return printable("\n\n".join(filter(None, parts))) or "-"


def _earlier_rounds(details: TaskDetails) -> dict[str, str]:
    rounds = enumerate(details.record.rounds, 1)
    sections = {f"FEEDBACK IN ROUND {number}": _quotation(earlier.feedback) or "None." for number, earlier in rounds}
    if details.changes_since is not None:
        heading = f"THIS IS ROUND {details.round}. CHANGED SINCE ROUND {details.round - 1}"
        sections[heading] = _quotation(details.changes_since) or "Nothing."
    return sections


def _removed_findings(details: TaskDetails) -> str:
    work = details.record.work
    if not work or not work.accepted:
        return ""
    standing = {(finding.rule, finding.path) for finding in (*work.screened, *work.findings)}
    return _quotation(*(str(told) for told in details.record.told if (told.rule, told.path) not in standing))


def _quotation(*texts: str) -> str:
    return "\n".join(quoted("\n".join(texts)))


def _folded(line: str) -> str:
    """Some versions of Claude Code read no further than 2,000 UTF-16 units into a line."""
    return "\n> … ".join(line[start : start + FOLD_AT] for start in range(0, len(line), FOLD_AT))


def _size(diff: str) -> str:
    files = re.split(r"^diff --git ", diff, flags=re.MULTILINE)[1:]
    hunks = "".join(file.partition("\n@@")[2] for file in files)
    added, removed = hunks.count("\n+"), hunks.count("\n-")
    return f"diff of {counted(len(files), 'file')}, +{added} -{removed}"
