"""`bun test` writes JUnit XML when asked. A file that fails to load may show only in what it prints."""

import re
from collections.abc import Iterator, Mapping, Sequence

from codex_worker.gates.reports import hooks, junit
from codex_worker.gates.reports.base import Case, Report, Request, Runner
from codex_worker.gates.reports.files import Unusable
from codex_worker.gates.reports.steps import Step

_FILE_HEADING = re.compile(r"^(\S.*\.[cm]?[jt]sx?):$", re.MULTILINE)
_UNHANDLED = re.compile(r"^# Unhandled error between tests\n-+\n((?:.*\n){0,40}?)-{20}", re.MULTILINE)
_ERROR_COUNT = re.compile(r"^ +(\d+) errors?$", re.MULTILINE)


class Bun(Runner):
    name = "Bun"
    unexplained = re.compile(r"^Bailed out after \d+ failure", re.MULTILINE)

    @staticmethod
    def starts(step: Step) -> bool:
        return step.program == "bun" and step.arguments[:1] == ("test",)

    def request(self, env: Mapping[str, str], *, appendable: bool) -> Request:
        if any(step.has_option("--reporter", "--reporter-outfile") for step in self.steps):
            return Request()
        if appendable:
            return Request(arguments=["--reporter=junit", f"--reporter-outfile={self.report_path}"])
        return hooks.shim(env, self.folder, "bun", 'exec bun test --reporter=junit --reporter-outfile="$report" "$@"')

    def cases(self, reports: Sequence[Report], output: str) -> Iterator[Case]:
        for report in reports:
            for entry in junit.entries(report.data):
                if entry.name != "(unhandled error)":  # newer versions list some of those that are read below
                    file, *suites = entry.suites
                    yield self.case(file, report.cwd, (*suites, entry.name), entry.outcome, entry.message)
        errors = list(_unhandled_errors(output))
        if len(errors) != sum(map(int, _ERROR_COUNT.findall(output))) or (errors and len(reports) > 1):
            raise Unusable("Bun met an error outside the tests, in a file that cannot be told")
        for file, message in errors:
            yield self.case(file, reports[0].cwd, (), "failed", message)


def _unhandled_errors(output: str) -> Iterator[tuple[str, str]]:
    """Each with the file under whose heading it was printed."""
    _, *pieces = _FILE_HEADING.split(output)
    for file, printed in zip(pieces[::2], pieces[1::2], strict=True):
        for message in _UNHANDLED.findall(printed):
            yield file, message
