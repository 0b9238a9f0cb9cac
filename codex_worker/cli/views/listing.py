"""Stored tasks as plain lines, each with its cause and its next command."""

from collections.abc import Callable, Sequence

from codex_worker.cli.views.words import MAX_ID_WIDTH, cause, cells, counted, names, padded, tokens
from codex_worker.records import TaskRecord
from codex_worker.text import one_line

Advise = Callable[[TaskRecord], str | None]


def list_tasks(records: Sequence[TaskRecord], advise: Advise) -> list[str]:
    """What has landed comes first, so that what needs a person ends up nearest to the prompt."""
    id_width = min(MAX_ID_WIDTH, max((cells(record.id) for record in records), default=0))
    state_width = max((len(record.state) for record in records), default=0)
    indent = " " * (id_width + state_width + 4)
    lines = []
    for record in sorted(records, key=lambda record: (record.state != "done", record.state != "pending")):
        name = padded(one_line(record.id), id_width)
        lines.append(f"{name}  {record.state:{state_width}}  {one_line(record.title, 80)}{_figures(record)}")
        lines += [indent + note for note in _notes(record, advise) if note]
    return lines + _for_the_pending(records, advise)


def dependencies(record: TaskRecord) -> str:
    """Such as `built on T1, T2; waits for the approval of T1`."""
    if record.state == "done":
        return ""
    parts = []
    if record.work and record.work.built_on:
        parts.append(f"built on {names(record.work.built_on)}")
    if record.behind_holds and not record.waits_for:  # otherwise its `detail` says what it waits for
        parts.append(f"waits for the approval of {names(record.behind_holds)}")
    return "; ".join(parts)


def _notes(record: TaskRecord, advise: Advise) -> list[str]:
    notes = [cause(record.reason, record.detail), dependencies(record)]
    if record.state != "pending" and (command := advise(record)):
        notes.append(f"{'once that is fixed' if record.state == 'blocked' else 'next'}: {command}")
    return notes


def _for_the_pending(records: Sequence[TaskRecord], advise: Advise) -> list[str]:
    """Each command once. A task behind a hold needs none but that of the hold."""
    pending = (record for record in records if record.state == "pending" and not record.behind_holds)
    commands = dict.fromkeys(filter(None, map(advise, pending)))
    return [f"For the pending tasks: {command}" for command in commands]


def _figures(record: TaskRecord) -> str:
    figures = []
    if record.landed:
        figures.append(record.landed[:7])
    if record.turns > 1:
        figures.append(counted(record.turns, "turn"))
    if record.usage.total:
        figures.append(f"{tokens(record.usage.total)} tokens")
    return f"  ({', '.join(figures)})" if figures else ""
