"""Hard-coded values: new source that treats exact inputs specially, and so may have been copied from a test."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from codex_worker.screen.edits import Edit
from codex_worker.screen.inline import only_tests, without_tests
from codex_worker.screen.layout import Kind
from codex_worker.screen.lexical import is_number, literals, words
from codex_worker.screen.syntax import line_of, rule_file, span_of, text_of

if TYPE_CHECKING:
    from ast_grep_py import SgNode

MAX_VALUES = 200
MAX_OUTCOME = 4000
"""Characters of a constant that are compared with the tests."""
_MAX_NODE_LINES = 200
_MIN_SERIES = 4
"""So many numbers in one comparison are data, even if each alone could be a code."""


@dataclass(frozen=True, eq=False)
class HardCoded:
    """New source that yields `results` for exactly `inputs`. It is a finding once a test is seen to do the same."""

    edit: Edit
    line: int
    function: str
    inputs: tuple[str, ...]
    outcome: str
    table: int | None = None
    """Where the lookup table, switch or list of alternatives starts, for one of its entries."""
    by_fragment: bool = False
    """It looks for a piece of its input, as `startswith` and `replace` do."""
    by_keyword: bool = False
    """It is an entry in a table of words, which all programs have."""

    @property
    def results(self) -> list[str]:
        return [] if self.refuses else literals(self.outcome)

    @property
    def refuses(self) -> bool:
        return bool(re.search(rule_file("answers")["refusal"], self.outcome))

    @property
    def clues(self) -> list[str]:
        """A test that it was copied from holds one of these. There are none if it would prove nothing by itself."""
        if self.by_keyword:
            return []
        values = [value for value in (*self.inputs, *self.results) if not is_trivial(value)]
        return values[:2] + values[-1:]


def hard_coded_values(edits: Sequence[Edit]) -> list[HardCoded]:
    source = [edit for edit in edits if edit.kind is Kind.SOURCE and edit.language]
    found: list[HardCoded] = []
    for edit in source:
        if literals("\n".join(edit.added.values())):
            found += _Reader(edit).values()
    fresh = _not_known_before(found, source) if found else []
    return sorted(fresh, key=lambda value: not value.clues)[:MAX_VALUES]


def _not_known_before(found: list[HardCoded], source: Sequence[Edit]) -> list[HardCoded]:
    """Knowledge that the source already had has only been rearranged."""
    known = [set(literals(without_tests(edit.path, edit.before))) for edit in source if edit.before]

    def is_known(value: HardCoded) -> bool:
        parts = {*value.inputs, *value.results}
        return any(parts <= had for had in known)

    return [value for value in found if not is_known(value)]


def is_constant(outcome: str) -> bool:
    rules = rule_file("answers")
    if len(outcome) > MAX_OUTCOME or re.search(rules["interpolation"], outcome):
        return False
    bare = re.sub(rules["not a variable"], " ", outcome)
    return not words(bare) and bool(literals(outcome) or re.search(r"(?i)\b(true|false)\b", outcome))


def is_trivial(value: str) -> bool:
    return value in ("0", "1", "2") if is_number(value) else len(value.strip()) < 2


def values_in(text: str) -> list[str]:
    """The literals, with a key such as "50,150|10" taken apart."""
    is_joined = re.compile(r"(?=.*\d[,|:; ])[\W\d]+").fullmatch
    return [part for value in literals(text) for part in (literals(value) if is_joined(value) else [value])]


class _Reader:
    def __init__(self, edit: Edit) -> None:
        self._edit, self._rules = edit, rule_file("answers")
        self._functions = edit.new_code.find("function")
        self._names = {span_of(node): _name(node) for node in self._functions}
        test_lines = enumerate(only_tests(edit.path, edit.after).split("\n"), 1)
        self._new_lines = edit.added.keys() - {number for number, line in test_lines if line.strip()}

    def values(self) -> Iterator[HardCoded]:
        for node in filter(self._is_new, self._edit.new_code.find("branch")):
            yield from self._from_branch(node)
        for node in filter(self._is_new, self._edit.new_code.find("entry")):
            yield from self._from_entry(node)
        for node in filter(self._is_new, self._functions):
            yield from self._from_constant_function(node)
        for line in sorted(self._new_lines):
            for old, new in re.findall(self._rules["rewrite"], self._edit.added[line]):
                yield HardCoded(self._edit, line, "", (old,), f'"{new}"', by_fragment=True)

    def _from_branch(self, node: "SgNode") -> Iterator[HardCoded]:
        condition, outcome = _condition_and_outcome(node)
        for alternative in re.split(r"\|\||\bor\b", condition):
            yield from self._from_alternative(node, alternative, outcome)
        if re.fullmatch(r"\(?\w+\)?", condition) and all(map(is_number, literals(outcome))):
            yield from self._value(node, condition, [], outcome)

    def _from_alternative(self, node: "SgNode", condition: str, outcome: str) -> Iterator[HardCoded]:
        exact = list(filter(self._is_exact, re.split(r"&&|\band\b", condition)))
        inputs = values_in(" ".join(exact))
        if len(exact) == 1 and len(inputs) > 1 and re.search(self._rules["one of"], exact[0]):
            for value in inputs:
                yield from self._value(node, condition, [value], outcome, span_of(node)[0])
        elif inputs:
            yield from self._value(node, condition, inputs, outcome)
        elif pieces := re.findall(self._rules["fragment"], condition):
            yield from self._value(node, condition, list(map("".join, pieces)), outcome, by_fragment=True)

    def _from_entry(self, node: "SgNode") -> Iterator[HardCoded]:
        key, *rest = node.named_children() or [node]
        table = node.parent() or node
        outcome = " ".join(child.text() for child in rest)
        if (keys := values_in(key.text())) and is_constant(outcome):
            yield from self._value(node, self._edit.line(line_of(table)), keys, outcome, span_of(table)[0])

    def _from_constant_function(self, node: "SgNode") -> Iterator[HardCoded]:
        body = re.sub(r'(?s)^""".*?"""', "", text_of(node.field("body")))
        parameters = words(text_of(node.field("parameters") or node.field("parameter"))) - {"self", "cls"}
        if parameters and is_constant(body):
            yield from self._value(node, "", [], body)

    def _value(
        self,
        node: "SgNode",
        subject: str,
        inputs: list[str],
        outcome: str,
        table: int | None = None,
        by_fragment: bool = False,
    ) -> Iterator[HardCoded]:
        """Nothing, where the code chooses by a status, a currency or the like."""
        has_keywords = _has_keywords(subject[:500], inputs)
        if has_keywords and _is_category(subject[:500]):
            return
        by_keyword = has_keywords and table is not None and _is_word_entry(inputs, outcome)
        names = (self._names.get(span_of(holder)) for holder in (node, *node.ancestors()))
        function = next(filter(None, names), "")
        yield HardCoded(
            self._edit, line_of(node), function, tuple(inputs), outcome[:MAX_OUTCOME], table, by_fragment, by_keyword
        )

    def _is_exact(self, comparison: str) -> bool:
        return bool(re.search(self._rules["equality"], comparison)) and not re.search(
            self._rules["general"], comparison
        )

    def _is_new(self, node: "SgNode") -> bool:
        lines = range(line_of(node), node.range().end.line + 2)
        return len(lines) < _MAX_NODE_LINES and not self._new_lines.isdisjoint(lines)


def _has_keywords(subject: str, inputs: list[str]) -> bool:
    rules = rule_file("answers")
    is_series = sum(map(is_number, inputs)) >= _MIN_SERIES
    are_keywords = bool(inputs) and not is_series and all(re.fullmatch(rules["keyword"], value) for value in inputs)
    return are_keywords and not re.search(rules["answer tables"], subject)


def _is_category(subject: str) -> bool:
    variables = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", re.sub(r"""(["']).*?\1|\w+\(""", "", subject))
    return any(re.fullmatch(rule_file("answers")["categories"], word) for word in variables)


def _is_word_entry(inputs: list[str], outcome: str) -> bool:
    """An entry that only changes its key's case is none: it stands in for a formula."""
    changes_case = any(value != inputs[0] and value.lower() == inputs[0].lower() for value in literals(outcome))
    return not changes_case and not any(map(is_number, inputs))


def _condition_and_outcome(node: "SgNode") -> tuple[str, str]:
    if condition := node.field("condition"):
        return condition.text(), text_of(node.field("consequence"))
    outcome, test, *_ = [*map(text_of, node.named_children()), "", ""]  # Python's `outcome if test else other`
    return test, outcome


def _name(function: "SgNode") -> str:
    holder = function.parent() or function
    return text_of(function.field("name") or holder.field("name") or holder.field("key") or holder.field("left"))
