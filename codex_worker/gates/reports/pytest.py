"""pytest writes JUnit XML when asked."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from codex_worker.gates.reports import hooks, junit
from codex_worker.gates.reports.base import Case, Report, Request, Runner
from codex_worker.gates.reports.files import locate
from codex_worker.gates.reports.steps import Step


class Pytest(Runner):
    name = "pytest"
    unexplained = re.compile(r"^!+ .+ !+$|^INTERNALERROR>|crashed while running|maximum crashed workers", re.MULTILINE)
    refusal = re.compile(r"unrecognized arguments:.*--junitxml|[Uu]nknown config option: junit_family")

    @staticmethod
    def starts(step: Step) -> bool:
        if step.program.startswith("python"):
            return "-m" in step.arguments and "pytest" in step.arguments
        return step.program in ("pytest", "py.test")

    def request(self, env: Mapping[str, str], *, appendable: bool) -> Request:
        # xunit1 names each test's file, and does not warn of `record_property`, which may be an error.
        options = [f"--junitxml={self.report_path}", "-o", "junit_family=xunit1", "--continue-on-collection-errors"]
        step = self.steps[-1]
        if not step.has_option("-x", "--exitfirst", "--maxfail"):
            options.append("--maxfail=0")
        if appendable:  # a variable would also reach a pytest that a test starts
            return Request(arguments=options)
        return hooks.with_options(env, "PYTEST_ADDOPTS", shlex.join(options))

    def cases(self, reports: Sequence[Report], output: str) -> Iterator[Case]:
        [report] = reports
        # Paths are relative to pytest's rootdir, which is at or above the working folder or one of the arguments.
        starts = [report.cwd, *(report.cwd / word for word in self.steps[-1].arguments if not word.startswith("-"))]
        rootdirs = list(dict.fromkeys(place for start in starts for place in (start, *start.parents)))
        entries = list(junit.entries(report.data))
        files = {file: locate(file, rootdirs, self.root) for file in {entry.file for entry in entries}}
        cases: dict[str, Case] = {}
        for entry in entries:
            name = _node_id(entry, files[entry.file])
            if name not in cases or cases[name].outcome != "failed":  # a failed teardown has an entry of its own
                cases[name] = Case(name, entry.outcome, entry.message, files[entry.file])
        return iter(cases.values())


def _node_id(entry: junit.Entry, path: str | None) -> str:
    """The name by which pytest runs the test. For an inherited test the report has only its base class's file."""
    path = path or entry.file or ""
    if not entry.classname:  # a file that failed to load
        return path or entry.name
    module = (entry.file or "").removesuffix(".py").replace("/", ".")
    if not f"{entry.classname}.".startswith(f"{module}."):
        return f"{entry.classname}::{entry.name}"
    classes = entry.classname.removeprefix(module).split(".")[1:]
    return "::".join((path, *classes, entry.name))
