"""`go test -json` writes an event a line, in place of its usual output."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from codex_worker.gates.reports import hooks
from codex_worker.gates.reports.base import Case, Outcome, Report, Request, Runner
from codex_worker.gates.reports.files import MAX_REPORT_BYTES, Unusable, read_source
from codex_worker.gates.reports.steps import Step

_SCRIPT = f"""\
go test -json "$@" > "$report"
status=$?
# A report that is too large to be read would leave nothing to say why the tests failed.
[ $(wc -c < "$report") -le {MAX_REPORT_BYTES} ] || grep -B 20 '"Action":"fail"' "$report"
exit $status\
"""
_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_NOT_BUILT = re.compile(r"^FAIL\s+(\S+) \[(?:build|setup) failed\]$", re.MULTILINE)
_PROGRESS = re.compile(r"=== (RUN|PAUSE|CONT|NAME) ")


@dataclass
class _Run:
    """What was said of a test, or of a package itself."""

    outcome: Outcome | None = None
    lines: list[str] = field(default_factory=list)

    @property
    def output(self) -> str:
        return "".join(self.lines)


class Go(Runner):
    name = "Go"

    @staticmethod
    def starts(step: Step) -> bool:
        return step.program == "go" and step.arguments[:1] == ("test",) and not step.has_option("-C", "-c")

    def request(self, env: Mapping[str, str], *, appendable: bool) -> Request:
        return hooks.shim(env, self.folder, "go", _SCRIPT)

    def log(self, report: Report) -> str:
        runs = (pair for tests in _packages(report).values() for pair in reversed(tests.items()))
        return "".join(run.output for name, run in runs if not name or run.outcome in ("failed", None))

    def cases(self, reports: Sequence[Report], output: str) -> Iterator[Case]:
        for report in reports:
            packages = _packages(report)
            said = "".join(tests[""].output for tests in packages.values())
            not_built = set(_NOT_BUILT.findall(said))
            for package in sorted(not_built):
                yield Case(package, "failed", packages[""][""].output + output)
            for package, tests in packages.items():
                if package and package not in not_built:
                    yield from self._cases_of(package, tests, report.cwd)

    def _cases_of(self, package: str, tests: dict[str, _Run], cwd: Path) -> Iterator[Case]:
        whole = tests.pop("")
        failed = any(run.outcome == "failed" for run in tests.values())
        if failed and any(step.has_option("-failfast") for step in self.steps):
            raise Unusable("`-failfast` stopped it at the first failure")
        if not _ran_to_the_end(whole, failed):
            raise Unusable(f"the tests of {package} did not run to their end")
        files = self._files(package, cwd) if failed else {}
        for name, run in tests.items():
            yield Case(f"{package}::{name}", run.outcome or "skipped", run.output, files.get(name.partition("/")[0]))

    def _files(self, package: str, cwd: Path) -> dict[str, str]:
        """The file of each function in the tests of a package of the module around `cwd`."""
        for folder in (cwd, *cwd.parents):
            if module := re.search(r'(?m)^module\s+"?([^\s"]+)', read_source(folder / "go.mod", self.root)):
                paths = (folder / package.removeprefix(module[1]).lstrip("/")).glob("*_test.go")
                return {
                    name: path.relative_to(self.root).as_posix()
                    for path in paths
                    for name in re.findall(r"(?m)^func (\w+)\(", read_source(path, self.root))
                }
        return {}


def _ran_to_the_end(package: _Run, has_failed_test: bool) -> bool:
    """A test binary that fails at its end prints FAIL on a line of its own. One that panics or exits does not."""
    if package.outcome == "failed":
        return has_failed_test and "FAIL\n" in package.lines
    return package.outcome is not None


def _packages(report: Report) -> dict[str, dict[str, _Run]]:
    """By package and test. The empty name stands for a package itself, and for the build among packages."""
    packages: dict[str, dict[str, _Run]] = defaultdict(lambda: defaultdict(_Run, {"": _Run()}))
    packages[""][""] = _Run()
    for line in report.data.splitlines(keepends=True):
        try:
            event = dict(json.loads(line))
        except (ValueError, TypeError):  # older versions print a failed build as text
            event = {"Output": line.decode(errors="replace")}
        run = packages[event.get("Package", "")][event.get("Test", "")]
        if "Output" in event and not _PROGRESS.match(event["Output"]):
            run.lines.append(event["Output"])
        if run.outcome != "failed":  # `-count` runs a test several times
            run.outcome = _OUTCOMES.get(event.get("Action", ""), run.outcome)
    return packages
