"""The two kinds of open task that do not run unasked: optional or postponed work, and work for a person."""

import re

from codex_worker.plan import words
from codex_worker.plan.entries import Entry
from codex_worker.plan.task import fold

# What may come before the words of a title: `[US1]`, `(P)`, "Step 4:", "Phase 2 -".
_PREFIX = re.compile(r"(?:\W*+(?:(?<=[\[(])(?:p|p\d|us\d+)[\])]|[^\W\d]+ ?\d[\w.]*+(?= ?[:–—-])))*+\W*+")
_BRACKETED = r"[(\[【][^()\[\]【】]*+[)\]】]"
_LEADING_REMARKS = re.compile(rf"(?:\W*?{_BRACKETED}){{1,5}}")
_TRAILING_REMARK = re.compile(rf"({_BRACKETED}| [–—-] [^–—-]*+)\W*+$")
_SECTION_PARTS = re.compile(r"[(\[【:]| [–—-] (?![^(\[]*[)\]])")


def is_optional(task: Entry) -> bool:
    """Whether it, or a section above it, is called optional, postponed or future work."""
    if any(entry.starred for entry in (*task.above(), task)):
        return True
    remarks = _all_remarks(task)
    if any(map(words.POSTPONED.match, remarks)):
        return True
    # Whoever gave an optional task a marker has asked for it.
    return not task.marked and any(map(words.OPTIONAL.match, remarks))


def is_manual(task: Entry) -> bool:
    """Whether the nearest `by:` tag, or else the wording, gives it to a person."""
    for entry in (task, *reversed(task.above())):
        if doer := entry.label.tags.get("by"):
            return doer[0].lower() == "human"
    if words.MANUAL_WORK.match(_wording(task)):
        return True
    return any(map(words.MANUAL.match, _all_remarks(task)))


def sets_aside(heading: Entry) -> bool:
    """Whether the wording of `heading` keeps the tasks under it from running unasked."""
    patterns = words.POSTPONED, words.OPTIONAL, words.MANUAL
    return any(pattern.match(part) for part in _parts(heading) for pattern in patterns)


def _wording(entry: Entry) -> str:
    return _PREFIX.sub("", fold(entry.label.title), count=1)


def _remarks(entry: Entry) -> list[str]:
    """What a title says about the work as a whole: in brackets at either end, or before a colon."""
    title = fold(entry.label.title)
    remarks = []
    if leading := _LEADING_REMARKS.match(title):
        remarks += re.findall(_BRACKETED, leading[0])
    # In "Add name, age (optional)", the remark is about the last field.
    if (trailing := _TRAILING_REMARK.search(title[-300:])) and "," not in title.removesuffix(trailing[0]):
        remarks.append(trailing[1])
    label, colon, _ = _wording(entry).partition(":")
    if colon:
        remarks.append(label)
    return [remark.lstrip("([【–—- ") for remark in remarks]


def _all_remarks(task: Entry) -> list[str]:
    """Those of `task` and of all that holds it. In a heading, each part is one."""
    remarks = []
    for entry in (*task.above(), task):
        remarks += _parts(entry) if entry.is_heading else _remarks(entry)
    return remarks


def _parts(heading: Entry) -> list[str]:
    """The plan's title says nothing of this kind: "Future work" is no reason to run none of it."""
    if heading.node.is_title:
        return []
    title = re.sub(r"^\W+", "", fold(heading.label.title[:200]))
    return [part.strip() for part in _SECTION_PARTS.split(title)]
