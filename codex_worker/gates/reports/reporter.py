"""Asks for the reports of one run of a gate, and reads them. Whatever is in doubt gives no results."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from codex_worker.config import Gate
from codex_worker.gates.excerpt import shorten
from codex_worker.gates.reports.base import Case, Report, Runner
from codex_worker.gates.reports.bun import Bun
from codex_worker.gates.reports.cargo import Cargo
from codex_worker.gates.reports.files import MAX_REPORT_BYTES, Unusable, read_reports, read_source
from codex_worker.gates.reports.go import Go
from codex_worker.gates.reports.jest import Jest
from codex_worker.gates.reports.named import NamedFiles
from codex_worker.gates.reports.node import NodeTest
from codex_worker.gates.reports.pytest import Pytest
from codex_worker.gates.reports.steps import Step, find_steps
from codex_worker.gates.reports.times import without_present_time
from codex_worker.gates.reports.vitest import Vitest
from codex_worker.gates.runner import TestResults
from codex_worker.repo.files import remove
from codex_worker.text import printable

RUNNERS: tuple[type[Runner], ...] = (Pytest, Jest, Vitest, NodeTest, Bun, Go, Cargo)

MAX_MESSAGE_CHARACTERS = 2000
MAX_FULL_MESSAGES = 200

# How the runners, and make around them, end when tests pass or fail. A crash or a signal ends otherwise.
_STATUSES = (0, 1, 2, 101)
# As pytest-cov, c8, nyc, Vitest, Jest and Node say it.
_BELOW_COVERAGE_FLOOR = re.compile(
    r"^(FAIL Required test coverage|ERROR: Coverage (failure|for )|Jest: .*(threshold|[Cc]overage data))"
    r"|% \w+ coverage does not meet threshold",
    re.MULTILINE,
)
# A report of another shape than its runner writes fails in one of these ways.
_MALFORMED = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Reading:
    tests: TestResults | None = None
    why_none: str = ""
    log: str = ""
    """To add to the gate's output: what went into a report instead, and why a red gate has no results."""


class Reporter:
    """Call `request`, run the gate with its output going to `record`, and call `read`. The first and last block."""

    def __init__(self, gate: Gate, cwd: Path, root: Path, folder: Path) -> None:
        """The gate runs in `cwd`, within the worktree at `root`. `folder` is writable for it, and is emptied."""
        self._command, self._root, self._folder = gate.run, root.resolve(), folder
        self._steps = find_steps(gate.run, cwd.resolve(), self._root)
        folders = list(dict.fromkeys(step.folder for step in reversed(self._steps)))
        self._named = NamedFiles(gate.junit, cwd.resolve(), self._root, folders) if gate.junit else None
        self._runners = _runners_of(self._steps, self._root, folder)
        tests = [step for runner in self._runners for step in runner.steps]
        self._ends_in_tests = all(step in tests for step in self._steps if step.last)
        # A later step might read what the runner prints or writes, so it is asked only where there is none.
        self._asked = self._runners if self._ends_in_tests and not self._named else []
        self._output = bytearray()

    def request(self, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """The command and the variables that make the gate write reports."""
        command, env = self._command, dict(env)
        if self._asked:
            remove(self._folder)
        for runner in self._asked:
            runner.folder.mkdir(parents=True)
            final = self._steps[-1]
            appendable = runner.steps == [final] and final.forward is not None and "--" not in final.arguments
            request = runner.request(env, appendable=appendable)
            env |= request.env
            if request.arguments:
                command = f"{command.rstrip()} {shlex.join([*(final.forward or ()), *request.arguments])}"
        return command, env

    def record(self, output: bytes) -> None:
        if (self._asked or self._named) and len(self._output) <= MAX_REPORT_BYTES:
            self._output += output

    def was_refused(self, output: str) -> bool:
        """Whether a gate failed because of the request, and so must run again without."""
        return any(runner.refusal and runner.refusal.search(output) for runner in self._asked)

    def read(self, status: int | None) -> Reading:
        log = ""
        try:
            reports = {runner: list(self._reports_of(runner)) for runner in self._asked}
            log = "".join(runner.log(report) for runner in reports for report in reports[runner])
            self._check_command(status)
            output = self._checked_output()
            tests = self._results(self._named.cases(output) if self._named else _cases(reports, output))
            _check_outcome(tests, status)
        except Unusable as error:
            return self._no_results(printable(str(error)), status, log)
        except _MALFORMED:
            return self._no_results("its report is malformed", status, log)
        return Reading(tests, log=log)

    def _no_results(self, why: str, status: int | None, log: str) -> Reading:
        """Without the cause, a worker that sees only known failures in the output could not tell what it broke."""
        if status and (self._asked or self._named):
            log += f"\nThis gate has no results for each test, as {why}.\n"
        return Reading(why_none=why, log=log)

    def _reports_of(self, runner: Runner) -> Iterator[Report]:
        paths = sorted(runner.folder.glob("*.report"), key=lambda path: path.lstat().st_mtime_ns)
        for path, data in zip(paths, read_reports(paths, self._folder.parent), strict=True):
            cwd = read_source(path.with_suffix(".cwd"), self._folder.parent).rstrip("\n")
            yield Report(data, Path(cwd) if cwd else runner.steps[-1].folder)

    def _check_command(self, status: int | None) -> None:
        if not (self._runners or self._named):
            raise Unusable("its command runs no known test runner, and it names no `junit` files")
        if self._runners and not self._ends_in_tests:
            raise Unusable("its command goes on after the tests, so a failed test would hide the later steps")
        if status is None:
            raise Unusable("it ran out of time")
        if status not in (_STATUSES if self._runners else range(126)):
            raise Unusable(f"it ended with status {status}, which failed tests do not explain")

    def _checked_output(self) -> str:
        if len(self._output) > MAX_REPORT_BYTES:
            raise Unusable(f"it printed more than the limit of {MAX_REPORT_BYTES >> 20} MB")
        output = printable(self._output.decode(errors="replace"))
        if _BELOW_COVERAGE_FLOOR.search(output):
            raise Unusable("its coverage is below the floor")
        for runner in self._runners:
            if runner.unexplained and (found := runner.unexplained.search(output)):
                said = found[0].strip("! ")[:100]
                raise Unusable(f"{runner.name} stopped early, or failed outside its tests ({said})")
        return output

    def _results(self, cases: Iterator[Case]) -> TestResults:
        passed, failed, files = set(), dict[str, str](), {}
        seen: Counter[str] = Counter()
        for case in cases:
            name = without_present_time(self._portable(case.name)).replace("\n", " ")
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


def _runners_of(steps: list[Step], root: Path, folder: Path) -> list[Runner]:
    runners = []
    for runner in RUNNERS:
        if own := list(filter(runner.starts, steps)):
            runners.append(runner(own, root, folder / runner.__name__.lower()))
    return runners


def _cases(reports: Mapping[Runner, list[Report]], output: str) -> Iterator[Case]:
    for runner, written in reports.items():
        if not written:
            raise Unusable(f"{runner.name} wrote no report")
        if len(written) != len(runner.steps):
            raise Unusable(f"{runner.name} was to run {len(runner.steps)} times, and reported on {len(written)}")
        yield from runner.cases(written, output)


def _check_outcome(tests: TestResults, status: int | None) -> None:
    if status and not tests.failed:
        raise Unusable("it failed, though its report shows no failed test")
    if not status and tests.failed:
        raise Unusable("it passed, though its report shows a failed test")
