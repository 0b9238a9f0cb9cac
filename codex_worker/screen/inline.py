"""Tests that live inside source: Rust's test modules and doc tests, Python's doctests, and Vitest's in-source tests."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from codex_worker.screen.layout import language_of
from codex_worker.screen.lexical import spliced, squeezed
from codex_worker.screen.syntax import Code, span_of, text_of

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_HINT = r"#\[(cfg\((all\()?test|[\w:]*test\b)|//[/!] ?```|>>> |import\.meta\.vitest|\n(def test_|class .*TestCase)"
_TEST_BUILD_ONLY = r"#\[cfg\(test\)\]\s*+(?!(pub(\(\w+\))? )?mod \w*test)"
_EXAMPLE = r"(?m)^[ \t]*>>> .*(?:\n[ \t]*[^\s`].*)*"


@dataclass(frozen=True)
class _Part:
    """A stretch of a file that is a test, or where one could stand."""

    start: int
    end: int
    is_test: bool
    is_doc: bool = False
    """Documentation goes when the thing that it describes does."""

    def within(self, text: str) -> str:
        return text[self.start : self.end]


def tests_within(path: str, text: str) -> list[tuple[int, int]]:
    """Where the tests of a source file start and end."""
    parts = _parts(path, text).values() if re.search(_HINT, text) else ()
    return sorted((part.start, part.end) for part in parts if part.is_test)


def only_tests(path: str, text: str) -> str:
    """The file with every line blanked that is not part of a test."""
    if not language_of(path):
        return text if _is_prose(path) and ">>> " in text else ""
    spans = tests_within(path, text)
    gaps = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)], strict=True)
    return spliced(text, [(start, end, "\n" * text.count("\n", start, end)) for start, end in gaps if start < end])


def without_tests(path: str, text: str) -> str:
    return spliced(text, [(*span, "") for span in tests_within(path, text)])


def changes_inline_tests(path: str, before: str, after: str) -> bool:
    """Whether a test that the file had is different or gone, or there is new code that only test builds see."""
    if path.endswith(".rs") and len(re.findall(_TEST_BUILD_ONLY, after)) > len(re.findall(_TEST_BUILD_ONLY, before)):
        return True
    if not re.search(_HINT, before):
        return False
    if not language_of(path):
        return _is_prose(path) and bool(set(re.findall(_EXAMPLE, before)) - set(re.findall(_EXAMPLE, after)))
    return any(_is_changed(part, before, _parts(path, after).get(key), after) for key, part in _tests(path, before))


def with_old_tests(path: str, before: str, after: str) -> str:
    """The source of `after` around the tests of `before`."""
    if not language_of(path):
        return before
    old, new = dict(_tests(path, before)), _parts(path, after)
    replacements = []
    for key, part in new.items():
        if key in old:
            replacements.append((part.start, part.end, old[key].within(before) + _line_break(part, after)))
        elif part.is_test and not part.is_doc:
            replacements.append((part.start, part.end, ""))
    gone = [part for key, part in old.items() if not part.is_doc and key not in new]
    return spliced(after, replacements) + "".join(f"\n{part.within(before)}\n" for part in gone)


def _is_changed(old: _Part, before: str, new: _Part | None, after: str) -> bool:
    if new is None:
        return not old.is_doc
    return squeezed(old.within(before)) != squeezed(new.within(after))


def _line_break(place: _Part, text: str) -> str:
    """A test that fills an empty place goes on a line of its own, above what is there."""
    indentation = text[text.rfind("\n", 0, place.start) + 1 : place.start]
    return f"\n{indentation}" if place.start == place.end else ""


def _tests(path: str, text: str) -> list[tuple[tuple[str, int], _Part]]:
    return [(key, part) for key, part in _parts(path, text).items() if part.is_test]


def _is_prose(path: str) -> bool:
    return path.endswith((".md", ".rst", ".txt"))


@lru_cache(maxsize=8)
def _parts(path: str, text: str) -> dict[tuple[str, int], _Part]:
    """Keyed by a name, and a count among those of that name, which the next version of the file will share."""
    language = language_of(path)
    if not language:
        return {}
    finder = {"rust": _rust_parts, "python": _python_parts}.get(language, _vitest_parts)
    parts, seen = {}, Counter[str]()
    for name, part in finder(Code(text, language)):
        seen[name] += 1
        parts[name, seen[name]] = part
    return parts


def _rust_parts(code: Code) -> Iterator[tuple[str, _Part]]:
    spans: list[tuple[int, int]] = []
    for node in code.find("inline test"):
        start, end = _start_with_attributes(node), span_of(node)[1]
        if not spans or start >= spans[-1][1]:
            spans.append((start, end))
            yield _qualified(node), _Part(start, end, is_test=True)
    for node in code.find("documented"):
        start, end = _start_with_attributes(node), span_of(node)[0]
        if not any(first <= end < last for first, last in spans):
            yield f"doc {_qualified(node)}", _doc_comment("///", code.text, start, end)
    yield "doc", _doc_comment("//!", code.text, 0, len(code.text))


def _doc_comment(mark: str, text: str, start: int, end: int) -> _Part:
    found = re.compile(rf"{mark}.*(?:\n[ \t]*{mark}.*)*").search(text, start, end)
    return _Part(*(found.span() if found else (start, start)), bool(found and "```" in found[0]), is_doc=True)


def _start_with_attributes(item: "SgNode") -> int:
    while (above := item.prev()) and re.match(r"#\[|///", above.text()):
        item = above
    return span_of(item)[0]


def _python_parts(code: Code) -> Iterator[tuple[str, _Part]]:
    for node in code.find("inline test"):
        yield _qualified(node.field("definition") or node), _Part(*span_of(node), is_test=True)
    for node in (code.root, *code.find("documented")):
        if span := _docstring_span(node.field("body") or node):
            name = _qualified(node) if node.field("body") else ""
            yield f"doc {name}", _Part(*span, ">>> " in code.text[slice(*span)], is_doc=True)


def _docstring_span(body: "SgNode") -> tuple[int, int] | None:
    """Where the docstring is, or the empty place where one would be."""
    first = next((child for child in body.named_children() if child.kind() != "comment"), None)
    if not first:
        return None
    start, end = span_of(first)
    is_docstring = first.kind() == "expression_statement" and first.named_children()[0].kind() == "string"
    return start, end if is_docstring else start


def _vitest_parts(code: Code) -> Iterator[tuple[str, _Part]]:
    return (("vitest", _Part(*span_of(node), is_test=True)) for node in code.find("inline test"))


def _qualified(node: "SgNode") -> str:
    owners = [text_of(up.field("name") or up.field("type")) for up in node.ancestors()]
    return ".".join([*filter(None, reversed(owners)), text_of(node.field("name")) or squeezed(node.text())[:40]])
