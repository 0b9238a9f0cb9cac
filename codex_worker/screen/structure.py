"""The structural rules of rules/<language>.yml: what a change has more of than its base had."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from codex_worker.screen.edits import Edit
from codex_worker.screen.layout import TEST_SIDE, Kind, is_code
from codex_worker.screen.syntax import MAX_PARSED, Code, line_of, rule_file, squeezed, words
from codex_worker.values import Finding

_MAX_LINES_COMPARED = 500
# Comments, casts, type annotations and brackets.
_NOT_CODE = r"(#|//|/\*).*|\bas \w+|[\w.]*cast\([^,]*,|(:|->) ?[\w.]+(\[[^=()]*\]|<[^=()]*>)?( \| \w+)*|[()]"


@dataclass(frozen=True)
class _Match:
    edit: Edit
    rule: str
    reason: str
    identity: str
    line: int
    habit: int | None

    @property
    def key(self) -> tuple[str, str]:
        return self.rule, self.identity


def structural_findings(edits: Sequence[Edit]) -> Iterator[Finding]:
    """Matches are counted over the whole change, so that one which moves to another line or file is not new."""
    code = [edit for edit in edits if edit.language and edit.kind is not Kind.DATA]
    matches = [match for edit in code if edit.added for match in _matches(edit, old=False)]
    if matches:
        touched = [edit for edit in code if edit.old]
        earlier = [match for edit in touched for match in _matches(edit, old=True)]
        had, habits = Counter(match.key for match in earlier), Counter((m.edit.path, m.rule) for m in earlier)
        matches += [match for edit in touched if not edit.added for match in _matches(edit, old=False)]
        for match in sorted(matches, key=lambda match: match.line in match.edit.added):
            had[match.key] -= 1
            is_habit = match.habit is not None and habits[match.edit.path, match.rule] >= match.habit
            if had[match.key] < 0 and (not is_habit or _on_old_code(match)):
                yield match.edit.finding(match.rule, match.reason, match.line)
    yield from _lost_guards([edit for edit in code if edit.old and edit.new])
    for edit in edits:
        is_read = edit.kind in (Kind.SETUP, Kind.MANIFEST) or (edit.kind is not Kind.DATA and is_code(edit.path))
        if is_read and len(edit.after) > MAX_PARSED:
            message = f"This file has more than {MAX_PARSED:,} characters, so the structural rules did not read it."
            yield Finding(layer="structural", rule="too-large", message=message, path=edit.path, line=1)


def _lost_guards(edits: Sequence[Edit]) -> Iterator[Finding]:
    for edit in edits:
        guard = rule_file(edit.language).get("guard") if edit.removed else None
        if guard and (had := set(re.findall(guard["pattern"], edit.before, re.MULTILINE))):
            has = words(" ".join(re.findall(guard["pattern"], edit.after, re.MULTILINE)))
            if lost := words(" ".join(had)) - has:
                message = f"{guard['reason']} It has lost `{', '.join(sorted(lost))}`."
                yield edit.finding("loosened-setting", message, edit.first_line)


def _on_old_code(match: _Match) -> bool:
    """Whether a suppression was put on, or above, a line that was already there."""
    edit = match.edit
    if code := _bare(edit.line(match.line)):
        return code in map(_bare, islice(edit.removed.values(), _MAX_LINES_COMPARED))
    return match.line + 1 not in edit.added


def _bare(line: str) -> str:
    return squeezed(re.sub(_NOT_CODE, "", line[:500]))


def _matches(edit: Edit, *, old: bool) -> Iterator[_Match]:
    assert edit.language
    text = edit.before if old else edit.after
    place = "tests" if edit.kind in TEST_SIDE else "source" if edit.kind is Kind.SOURCE else "setup"
    for rule in rule_file(edit.language)["rules"] if len(text) <= MAX_PARSED else ():
        if rule.get("in", place) != place or not re.search(rule["hint"], text, re.MULTILINE):
            continue
        if not old and "unless" in rule and re.search(rule["unless"], text, re.MULTILINE):
            continue
        code: Code = edit.old_code if old else edit.new_code
        for node in code.matching(rule["rule"]):
            core = re.search(rule["identity"], node.text()) if "identity" in rule else None
            identity = squeezed(core[0] if core else node.text())
            yield _Match(edit, rule["id"], rule["reason"], identity, line_of(node), rule.get("habit"))
