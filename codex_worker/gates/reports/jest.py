"""Jest writes JSON when asked."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from codex_worker.gates.reports import hooks
from codex_worker.gates.reports.base import Case, Outcome, Report, Request, Runner
from codex_worker.gates.reports.files import Unusable
from codex_worker.gates.reports.steps import Step

_OPTIONS = ("--json", "--outputFile={}")
_OUTCOMES: dict[str, Outcome] = {"passed": "passed", "failed": "failed"}


class Jest(Runner):
    name = "Jest"

    @staticmethod
    def starts(step: Step) -> bool:
        return step.runs_node_program("jest")

    def request(self, env: Mapping[str, str], *, appendable: bool) -> Request:
        if any(step.has_option("--outputFile") for step in self.steps):  # Jest fails when given two
            return Request()
        if appendable:
            return Request(arguments=[option.format(self.report_path) for option in _OPTIONS])
        return hooks.preload(env, self.folder, "jest", _OPTIONS)

    def cases(self, reports: Sequence[Report], output: str) -> Iterator[Case]:
        for report in reports:
            run = json.loads(report.data)
            if run.get("wasInterrupted") or len(run["testResults"]) != run["numTotalTestSuites"]:
                raise Unusable("Jest stopped before it had run every file")
            for file in sorted(run["testResults"], key=lambda file: file["name"]):
                yield from self._cases_of(file, report)

    def _cases_of(self, file: Any, report: Report) -> Iterator[Case]:
        tests = file["assertionResults"]
        for test in tests:
            titles = (*test["ancestorTitles"], test["title"])
            message = "\n".join(test.get("failureMessages") or ())
            yield self.case(file["name"], report.cwd, titles, _OUTCOMES.get(test["status"], "skipped"), message)
        explained = any(test["status"] == "failed" for test in tests)
        if "Test suite failed to run" in file["message"] or (file["status"] == "failed" and not explained):
            yield self.case(file["name"], report.cwd, (), "failed", file["message"])
