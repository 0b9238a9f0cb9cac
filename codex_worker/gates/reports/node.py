"""`node --test` gets a reporter of ours, beside the one that prints."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from codex_worker.gates.reports import hooks
from codex_worker.gates.reports.base import Case, Report, Request, Runner
from codex_worker.gates.reports.files import Unusable
from codex_worker.gates.reports.steps import Step

_REPORTER = "node-reporter.mjs"


class NodeTest(Runner):
    name = "node:test"
    unexplained = re.compile(r"generated asynchronous activity after the test ended")
    refusal = re.compile(r"--test-reporter\S* is not allowed in NODE_OPTIONS|must match the number of specified")

    @staticmethod
    def starts(step: Step) -> bool:
        return step.program in ("node", "tsx") and "--test" in step.arguments

    def request(self, env: Mapping[str, str], *, appendable: bool) -> Request:
        needs = set(map(_missing_options, self.steps))
        if len(needs) > 1:  # one variable serves them all
            return Request()
        reporter = (self.folder / _REPORTER).as_uri()
        options = f"--test-reporter={reporter} --test-reporter-destination=stderr{needs.pop()}"
        hooks.install_script(_REPORTER, self.folder, options=options)
        return hooks.with_options(env, "NODE_OPTIONS", options)

    def cases(self, reports: Sequence[Report], output: str) -> Iterator[Case]:
        for report in reports:
            run = json.loads(report.data)
            if run["unfinished"]:
                raise Unusable("a test file ended before all of its tests had run")
            for test in run["tests"]:
                yield self.case(test.get("file") or "", report.cwd, test["titles"], test["outcome"], test["message"])


def _missing_options(step: Step) -> str:
    """Node pairs reporters with destinations by their order. Beside ours, the defaults must be spelled out."""
    defaults = {"--test-reporter": "spec", "--test-reporter-destination": "stdout"}
    return "".join(f" {option}={value}" for option, value in defaults.items() if not step.has_option(option))
