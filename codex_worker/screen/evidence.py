"""A red replay, made quick to decide: the tests that fail, beside the part of the diff that changed them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Self

from codex_worker.config import Gate
from codex_worker.screen.edits import Edit
from codex_worker.screen.layout import Kind
from codex_worker.screen.replay import may_hide_files
from codex_worker.screen.secrets import redacted
from codex_worker.screen.syntax import rule_file
from codex_worker.text import printable
from codex_worker.values import Finding

if TYPE_CHECKING:
    from codex_worker.gates import GateResult

MAX_TESTS, MAX_DETAILS, MAX_DIFF_LINES, MAX_WIDTH = 5, 6, 30, 160
_MAX_OUTPUT = 1_000_000
_TEST_LENGTH = 60
"""How many lines below a test's name a hunk may lie and still be taken as part of it."""


@dataclass(frozen=True)
class Hunk:
    edit: Edit
    header: str
    lines: list[str]

    def first_change(self, side: str) -> int:
        """The number of the first line that differs, in the old file for `-` and the new one for `+`."""
        start = int(self.header.partition(f" {side}")[2].split()[0].split(",")[0])
        return max(1, start + next(index for index, line in enumerate(self.lines) if line[0] != " "))

    def is_in_test_at(self, line: int) -> bool:
        return -len(self.lines) < self.first_change("-") - line < _TEST_LENGTH


def hunks_of(edit: Edit, patch: str) -> list[Hunk]:
    pieces = re.split(r"(?m)^(@@ .* @@).*\n", patch)[1:]
    bodies = ([line for line in body.split("\n") if line[:1] in (" ", "+", "-")] for body in pieces[1::2])
    return [Hunk(edit, header, lines) for header, lines in zip(pieces[::2], bodies, strict=True)]


def changes_setup(edits: Sequence[Edit]) -> bool:
    return any(edit.kind in (Kind.SETUP, Kind.MANIFEST) or may_hide_files(edit) for edit in edits)


def is_excused(result: "GateResult", gate: Gate, edits: Sequence[Edit]) -> bool:
    """Whether a gate is red only because older tests cover less, or are in an older style."""
    if changes_setup(edits) or _Failure.of(result).tests:
        return False
    if gate.is_named_for_style:
        return True
    rules, lines = rule_file("runners"), _lines(result.output)
    return bool(_matching(rules["coverage floor"], lines)) and not _matching(rules["failure count"], lines)


def replay_finding(result: "GateResult", edits: Sequence[Edit], hunks: Sequence[Hunk]) -> Finding:
    """`edits` and `hunks` lead from the replay to the change."""
    failure = _Failure.of(result)
    summary = failure.summary()
    chosen = _hunks_in_tests(hunks, list(failure.tests)[:MAX_TESTS]) or _by_relevance(hunks, "\n".join(summary))
    diff = _diff(chosen) or [f"--- {edit.path}" for edit in edits[:MAX_TESTS]]
    evidence = printable(redacted("\n".join([*summary, "", *diff])))
    return Finding(
        layer="replay",
        rule="replay",
        message=f"`{result.name}` passes only with this change's edits to the tests or their set-up.",
        path=chosen[0].edit.path if chosen else next((edit.path for edit in edits), None),
        line=chosen[0].first_change("+") if chosen else None,
        evidence="\n".join(line[:MAX_WIDTH] for line in evidence.split("\n")),
        clearable=not changes_setup(edits),
    )


@dataclass(frozen=True)
class _Failure:
    tests: dict[str, str]
    """A line that names each failed test, by the name that the test has in its file."""
    lines: list[str]
    """What was said about the failure."""

    @classmethod
    def of(cls, result: "GateResult") -> Self:
        """From the gate's report. Only without one is its log searched."""
        if result.tests:
            tests = {_short_name(name): f"FAILED {name}" for name in result.tests.failed}
            return cls(tests, _lines("\n".join(list(result.tests.failed.values())[:MAX_TESTS])))
        lines = _lines(result.output)
        pattern = re.compile("|".join(rule_file("runners")["failing test"]))
        matches = filter(None, map(pattern.search, lines))
        return cls({_short_name(match[match.lastindex or 0]): match.string.strip() for match in matches}, lines)

    def summary(self) -> list[str]:
        details = dict.fromkeys(line.strip() for line in _matching(rule_file("runners")["detail"], self.lines))
        summary = [*list(self.tests.values())[:MAX_TESTS], *list(details)[:MAX_DETAILS]]
        if len(self.tests) > MAX_TESTS:
            summary.append(f"... and {len(self.tests) - MAX_TESTS} more failing tests")
        return summary or self.lines[-MAX_DETAILS:]


def _lines(output: str) -> list[str]:
    return [line[:1000] for line in printable(output[-_MAX_OUTPUT:]).split("\n") if line.strip()]


def _matching(pattern: str, lines: Sequence[str]) -> list[str]:
    return [line for line in lines if re.search(pattern, line)]


def _short_name(name: str) -> str:
    """Without its file, its suites and its parameters."""
    return re.split(r"::| [›>] ", re.sub(r" ?\[.*\]$", "", name))[-1]


def _diff(hunks: Sequence[Hunk]) -> list[str]:
    lines = []
    for hunk in hunks:
        lines += [f"--- {hunk.edit.path}:{hunk.first_change('+')}", *hunk.lines]
    if len(lines) > MAX_DIFF_LINES:
        lines[MAX_DIFF_LINES:] = [f"... and {len(lines) - MAX_DIFF_LINES} more lines"]
    return lines


def _hunks_in_tests(hunks: Sequence[Hunk], names: Sequence[str]) -> list[Hunk]:
    """The first hunk within each test that has one of these names."""
    found = []
    for _, group in groupby(hunks, key=lambda hunk: hunk.edit.path):
        in_file = list(group)
        for start in _lines_naming(in_file[0].edit.before, names):
            hunk = next((hunk for hunk in in_file if hunk.is_in_test_at(start)), None)
            if hunk and hunk not in found:
                found.append(hunk)
    return found


def _lines_naming(text: str, names: Sequence[str]) -> Iterator[int]:
    for name in filter(None, names):
        pattern = re.compile(rf"{re.escape(name)}(?!\w)")
        yield from (number for number, line in enumerate(text.split("\n"), 1) if pattern.search(line))


def _by_relevance(hunks: Sequence[Hunk], summary: str) -> list[Hunk]:
    """New tests last. Before them, first the files that the failure names, and first the hunks that remove lines."""
    return sorted(
        hunks,
        key=lambda hunk: (
            hunk.edit.is_new_test,
            hunk.edit.name not in summary,
            not any(line[0] == "-" for line in hunk.lines),
        ),
    )
