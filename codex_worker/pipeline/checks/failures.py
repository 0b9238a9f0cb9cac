"""Comparing gate reports test by test. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from codex_worker.gates import GateReport, GateResult, TestResults
from codex_worker.pipeline.checks.changes import Change, Target

GREEN = GateReport(results=[])
VANISHED = "It passed before this change, and now it does not run."


@dataclass(frozen=True)
class Failure:
    gate: str
    test: str | None = None
    """None for a gate without a whole report, which counts as one test."""

    def __str__(self) -> str:
        return self.test or self.gate


def failures_in(results: Iterable[GateResult]) -> frozenset[Failure]:
    found: set[Failure] = set()
    for result in results:
        if result.tests and result.tests.failed:
            found.update(Failure(result.name, test) for test in result.tests.failed)
        elif not result.passed:
            found.add(Failure(result.name))
    return frozenset(found)


def names_of(failures: Iterable[Failure]) -> tuple[str, ...]:
    return tuple(sorted(map(str, failures)))


def listed(names: Sequence[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def outcome_of(result: GateResult) -> str:
    """Such as `test failed: test_a, test_b`."""
    if result.passed:
        return f"{result.name} passed"
    if result.changed:
        return f"{result.name} failed: it changed {listed(result.changed)}"
    if result.tests and result.tests.failed:
        return f"{result.name} failed: {listed(sorted(result.tests.failed))}"
    return f"{result.name} timed out" if result.timed_out else f"{result.name} failed"


def new_failures(report: GateReport, reference: GateReport) -> list[GateResult]:
    """The results of `report` that are worse than in `reference`, each narrowed to the tests that newly fail."""
    worse = []
    for result in report.results:
        before = result_named(reference, result.name)
        if result.passed:
            continue
        if not before or before.passed or (before.tests and not result.tests):
            worse.append(result)
        elif before.tests and result.tests and (new := result.tests.failed.keys() - before.tests.failed.keys()):
            worse.append(_narrowed(result, {test: result.tests.failed[test] for test in sorted(new)}))
    return worse


def may_be_flaky(failures: Iterable[GateResult], touched_tests: frozenset[str]) -> bool:
    """Whether a rerun could excuse all of these. A change gets no second chance for a test of its own."""
    for result in failures:
        if result.timed_out:
            return False
        if touched_tests and not _lies_elsewhere(result, touched_tests):
            return False
    return True


def with_renamed_tests(report: GateReport, earlier: GateReport) -> GateReport:
    """`report`, with those of its tests marked that had other names in an `earlier` run of the same tree."""
    return GateReport(results=[_with_renamed(each, result_named(earlier, each.name)) for each in report.results])


def result_named(report: GateReport, name: str) -> GateResult | None:
    return next((result for result in report.results if result.name == name), None)


@dataclass(frozen=True)
class Rules:
    """What is held against a change, and what may land."""

    allow_known_failures: bool = False

    def regressions(self, report: GateReport, reference: GateReport, changes: Sequence[Change]) -> list[GateResult]:
        """What `changes` have to answer for, given the report from before them."""
        worse = new_failures(report, reference)
        if len(changes) == 1 and changes[0].expects_red:
            worse = [rest for result in worse if (rest := _outside(result, changes[0].tests))]
        if self.allow_known_failures and not worse and not any(change.removal_is_screened for change in changes):
            return _vanished(report, reference)
        return worse

    def may_land(self, target: Target, report: GateReport, base: GateReport | None) -> bool:
        if report.green:
            return True
        if not self.allow_known_failures or not base or fails_a_task_gate(target, report):
            return False
        return all(result.passed or _is_known(result, result_named(base, result.name)) for result in report.results)


def fails_a_task_gate(target: Target, report: GateReport) -> bool:
    return any(extra.gate.name in report.failing for extra in target.gates)


def _is_known(result: GateResult, before: GateResult | None) -> bool:
    if not (result.tests and before and before.tests):
        return False
    return bool(result.tests.passed) and result.tests.failed.keys() <= before.tests.failed.keys()


def _vanished(report: GateReport, reference: GateReport) -> list[GateResult]:
    """A red gate's status no longer shows that its other tests ran, so each of them is looked for."""
    found = []
    for before in reference.results:
        result = result_named(report, before.name)
        if before.passed or not before.tests or not result:
            continue
        if gone := before.tests.missing_from(result.tests or TestResults()):
            found.append(_narrowed(result, dict.fromkeys(gone, VANISHED)))
    return found


def _with_renamed(result: GateResult, before: GateResult | None) -> GateResult:
    """Where the number of tests differs, a file may have failed to load, which says nothing of their names."""
    if not (result.tests and before and before.tests and len(result.tests.ran) == len(before.tests.ran)):
        return result
    tests = result.tests.model_copy(update={"renamed": result.tests.passed - before.tests.ran})
    return result.model_copy(update={"tests": tests})


def _outside(result: GateResult, files: frozenset[str]) -> GateResult | None:
    """`result` with only the failed tests that are known to lie in other files."""
    if not (tests := result.tests):
        return None
    others = {test: why for test, why in tests.failed.items() if tests.files.get(test, next(iter(files))) not in files}
    return _narrowed(result, others) if others else None


def _lies_elsewhere(result: GateResult, files: frozenset[str]) -> bool:
    if not (tests := result.tests):
        return False
    return all(test in tests.files and tests.files[test] not in files for test in tests.failed)


def _narrowed(result: GateResult, failed: dict[str, str]) -> GateResult:
    files = result.tests.files if result.tests else {}
    tests = TestResults(failed=failed, files={test: files[test] for test in failed if test in files})
    return result.model_copy(update={"passed": False, "tests": tests})
