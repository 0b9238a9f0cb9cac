"""What a person should know of a run besides the states of its tasks, for every view that sums one up."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from codex_worker.cli.views.words import counted, waiting
from codex_worker.records import RunRecord, TaskRecord, Work
from codex_worker.text import one_line

ITEMS_SHOWN = 10


@dataclass(frozen=True)
class Note:
    heading: str
    items: Sequence[str] = ()
    """Unlike the heading, these may be a worker's words."""

    def shown(self, most: int = ITEMS_SHOWN) -> list[str]:
        """The first items, each on one line, and a count of the rest."""
        lines = [one_line(item, 300) for item in self.items[:most]]
        return [*lines, f"and {len(self.items) - most:,} more"] if self.items[most:] else lines


def run_notes(run: RunRecord, tasks: Sequence[TaskRecord], *, live: bool = False) -> list[Note]:
    """The most pressing first. `tasks` are those of `run`."""
    landed = {task.id: task.work for task in tasks if task.state == "done" and task.work}
    notes = _about_pauses(run) if live else []
    if run.pull_request:
        notes.append(Note(f"Pull request: {one_line(run.pull_request)}"))
    if run.review == "none" and landed:
        notes.append(Note("Review was off: nobody checked that the tasks meet their criteria."))
    lists = [*_about_changes(run, landed), *_about_tests(run)]
    return notes + [note for note in lists if note.items]


def _about_pauses(run: RunRecord) -> list[Note]:
    return [Note(f"Paused, {waiting(pause, time.time())}:", [pause.why]) for pause in run.pauses]


def _about_changes(run: RunRecord, landed: dict[str, Work]) -> list[Note]:
    cleared = [f"{name}: {finding}" for name, work in landed.items() for finding in work.screened]
    packages = sorted({package for work in landed.values() for package in work.packages})
    return [
        Note(f"Landed with {counted(len(cleared), 'finding')} cleared:", cleared),
        Note("New packages:", [", ".join(packages)] if packages else []),
        Note("To update the packages of your checkout:", run.update_commands),
    ]


def _about_tests(run: RunRecord) -> list[Note]:
    return [
        Note(f"The base has {counted(len(run.base_failures), 'known failure')}:", run.base_failures),
        Note("Flaky (failed, then passed on the same tree):", run.flaky),
    ]


def as_lines(notes: Sequence[Note]) -> list[str]:
    lines = []
    for note in notes:
        lines += [note.heading, *(f"  {item}" for item in note.shown())]
    return lines
