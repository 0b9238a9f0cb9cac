"""Tests that a change drops. Replay misses those that would still have passed, and those that no gate runs."""

import re
from collections.abc import Iterator, Sequence

from codex_worker.screen.edits import Edit
from codex_worker.screen.layout import Kind
from codex_worker.screen.syntax import line_of, literals, text_of, words
from codex_worker.values import Finding

_CHECK = r"(?i)assert|expect|should|require\.|\.(Error|Fatal)|\bif "


def lost_test_findings(edits: Sequence[Edit]) -> Iterator[Finding]:
    """Tests that were renamed, moved, merged into a table, or removed with the code they call, are not lost."""
    holders = [e for e in edits if e.language and (e.kind is Kind.TEST or "#[test]" in e.before + e.after)]
    if not any(edit.removed for edit in holders):
        return
    before = [(edit, node) for edit in holders if edit.old for node in edit.old_code.find("test")]
    if len(before) <= sum(len(edit.new_code.find("test")) for edit in holders if edit.new):
        return
    if any(edit.kind is Kind.SOURCE and len(edit.removed) > len(edit.added) for edit in edits):
        return  # a feature may have gone, and then the replay is red
    remaining = "\n".join(edit.after for edit in edits)
    kept = {*literals(remaining), *words(remaining)}
    for edit, node in before:
        title = text_of(node.field("name")) or next(iter(literals(node.text())), "")
        checks = "\n".join(line for line in node.text().split("\n")[1:] if re.search(_CHECK, line))
        values = {value for value in literals(checks) if "%" not in value}
        if title not in kept and len(values - kept) * 2 >= len(values) > 0:
            message = f"The test `{title}` is gone, and no changed file checks what it did."
            yield Finding(layer="structural", rule="lost-test", message=message, path=edit.path, line=line_of(node))
