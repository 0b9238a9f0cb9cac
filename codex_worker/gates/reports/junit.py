"""Reads JUnit XML, which many runners write."""

from collections.abc import Iterator
from typing import NamedTuple

from junitparser import Attr, JUnitXml, JUnitXmlError, Skipped, TestCase, TestSuite

from codex_worker.gates.reports.base import Outcome
from codex_worker.gates.reports.files import Unusable
from codex_worker.text import printable


class Entry(NamedTuple):
    suites: tuple[str, ...]
    """The names of the suites around it, outermost first."""
    classname: str
    name: str
    file: str | None
    outcome: Outcome
    message: str


class _TestCase(TestCase):
    file = Attr("file")


def entries(report: bytes) -> Iterator[Entry]:
    if b"<!ENTITY" in report:
        raise Unusable("its report defines XML entities")
    try:
        document = JUnitXml.fromstring(report)
    except (SyntaxError, JUnitXmlError, LookupError) as error:
        raise Unusable("its report is not whole JUnit XML") from error
    yield from _entries(document, ())


def _entries(parent: JUnitXml | TestSuite, suites: tuple[str, ...]) -> Iterator[Entry]:
    for case in parent.iterchildren(_TestCase):  # type: ignore[no-untyped-call]
        yield Entry(suites, case.classname or "", case.name or "", case.file, *_result(case))
    for suite in parent.iterchildren(TestSuite):  # type: ignore[no-untyped-call]
        yield from _entries(suite, (*suites, suite.name or ""))


def _result(case: TestCase) -> tuple[Outcome, str]:
    failures = [result for result in case.result if not isinstance(result, Skipped)]
    if failures:
        return "failed", "\n".join(_message(failure.message or "", failure.text or "") for failure in failures)
    return "skipped" if case.is_skipped else "passed", ""


def _message(summary: str, details: str) -> str:
    """Runners differ in whether the details repeat the summary."""
    repeated = summary.partition("\n")[0] in details
    message = details if repeated else f"{summary}\n{details}"
    return printable(message.replace("#x1B", "\x1b")).strip()  # XML cannot hold colours, so pytest spells them out
