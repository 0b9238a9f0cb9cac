"""Vitest writes JUnit XML when asked. Its JSON would leave out a suite whose hook fails."""

import re
from collections.abc import Iterator, Mapping, Sequence

from codex_worker.gates.reports import hooks, junit
from codex_worker.gates.reports.base import Case, Report, Request, Runner
from codex_worker.gates.reports.files import Unusable
from codex_worker.gates.reports.steps import Step

_OPTIONS = ("--reporter=default", "--reporter=junit", "--outputFile.junit={}")
_SUMMARY = re.compile(r"^ *(?:Test Files|Tests)  (\d.*) \((\d+)\)$", re.MULTILINE)


class Vitest(Runner):
    name = "Vitest"
    unexplained = re.compile(r"Vitest caught \d+ unhandled error")

    @staticmethod
    def starts(step: Step) -> bool:
        return step.runs_node_program("vitest") and "bench" not in step.arguments[:1]

    def request(self, env: Mapping[str, str], *, appendable: bool) -> Request:
        if any(step.has_option("--outputFile", "--outputFile.junit") for step in self.steps):  # the two would clash
            return Request()
        if appendable:
            return Request(arguments=[option.format(self.report_path) for option in _OPTIONS])
        return hooks.preload(env, self.folder, "vitest", _OPTIONS)

    def cases(self, reports: Sequence[Report], output: str) -> Iterator[Case]:
        for counts, total in _SUMMARY.findall(output):  # as in "1 failed | 2 passed (7)", after `bail`
            if sum(map(int, re.findall(r"\d+", counts))) < int(total):
                raise Unusable("Vitest stopped before it had run every test")
        for report in reports:
            for entry in junit.entries(report.data):
                file = entry.suites[0]
                titles = () if entry.name == file else (entry.name,)
                yield self.case(file, report.cwd, titles, entry.outcome, entry.message)
