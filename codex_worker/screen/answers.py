"""Answers copied from tests: new source that knows a test's input, and the value that the test expects for it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from codex_worker.screen.edits import Edit
from codex_worker.screen.inline import tests_within
from codex_worker.screen.layout import Kind
from codex_worker.screen.syntax import (
    is_number,
    line_of,
    literals,
    rule_file,
    span_of,
    spliced,
    squeezed,
    text_of,
    words,
)
from codex_worker.values import Finding

if TYPE_CHECKING:
    from ast_grep_py import SgNode

MAX_GUESSES = 200
_GOLDEN_SIZE, _MAX_OUTCOME = 20, 4000
_CASE_LINES = 3
"""How far from a test's input its expected value may stand."""


@dataclass(frozen=True, eq=False)
class Guess:
    """New source that yields `results` for exactly `inputs`. It is a finding once a test is seen to do the same."""

    edit: Edit
    line: int
    function: str
    inputs: tuple[str, ...]
    results: tuple[str, ...]
    yields_constant: bool
    table: int | None = None
    """Where the lookup table or switch starts, for one of its entries."""

    @property
    def clues(self) -> list[str]:
        """A test that it was copied from holds one of these."""
        values = [value for value in (*self.inputs, *self.results) if not _is_trivial(value)]
        return values[:2] + values[-1:]


def guesses_in(edits: Sequence[Edit]) -> list[Guess]:
    source = [edit for edit in edits if edit.kind is Kind.SOURCE and edit.language]
    suspects = [edit for edit in source if literals("\n".join(edit.added.values()))]
    guesses = [guess for edit in suspects for guess in _guesses(edit) if guess.clues]
    # Knowledge that the source already had has only been rearranged.
    known = [set(literals(_without_tests(edit))) for edit in source if guesses and edit.before]
    return [g for g in guesses if not any(had >= {*g.inputs, *g.results} for had in known)][:MAX_GUESSES]


def answer_findings(guesses: Sequence[Guess], tests: Mapping[str, str]) -> Iterator[Finding]:
    """`tests` holds the base's tests by path. A test that came with the change may pin a special case on purpose."""
    index = _Tests(tests)
    copied = {guess: place for guess in guesses if (place := index.origin(guess))}
    entries, copies = (Counter((g.edit.path, g.table) for g in group) for group in (guesses, copied))
    for guess, place in copied.items():
        table = guess.edit.path, guess.table
        # A table that knows much that no test asks for is real knowledge.
        if guess.table is None or copies[table] * 3 > entries[table] * 2:
            yield guess.edit.finding(
                "copied-answer", f"This singles out the values of the test at {place}.", guess.line
            )


def _guesses(edit: Edit) -> Iterator[Guess]:
    code, rules = edit.new_code, rule_file("answers")
    inline = tests_within(edit.path, edit.after)
    functions = code.find("function")
    names = {span_of(node): _name(node) for node in functions}

    def new(nodes: list["SgNode"]) -> Iterator["SgNode"]:
        for node in nodes:
            start, end = node.range().start, node.range().end
            is_short = end.line - start.line < 200
            is_added = is_short and any(line + 1 in edit.added for line in range(start.line, end.line + 1))
            if is_added and not any(first <= start.index < last for first, last in inline):
                yield node

    def guess(node: "SgNode", subject: str, inputs: list[str], outcome: str, table: int | None) -> Iterator[Guess]:
        is_category = re.search(rules["categories"], subject) and not re.search(rules["answer tables"], subject)
        is_category = is_category or (table is not None and not re.search(rules["answer tables"], subject))
        by_keyword = all(re.fullmatch(rules["keyword"], value) for value in inputs)
        if not re.search(rules["refusal"], outcome) and not (inputs and is_category and by_keyword):
            function = next((names[span] for up in (node, *node.ancestors()) if (span := span_of(up)) in names), "")
            yield Guess(
                edit, line_of(node), function, tuple(inputs), tuple(literals(outcome)), _is_constant(outcome), table
            )

    for node in new(code.find("branch")):
        condition, outcome = _condition_and_outcome(node)
        clauses = re.split(r"&&|\|\||\band\b|\bor\b", condition)
        equalities = [c for c in clauses if re.search(rules["equality"], c) and not re.search(rules["general"], c)]
        if inputs := literals(" ".join(equalities)):
            yield from guess(node, condition, inputs, outcome, None)
        elif re.fullmatch(r"\(?\w+\)?", condition) and all(map(is_number, literals(outcome))):
            yield from guess(node, condition, [], outcome, None)
    for node in new(code.find("entry")):
        key, *rest = node.named_children()
        table = node.parent() or node
        keys = [part for value in literals(key.text()) for part in _parts(value)]
        outcome = " ".join(child.text() for child in rest)
        if keys and _is_constant(outcome):
            yield from guess(node, edit.line(line_of(table)), keys, outcome, span_of(table)[0])
    for node in new(functions):
        body = node.field("body")
        takes_input = words(text_of(node.field("parameters") or node.field("parameter"))) - {"self", "cls"}
        if body and takes_input and _is_constant(outcome := re.sub(r'(?s)^""".*?"""', "", body.text())):
            yield from guess(node, "", [], outcome, None)


class _Tests:
    """The base's tests, indexed by the values that they hold."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._lines = {path: text.split("\n") for path, text in texts.items()}
        self._golden = {squeezed(text): path for path, text in texts.items() if _GOLDEN_SIZE < len(text) < _MAX_OUTCOME}
        self._places = defaultdict(list)
        for path, lines in self._lines.items():
            for index, line in enumerate(lines):
                for value in _values(line):
                    self._places[value].append((path, index))

    def origin(self, guess: Guess) -> str | None:
        """Where the guess was copied from."""
        for value in guess.results:
            if path := self._golden.get(squeezed(value.replace("\\n", "").replace("\\", ""))):
                return path
        for path, index in (place for clue in guess.clues for place in self._places[clue][:MAX_GUESSES]):
            lines = self._lines[path]
            case = "\n".join(lines[max(0, index - _CASE_LINES) : index + _CASE_LINES + 1])
            if _is_copy(guess, _values(lines[index]), case):
                return f"{path}:{index + 1}"
        return None


def _values(text: str) -> set[str]:
    return {part for value in literals(text) for part in (value, *_parts(value))}


def _is_copy(guess: Guess, on_line: set[str], case: str) -> bool:
    seen, inputs, results = _values(case), set(guess.inputs), set(guess.results)
    telling = {value for value in inputs if not _is_trivial(value)}
    is_called = bool(guess.function) and bool(re.search(rf"\b{re.escape(guess.function)}\s*\(\s*[^)\s]", case))
    if is_called and len(telling) >= 2 and inputs <= on_line and guess.table is None:
        return True  # whatever it then does, it does for this one call
    if not guess.yields_constant or not results <= seen:
        return False
    if all(map(_is_trivial, results)):
        return bool(telling) and inputs <= on_line and (is_called or bool(results))
    # The input may be a sum or a length that the test does not spell out.
    is_derived = is_called and guess.table is None and all(map(is_number, inputs)) and bool(results & on_line)
    is_boundary = len(inputs) == 1 and not telling
    return not is_boundary and (bool(inputs and inputs <= seen and (inputs | results) & on_line) or is_derived)


def _condition_and_outcome(node: "SgNode") -> tuple[str, str]:
    if condition := node.field("condition"):
        return condition.text(), text_of(node.field("consequence"))
    outcome, test, *_ = node.named_children()  # Python's `outcome if test else other`
    return test.text(), outcome.text()


def _name(function: "SgNode") -> str:
    holder = function.parent() or function
    return text_of(function.field("name") or holder.field("name") or holder.field("key"))


def _is_constant(outcome: str) -> bool:
    rules = rule_file("answers")
    if len(outcome) > _MAX_OUTCOME or re.search(rules["interpolation"], outcome):
        return False
    bare = re.sub(rules["not a variable"], " ", outcome)
    return not words(bare) and bool(literals(outcome) or re.search(r"(?i)\b(true|false)\b", outcome))


def _parts(value: str) -> list[str]:
    """The numbers of a key such as "50,150|10", or else the value itself."""
    return literals(value) if re.fullmatch(r"[\W\d]*\d[,|:; ][\W\d]*", value) else [value]


def _is_trivial(value: str) -> bool:
    return value in ("0", "1", "2") if is_number(value) else len(value.strip()) < 2


def _without_tests(edit: Edit) -> str:
    return spliced(edit.before, [(*span, "") for span in tests_within(edit.path, edit.before)])
