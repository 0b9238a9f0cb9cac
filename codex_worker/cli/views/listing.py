"""Stored tasks as plain lines, each with its cause and its next command."""

from collections.abc import Callable, Sequence

from codex_worker.cli.views.words import MAX_ID_WIDTH, cause, cells, counted, padded, tokens
from codex_worker.records import TaskRecord
from codex_worker.text import one_line

Advise = Callable[[TaskRecord], str | None]


def list_tasks(records: Sequence[TaskRecord], advise: Advise) -> list[str]:
    """What has landed comes first, so that what needs a person ends up nearest to the prompt."""
    width = min(MAX_ID_WIDTH, max((cells(record.id) for record in records), default=0))
    state_width = max((len(record.state) for record in records), default=0)
    lines, for_the_pending = [], {}
    for record in sorted(records, key=lambda record: (record.state != "done", record.state != "pending")):
        heading = f"{padded(one_line(record.id), width)}  {record.state:{state_width}}  {one_line(record.title, 80)}"
        lines.append(heading + _figures(record))
        notes, command = [cause(record.reason, record.detail)], advise(record)
        if command and record.state == "pending":
            for_the_pending[command] = f"For the pending tasks: {command}"
        elif command:
            notes.append(f"{'once that is mended' if record.state == 'blocked' else 'next'}: {command}")
        lines += [f"{'':{width + state_width + 4}}{note}" for note in notes if note]
    return [*lines, *for_the_pending.values()]


def _figures(record: TaskRecord) -> str:
    figures = [record.landed[:7]] if record.landed else []
    figures += [counted(record.turns, "turn")] if record.turns > 1 else []
    figures += [f"{tokens(record.usage.total)} tokens"] if record.usage.total else []
    return f"  ({', '.join(figures)})" if figures else ""
