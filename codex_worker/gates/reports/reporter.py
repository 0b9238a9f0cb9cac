"""Asks for the reports of one run of a gate, and reads them. Whatever is in doubt gives no results."""

import glob
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from codex_worker.config import Gate
from codex_worker.gates.excerpt import shorten
from codex_worker.gates.reports import junit, shell
from codex_worker.gates.reports.base import Case, Runner
from codex_worker.gates.reports.files import MAX_REPORT_BYTES, Unusable, locate, read_file
from codex_worker.gates.reports.pytest import Pytest
from codex_worker.gates.reports.steps import find_steps
from codex_worker.gates.runner import TestResults
from codex_worker.repo.worktree import remove
from codex_worker.text import printable

RUNNERS: tuple[type[Runner], ...] = (Pytest,)

MAX_MESSAGE_CHARACTERS = 2000
MAX_FULL_MESSAGES = 200

# How the runners, and make around them, end when tests fail. A crash or a signal ends otherwise.
_FAILED_TESTS_STATUSES = (1, 2, 101)
_SKIPPED_MAVEN_MODULE = re.compile(r"^\[INFO\] .+ \.* ?SKIPPED$", re.MULTILINE)
# Valid JSON of another shape than the runner writes fails in one of these ways.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Reading:
    tests: TestResults | None = None
    why_none: str = ""
    log: str = ""
    """Output that went into a report instead of being printed."""


class Reporter:
    """Its methods block."""

    def __init__(self, gate: Gate, cwd: Path, root: Path, folder: Path) -> None:
        """The gate runs in `cwd`, within the worktree at `root`. `folder` is writable for it, and is emptied."""
        self._gate, self._cwd, self._root, self._folder = gate, cwd.resolve(), root.resolve(), folder
        self._steps = find_steps(gate.run, self._cwd, self._root)
        self._runners = [
            runner(steps, self._root, folder / runner.name)
            for runner in RUNNERS
            if (steps := list(filter(runner.starts, self._steps)))
        ]
        self._stale = {path: _stamp(path) for pattern in gate.junit for path in self._matches(pattern)}

    def request(self, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """The command and the variables that make the gate write reports."""
        command, env = self._gate.run, dict(env)
        if not self._asks:
            return command, env
        remove(self._folder)
        final = self._steps[-1]
        for runner in self._runners:
            runner.folder.mkdir(parents=True)
            appendable = runner.steps == [final] and final.direct and shell.takes_more_arguments(command)
            request = runner.request(env, appendable=appendable)
            env |= request.env
            if request.arguments:
                command = f"{command.rstrip()} {shlex.join(request.arguments)}"
        return command, env

    def was_refused(self, output: str) -> bool:
        """Whether a gate failed because of the request, and so must run again without."""
        return self._asks and any(runner.refusal and runner.refusal.search(output) for runner in self._runners)

    def read(self, status: int | None, output: str) -> Reading:
        log = ""
        try:
            reports = list(self._reports()) if self._asks else []
            log = "".join(runner.log(report) for runner, report, _ in reports)
            self._check_command(status, printable(output))
            tests = self._results(self._named_cases() if self._gate.junit else self._asked_cases(reports))
            _check_outcome(tests, status)
        except Unusable as error:
            return Reading(why_none=str(error), log=log)
        except _MALFORMED:
            return Reading(why_none="the report is malformed", log=log)
        return Reading(tests, log=log)

    @property
    def _ends_in_tests(self) -> bool:
        started = [step for runner in self._runners for step in runner.steps]
        return bool(started) and all(step in started for step in self._steps if step.last)

    @property
    def _asks(self) -> bool:
        """A later step might read what the runner writes, so it is asked only where there is none."""
        return self._ends_in_tests and not self._gate.junit

    def _check_command(self, status: int | None, output: str) -> None:
        if not (self._runners or self._gate.junit):
            raise Unusable("its command ends in no test runner that is known, and it names no `junit` files")
        if self._runners and not self._ends_in_tests:
            raise Unusable("its command goes on after the tests, so a failed test would hide the later steps")
        if status is None:
            raise Unusable("it ran out of time")
        if status and self._runners and status not in _FAILED_TESTS_STATUSES:
            raise Unusable(f"it ended with status {status}, which failed tests do not explain")
        for pattern in (_SKIPPED_MAVEN_MODULE, *(runner.unexplained for runner in self._runners)):
            if pattern and (found := pattern.search(output)):
                raise Unusable(f"the runner stopped early, or failed outside its tests: {found[0].strip('! ')[:100]}")

    def _reports(self) -> Iterator[tuple[Runner, bytes, Path]]:
        """Each report, with the folder in which its runner was started."""
        room = MAX_REPORT_BYTES
        for runner in self._runners:
            for path in sorted(runner.folder.glob("*report")):
                report = read_file(path, self._folder, room)
                room -= len(report)
                note = path.with_suffix(".cwd")
                cwd = os.fsdecode(read_file(note, self._folder, 4096)).rstrip("\n") if note.exists() else ""
                yield runner, report, Path(cwd) if cwd else runner.steps[-1].folder

    def _asked_cases(self, reports: list[tuple[Runner, bytes, Path]]) -> Iterator[Case]:
        written = Counter(runner for runner, _, _ in reports)
        for runner in self._runners:
            if not written[runner]:
                raise Unusable(f"{runner.name} wrote no report")
            if written[runner] != len(runner.steps):
                raise Unusable(f"{runner.name} left {written[runner]} reports for {len(runner.steps)} runs")
        for runner, report, folder in reports:
            yield from runner.cases(report, folder)

    def _named_cases(self) -> Iterator[Case]:
        room = MAX_REPORT_BYTES
        for path in self._fresh_files():
            report = read_file(path, self._root, room)
            room -= len(report)
            for entry in junit.entries(report):
                name = "::".join(filter(None, (entry.classname or "::".join(entry.suites), entry.name)))
                yield Case(name, entry.outcome, entry.message, locate(entry.file, [self._cwd], self._root))

    def _fresh_files(self) -> list[Path]:
        files = set()
        for pattern in self._gate.junit:
            fresh = [path for path in self._matches(pattern) if _stamp(path) != self._stale.get(path)]
            if not fresh:
                raise Unusable(f"this run wrote no file that matches `{pattern}`")
            files.update(fresh)
        return sorted(files)

    def _matches(self, pattern: str) -> list[Path]:
        return [self._cwd / name for name in glob.glob(pattern, root_dir=self._cwd, recursive=True)]  # noqa: PTH207

    def _results(self, cases: Iterator[Case]) -> TestResults:
        passed, failed, files = set(), dict[str, str](), {}
        seen: Counter[str] = Counter()
        for case in cases:
            name = self._portable(case.name).replace("\n", " ")
            seen[name] += 1
            if seen[name] > 1:
                name = f"{name} [#{seen[name]}]"
            if case.outcome == "passed":
                passed.add(name)
            elif case.outcome == "failed":
                limit = MAX_MESSAGE_CHARACTERS if len(failed) < MAX_FULL_MESSAGES else 200
                failed[name] = shorten(self._portable(case.message), limit)
                if case.file:
                    files[name] = printable(case.file)
        return TestResults(passed=frozenset(passed), failed=failed, files=files)

    def _portable(self, text: str) -> str:
        """Printable text that reads the same in every worktree."""
        for root in (self._root.as_uri(), str(self._root)):
            text = text.replace(f"{root}/", "").replace(root, ".")
        return printable(text)


def _check_outcome(tests: TestResults, status: int | None) -> None:
    if status and not tests.failed:
        raise Unusable("it failed, though its report shows no failed test")
    if not status and tests.failed:
        raise Unusable("it passed, though its report shows a failed test")


def _stamp(path: Path) -> int:
    """Changes whenever the file is written, whatever time it is given."""
    return path.lstat().st_ctime_ns
