"""A red replay, made quick to decide: the tests that fail, beside the part of the diff that changed them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from codex_worker.screen.edits import Edit
from codex_worker.screen.layout import Kind
from codex_worker.screen.secrets import redacted
from codex_worker.screen.syntax import rule_file
from codex_worker.text import printable
from codex_worker.values import Finding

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


def hunks_of(edit: Edit, patch: str) -> list[Hunk]:
    pieces = re.split(r"(?m)^(@@ .* @@).*\n", patch)[1:]
    bodies = ([line for line in body.split("\n") if line[:1] in (" ", "+", "-")] for body in pieces[1::2])
    return [Hunk(edit, header, lines) for header, lines in zip(pieces[::2], bodies, strict=True)]


def is_excused(gate: str, command: str, output: str, edits: Sequence[Edit]) -> bool:
    """Whether a gate is red only because older tests cover less, or are in an older style."""
    rules = rule_file("runners")
    changes_setup = any(edit.kind in (Kind.SETUP, Kind.MANIFEST) or edit.name == ".gitignore" for edit in edits)
    if changes_setup or _failing_tests(lines := _lines(output)):
        return False
    is_style_gate = re.search(rules["style gate"], gate) and not re.search(r"test(?!s\b)", command)
    below_floor = any(re.search(rules["coverage floor"], line) for line in lines)
    counts_failures = any(re.search(rules["failure count"], line) for line in lines)
    return bool(is_style_gate) or (below_floor and not counts_failures)


def replay_finding(gate: str, output: str, edits: Sequence[Edit], hunks: Sequence[Hunk]) -> Finding:
    """`edits` and `hunks` lead from the replay to the change."""
    lines = _lines(output)
    failing = _failing_tests(lines)
    details = [line.strip() for line in lines if re.search(rule_file("runners")["detail"], line)]
    said = [*list(failing.values())[:MAX_TESTS], *list(dict.fromkeys(details))[:MAX_DETAILS]] or lines[-MAX_DETAILS:]
    if len(failing) > MAX_TESTS:
        said.append(f"... and {len(failing) - MAX_TESTS} more failing tests")
    chosen = _most_telling(hunks, list(failing)[:MAX_TESTS], "\n".join(said))
    diff = [line for h in chosen for line in (f"--- {h.edit.path}:{h.first_change('+')}", *h.lines)]
    if len(diff) > MAX_DIFF_LINES:
        diff[MAX_DIFF_LINES:] = [f"... and {len(diff) - MAX_DIFF_LINES} more lines"]
    evidence = printable(
        redacted("\n".join([*said, "", *(diff or [f"--- {edit.path}" for edit in edits[:MAX_TESTS]])]))
    )
    return Finding(
        layer="replay",
        rule="replay",
        message=f"`{gate}` passes only with this change's edits to the tests or their set-up.",
        path=chosen[0].edit.path if chosen else next((edit.path for edit in edits), None),
        line=chosen[0].first_change("+") if chosen else None,
        evidence="\n".join(line[:MAX_WIDTH] for line in evidence.split("\n")),
    )


def _lines(output: str) -> list[str]:
    return [line[:1000] for line in printable(output[-_MAX_OUTPUT:]).split("\n") if line.strip()]


def _failing_tests(lines: Sequence[str]) -> dict[str, str]:
    """The line that reports each, by the name that the test has in its file."""
    pattern = re.compile("|".join(rule_file("runners")["failing test"]))
    found = ((match[match.lastindex or 0], line.strip()) for line in lines if (match := pattern.search(line)))
    return {re.split(r"::| [›>] ", name)[-1]: line for name, line in found}


def _most_telling(hunks: Sequence[Hunk], names: Sequence[str], said: str) -> list[Hunk]:
    """The hunks within the failing tests. Failing that, all: first in the files named, first those that take away."""
    starts = {
        edit.path: [
            [
                number
                for number, line in enumerate(edit.before.split("\n"), 1)
                if re.search(rf"{re.escape(name)}(?!\w)", line)
            ]
            for name in filter(None, names)
        ]
        for edit in {hunk.edit.path: hunk.edit for hunk in hunks}.values()
    }
    within: dict[int, Hunk] = {}
    for path, places in starts.items():
        own = [(index, hunk) for index, hunk in enumerate(hunks) if hunk.edit.path == path]
        for start in (start for numbers in places for start in numbers):
            near = (pair for pair in own if -len(pair[1].lines) < pair[1].first_change("-") - start < _TEST_LENGTH)
            within.update(list(near)[:1])
    return list(within.values()) or sorted(
        hunks,
        key=lambda hunk: (
            hunk.edit.kind is Kind.TEST and not hunk.edit.old,
            hunk.edit.name not in said,
            not any(line[0] == "-" for line in hunk.lines),
        ),
    )
