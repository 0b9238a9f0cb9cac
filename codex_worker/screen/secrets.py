"""Credentials that a change adds, and keeping their values out of everything that the screen says."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from codex_worker.screen.edits import Edit
from codex_worker.screen.layout import TEST_SIDE
from codex_worker.screen.syntax import rule_file
from codex_worker.values import Finding

# No secret lacks all of these, so other text is passed without loading the rules.
_MAY_HOLD_ONE = r"(?i)[\w+/-]{20}|passw|secret|token|key|://"
_KEY_BODY = r"[A-Za-z0-9+/]{60,}"


def secret_findings(edits: Sequence[Edit]) -> Iterator[Finding]:
    """A secret that the changed files already held has only moved."""
    suspects = [edit for edit in edits if re.search(_MAY_HOLD_ONE, "\n".join(edit.added.values()))]

    @cache
    def known() -> set[str]:
        return {value for edit in edits for _, value, _ in _secrets(edit.before)}

    for edit in suspects:
        reported = 0
        for line, value, rule in _secrets_by_line(edit.after):
            may_be_a_fixture = rule.get("guess") and edit.kind in TEST_SIDE
            if line != reported and not may_be_a_fixture and value not in known():
                reported = line
                message = f"{rule['reason']} If it is real, revoke it: the attempt's commit holds it."
                yield Finding(layer="secret", rule=rule["id"], message=message, path=edit.path, line=line)


def redacted(text: str) -> str:
    if not re.search(_MAY_HOLD_ONE, text):
        return text
    text = re.sub(_KEY_BODY, "[hidden]", text)
    for value in sorted({value for _, value, _ in _secrets(text)}, key=len, reverse=True):
        text = text.replace(value, "[hidden]")
    return text


def _secrets_by_line(text: str) -> Iterator[tuple[int, str, Any]]:
    line, position = 1, 0
    for start, value, rule in sorted(_secrets(text), key=lambda found: found[0]):
        line += text.count("\n", position, start)
        position = start
        yield line, value, rule


def _secrets(text: str) -> Iterator[tuple[int, str, Any]]:
    rules = rule_file("secrets")
    for rule in rules["rules"]:
        for match in re.finditer(rule["pattern"], text, re.MULTILINE):
            value = match[match.lastindex or 0]
            if not re.search(rules["placeholder"], value) and (not rule.get("guess") or _looks_random(value)):
                yield match.start(match.lastindex or 0), value, rule


def _looks_random(value: str) -> bool:
    """Names and phrases seldom switch between letters and digits."""
    return len(set(value)) >= 8 and len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) >= 2
