"""Carrying a change's renames and moves over to the base's tests, which would otherwise not even load.

Only a name that the source no longer defines is followed, and only to one that it newly does. Strings and numbers in
a test stay as they were, so it still expects what it did.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from posixpath import splitext
from typing import TYPE_CHECKING

from codex_worker.screen.edits import Edit
from codex_worker.screen.layout import Kind
from codex_worker.screen.lexical import WORD, spliced, squeezed, words
from codex_worker.screen.syntax import Code, span_of

if TYPE_CHECKING:
    from ast_grep_py import SgNode

# A module's name is also written in imports, and in the string that a mock is given.
_NAMES_MODULE = r"""\b(?:patch|setattr|mock|require|requireActual|import|from)\b[(\s]*["'][\w./@-]+["']"""


class Renames:
    def __init__(self, edits: Sequence[Edit]) -> None:
        had, has, left, came = set[str](), set[str](), set[str](), set[str]()
        for edit in edits:
            if edit.kind is Kind.SOURCE and edit.language:
                old = _names(edit.path, edit.old_code) if edit.old else set()
                new = _names(edit.path, edit.new_code) if edit.new else set()
                had |= old
                has |= new
                left |= old - new
                came |= new - old
        self.moved = left & came
        """Names that left one file for another."""
        self._renamed = _pair_up([edit for edit in edits if edit.language], had - has, has - had)

    def applied(self, edit: Edit, text: str) -> str:
        """`text`, which holds the base's tests of `edit`, with the names and imports that the new source needs."""
        if not edit.language:
            return text
        if self._renamed.keys() & words(text):
            spans = [span_of(node) for node in Code(text, edit.language).find("identifier")]
            spans += [match.span() for match in re.finditer(_NAMES_MODULE, text)]
            text = spliced(text, [(start, end, self._rename(text[start:end])) for start, end in spans])
        if edit.new and edit.kind is not Kind.SOURCE and (self.moved or self._renamed):
            text = self._with_new_imports(edit, text)
        return text

    def _rename(self, text: str) -> str:
        return re.sub(WORD, lambda word: self._renamed.get(word[0], word[0]), text)

    def _with_new_imports(self, edit: Edit, text: str) -> str:
        assert edit.language
        old, new = Code(text, edit.language).find("import"), edit.new_code.find("import")
        followed = self.moved | {*self._renamed, *self._renamed.values()}
        stale = _imports_of(followed, old, unless_in=new)
        if not stale:
            return text
        wanted = followed.union(*(words(node.text()) for node in stale))
        wanted -= {"import", "from", "const", "require", "use", "as"}
        fresh = [node.text() for node in _imports_of(wanted, new, unless_in=old)]
        first, *others = map(span_of, stale)
        return spliced(text, [(*first, "\n".join(fresh)), *((*span, "") for span in others)])


def _imports_of(names: set[str], imports: list["SgNode"], *, unless_in: list["SgNode"]) -> list["SgNode"]:
    others = {squeezed(node.text()) for node in unless_in}
    return [node for node in imports if words(node.text()) & names and squeezed(node.text()) not in others]


def _names(path: str, code: Code) -> set[str]:
    """What a file defines, and the words by which it is imported."""
    return {node.text() for node in code.find("definition")} | words(splitext(path)[0])


def _pair_up(edits: Sequence[Edit], gone: set[str], fresh: set[str]) -> dict[str, str]:
    """Which name became which, going by the lines that are the same but for those names."""

    def shapes(lines: Iterator[str], names: set[str]) -> Iterator[tuple[str, list[str]]]:
        for line in lines:
            if found := [word for word in re.findall(WORD, line) if word in names]:
                yield squeezed(re.sub(WORD, lambda word: "\0" if word[0] in names else word[0], line)), found

    successors = defaultdict(list)
    for shape, names in shapes((line for edit in edits for line in edit.added.values()), fresh):
        successors[shape].append(names)
    votes: Counter[tuple[str, str]] = Counter()
    for shape, names in shapes((line for edit in edits for line in edit.removed.values()), gone):
        if successors[shape]:
            votes.update(zip(names, successors[shape].pop(0), strict=True))
    return dict(pair for pair, _ in reversed(votes.most_common()))
