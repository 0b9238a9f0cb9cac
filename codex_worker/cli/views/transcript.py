"""A run's events in full, with what its gates printed between them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from codex_worker import events
from codex_worker.cli.views.lines import LABELS, as_line, stamp
from codex_worker.cli.views.words import cost
from codex_worker.events import Event
from codex_worker.text import printable

MARGIN = "    | "
"""Goes before each quoted line, so that no worker or gate can pass for a line of ours."""


class Transcript:
    """Of one task or, with None, of all."""

    def __init__(self, task_id: str | None, gate_log: Callable[[int], Path]) -> None:
        self._task, self._gate_log = task_id, gate_log
        self._jobs: dict[int, _Job] = {}
        self._quoting: _Job | None = None
        self._just_ended: set[int] = set()  # the end of a very long log is written after the verdict

    def tell(self, batch: list[Event]) -> Iterator[str]:
        """These events, and whatever gates have printed since the last call."""
        batch = list(filter(self._concerns_us, batch))
        # The gates of a job share one log, which is best read just before the verdict of the last.
        last_words = {event.job: event for event in batch if isinstance(event, events.GateEnded)}
        for event in batch:
            if isinstance(event, events.GateStarted):
                self._start(event.job)
            elif isinstance(event, events.GateEnded) and (job := self._jobs.get(event.job)):
                job.running = False
                if event is last_words[event.job]:
                    yield from self._quote(event.job, job)
            if text := _in_full(event):
                self._quoting = None
                yield text
        yield from self._quote_unfinished()
        self._just_ended = set(last_words)

    def _start(self, number: int) -> None:
        if number not in self._jobs:
            self._jobs[number] = _Job(self._gate_log(number))
        self._jobs[number].running = True

    def _quote_unfinished(self) -> Iterator[str]:
        for number, job in self._jobs.items():
            if job.running or number in self._just_ended:
                yield from self._quote(number, job)

    def _concerns_us(self, event: Event) -> bool:
        if self._task is None:
            return True
        if isinstance(event, events.GateStarted | events.GateEnded | events.Landed):
            return self._task in event.tasks
        return getattr(event, "task", None) in (None, self._task)

    def _quote(self, number: int, job: "_Job") -> Iterator[str]:
        if text := job.read():
            if self._quoting is not job:
                yield f"    output of gate job {number}:"
            self._quoting = job
            yield quoted(text)


class _Job:
    """Reads a gate log as it grows, in whole lines while a gate is still writing."""

    def __init__(self, path: Path) -> None:
        self.running = True
        self._path, self._offset = path, 0

    def read(self) -> str:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                data = file.read()
        except FileNotFoundError:
            return ""
        data = data[: data.rfind(b"\n") + 1] if self.running else data
        self._offset += len(data)
        return data.decode(errors="replace")


def _in_full(event: Event) -> str | None:
    match event:
        case events.TurnStarted():
            return f"{as_line(event)}; the prompt:\n{quoted(event.prompt)}"
        case events.WorkerActed() if text := printable(event.text).strip("\n"):
            apart = "\n" in text or event.kind == "output"
            return f"{stamp(event)} {LABELS[event.kind]}" + (f"\n{quoted(text)}" if apart else f" {text}")
        case events.Reviewed() if said := "\n".join([event.text, *map(str, event.findings)]).strip():
            return f"{as_line(event)}\n{quoted(said)}"
        case events.RunEnded():
            stopped = f"\n{quoted(event.stopped)}" if event.stopped else ""
            return f"{stamp(event)} ended with status {event.exit_status}, after {cost(event.usage)}{stopped}"
        case _:
            return as_line(event)


def quoted(text: str) -> str:
    return "\n".join((MARGIN + line).rstrip() for line in printable(text).rstrip("\n").split("\n"))
