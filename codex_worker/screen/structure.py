"""The structural rules of rules/<language>.yml: what a change has more of than its base had."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from codex_worker.screen.blobs import MAX_BLOB_BYTES, MAX_BLOBS, MAX_TOTAL_BYTES
from codex_worker.screen.edits import Edit
from codex_worker.screen.layout import TEST_SIDE, Kind
from codex_worker.screen.lexical import squeezed, surplus, words
from codex_worker.screen.syntax import MAX_NESTING, MAX_PARSED, line_of, rule_file
from codex_worker.values import Finding

_MAX_COMPARED = 500
_NOT_CODE = r"""(?x)
    (\#|//|/\*).* | @\w+\(.*\) | [()!]                                         # comments, annotations, brackets
  | \bas\ \w+ | [\w.]*cast\([^,]*, | <any> | =\ field\(.*                      # casts and field options
  | (:|->)\ ?[\w.]+(\[[^=()]*\]|<[^=()]*>)?(\ \|\ \w+)*                        # types
"""
# A suppression's directive, and the checks that it names.
_SUPPRESSION = r"(.*?(?:noqa|ignore|nolint|allow|disable[\w-]*))(?:(?:: ?|[\[(= ])(\w[\w/:-]*(?:, ?[\w/:-]+)*))?"


@dataclass(frozen=True)
class _Match:
    edit: Edit
    rule: str
    reason: str
    text: str
    identity: str
    line: int
    habit: int | None

    @property
    def is_edited(self) -> bool:
        return any(line in self.edit.added for line in (self.line, self.line + self.text.count("\n")))


def structural_findings(edits: Sequence[Edit]) -> Iterator[Finding]:
    code = [edit for edit in edits if edit.language and edit.kind is not Kind.DATA]
    yield from (match.edit.finding(match.rule, match.reason, match.line) for match in _new_matches(code))
    yield from _lost_guards([edit for edit in code if edit.old and edit.new])
    for edit in edits:
        if limit := _exceeded_limit(edit):
            message = f"No rule read this file: {limit}."
            yield Finding(layer="structural", rule="too-large", message=message, path=edit.path, line=1)


def _exceeded_limit(edit: Edit) -> str | None:
    if edit.too_large and (edit.new or edit.kind is Kind.TEST):
        return (
            f"it has over {MAX_BLOB_BYTES >> 20} MB, "
            f"or the change over {MAX_TOTAL_BYTES >> 20} MB or {MAX_BLOBS:,} versions of files"
        )
    if edit.language and edit.kind is not Kind.DATA:
        exceeds = len(edit.after) > MAX_NESTING and not edit.new_code.is_read
    else:
        exceeds = edit.kind in (Kind.SETUP, Kind.MANIFEST) and len(edit.after) > MAX_PARSED
    return f"it has over {MAX_PARSED:,} characters or {MAX_NESTING} levels of syntax" if exceeds else None


def _new_matches(edits: Sequence[Edit]) -> Iterator[_Match]:
    """Matches are counted over the whole change, so that one which moves to another line or file is not new."""
    now = _matches_in([edit for edit in edits if edit.added], old=False)
    if not now:
        return
    now += _matches_in([edit for edit in edits if not edit.added], old=False)
    yield from _beyond(now, _matches_in(edits, old=True))


def _beyond(now: list[_Match], earlier: list[_Match]) -> Iterator[_Match]:
    """The matches that neither narrow an earlier one nor follow a habit of their file."""
    habits = Counter((match.edit.path, match.rule) for match in earlier)
    gone = _without(earlier, now)[:_MAX_COMPARED]
    for match in _without(sorted(now, key=lambda match: match.is_edited), earlier):
        if wider := next((old for old in gone if _narrows(match, old)), None):
            gone.remove(wider)
        elif match.habit is None or habits[match.edit.path, match.rule] < match.habit or _on_old_code(match):
            yield match


def _without(matches: Sequence[_Match], others: Sequence[_Match]) -> list[_Match]:
    return list(surplus(matches, others, key=lambda match: (match.rule, match.identity)))


def _narrows(new: _Match, old: _Match) -> bool:
    """Whether a suppression names fewer checks than the one that it replaces."""
    if new.edit is not old.edit or not new.rule == old.rule == "suppression":
        return False
    if "@ts-ignore" in old.text and "@ts-expect-error" in new.text:
        return True
    now, was = re.match(_SUPPRESSION, new.text[:500]), re.match(_SUPPRESSION, old.text[:500])
    if not (now and was and now[2] and squeezed(now[1]) == squeezed(was[1])):
        return False
    return not was[2] or words(now[2]) <= words(was[2])


def _lost_guards(edits: Sequence[Edit]) -> Iterator[Finding]:
    for edit in edits:
        guard = rule_file(edit.language).get("guard") if edit.removed else None
        if guard and (had := set(re.findall(guard["pattern"], edit.before, re.MULTILINE))):
            has = words(" ".join(re.findall(guard["pattern"], edit.after, re.MULTILINE)))
            if lost := words(" ".join(had)) - has:
                message = f"{guard['reason']} It has lost `{', '.join(sorted(lost))}`."
                yield edit.finding("loosened-setting", message, edit.first_line)


def _on_old_code(match: _Match) -> bool:
    """Whether the match is on, or right above, a line that was already there."""
    edit = match.edit
    if code := _bare(edit.line(match.line)):
        return match.line not in edit.added or code in map(_bare, islice(edit.removed.values(), _MAX_COMPARED))
    return match.line + 1 not in edit.added


def _bare(line: str) -> str:
    return squeezed(re.sub(_NOT_CODE, "", line[:500]))


def _matches_in(edits: Sequence[Edit], *, old: bool) -> list[_Match]:
    matches: list[_Match] = []
    for edit in edits:
        for rule in _rules_for(edit, edit.before if old else edit.after):
            matches += _matches(edit, rule, old=old)
    return matches


def _rules_for(edit: Edit, text: str) -> Iterator[Any]:
    """The rules that could match, so that a file is parsed only if there is one."""
    assert edit.language
    if len(text) > MAX_PARSED:
        return
    place = "tests" if edit.kind in TEST_SIDE else "source" if edit.kind is Kind.SOURCE else "setup"
    for rule in rule_file(edit.language)["rules"]:
        if rule.get("in", place) == place and re.search(rule["hint"], text, re.MULTILINE):
            yield rule


def _matches(edit: Edit, rule: Any, *, old: bool) -> Iterator[_Match]:
    code = edit.old_code if old else edit.new_code
    nodes = code.matching(rule["rule"])
    if nodes and not old and "unless" in rule and re.search(rule["unless"], code.uncommented, re.MULTILINE):
        return
    for node in nodes:
        core = re.search(rule["identity"], node.text()) if "identity" in rule else None
        identity = squeezed(core[0] if core else node.text())
        yield _Match(edit, rule["id"], rule["reason"], node.text(), identity, line_of(node), rule.get("habit"))
