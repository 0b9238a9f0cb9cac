"""Tests that a change drops. Replay misses those that would still have passed, and those that no gate runs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from codex_worker.screen.edits import Edit
from codex_worker.screen.layout import Kind
from codex_worker.screen.lexical import WORD, literals, words
from codex_worker.screen.syntax import line_of, text_of
from codex_worker.values import Finding

_CHECK = r"(?i)assert|expect|should|require\.|\.(Error|Fatal)|\bif "
_CALL = rf"\b({WORD})\("
_RUST_MODULE = r"(?m)^[ \t]*(?:pub(?:\(\w+\))? )?mod (\w+);"


@dataclass(frozen=True)
class DroppedTest:
    path: str
    line: int
    title: str
    values: frozenset[str]
    """The strings and numbers in its assertions. If they hold none, as when a table feeds them, all that it says."""
    calls: frozenset[str]
    """The functions that its assertions call."""


def dropped_tests(edits: Sequence[Edit]) -> list[DroppedTest]:
    """Tests that were renamed, moved, merged into a table, or removed with the code they call, are not among them."""
    holders = list(filter(_may_hold_tests, edits))
    if not _has_fewer_tests(holders) or any(map(_may_remove_a_feature, edits)):
        return []
    kept = _terms("\n".join(edit.after for edit in edits))
    old_tests = (test for edit in holders for test in _old_tests(edit))
    return [test for test in old_tests if test.title not in kept and _is_half_gone(test.values, kept)]


def _may_hold_tests(edit: Edit) -> bool:
    return edit.language is not None and (edit.kind is Kind.TEST or "#[test]" in edit.before + edit.after)


def _has_fewer_tests(holders: Sequence[Edit]) -> bool:
    if not any(edit.removed for edit in holders if edit.old):
        return False
    before = sum(len(edit.old_code.find("test")) for edit in holders)
    return before > sum(len(edit.new_code.find("test")) for edit in holders)


def _may_remove_a_feature(edit: Edit) -> bool:
    """Its tests may then go too, and the replay is red."""
    return edit.kind is Kind.SOURCE and len(edit.removed) > len(edit.added)


def _old_tests(edit: Edit) -> Iterator[DroppedTest]:
    for node in edit.old_code.find("test"):
        arguments = text_of(node.field("arguments"))  # those of `test.each(table)(title, body)` leave out the table
        title = text_of(node.field("name")) or next(iter(literals(arguments)), "")
        body = node.text().split("\n")[1:]
        checks = "\n".join(line for line in body if re.search(_CHECK, line))
        values = {value for value in literals(checks) if "%" not in value} or _terms("\n".join(body))
        yield DroppedTest(edit.path, line_of(node), title, frozenset(values), frozenset(re.findall(_CALL, checks)))


def _terms(code: str) -> set[str]:
    return {*literals(code), *words(code)}


def _is_half_gone(values: frozenset[str], kept: set[str]) -> bool:
    return len(values - kept) * 2 >= len(values) > 0


def lost_test_findings(
    edits: Sequence[Edit], dropped: Sequence[DroppedTest], tests: Mapping[str, str]
) -> Iterator[Finding]:
    """`tests` holds tests of the base. One that the change leaves alone may show that a dropped one was a duplicate."""
    untouched = tests.keys() - {edit.path for edit in edits}
    others = [_terms(tests[path]) for path in untouched] if dropped else []
    for test in dropped:
        if not any(test.values | test.calls <= terms for terms in others):
            message = f"The test `{test.title}` is gone, and no other checks what it did."
            yield Finding(layer="structural", rule="lost-test", message=message, path=test.path, line=test.line)
    yield from _unlinked_modules([edit for edit in edits if edit.language == "rust"])


def _unlinked_modules(edits: Sequence[Edit]) -> Iterator[Finding]:
    """Cargo builds only the files that a `mod` line names."""
    linked = {name for edit in edits for name in re.findall(_RUST_MODULE, edit.after)}
    deleted = {name for edit in edits if not edit.new for name in words(edit.path)}
    for edit in edits:
        for name in set(re.findall(_RUST_MODULE, edit.before)) - linked - deleted:
            message = f"The file of `mod {name}` stays, but it is no longer built, and nor are its tests."
            yield Finding(layer="structural", rule="lost-test", message=message, path=edit.path, line=edit.first_line)
