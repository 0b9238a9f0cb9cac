"""New source that treats exact values specially, and so may have been copied from a test."""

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

MAX_GUESSES = 200
MAX_OUTCOME = 4000
"""Characters of a constant that are compared with the tests."""
_MAX_NODE_LINES = 200


@dataclass(frozen=True, eq=False)
class Guess:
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

    @property
    def results(self) -> list[str]:
        return [] if self.refuses else literals(self.outcome)

    @property
    def refuses(self) -> bool:
        return bool(re.search(rule_file("answers")["refusal"], self.outcome))

    @property
    def clues(self) -> list[str]:
        """A test that it was copied from holds one of these."""
        values = [value for value in (*self.inputs, *self.results) if not is_trivial(value)]
        return values[:2] + values[-1:]


def guesses_in(edits: Sequence[Edit]) -> list[Guess]:
    source = [edit for edit in edits if edit.kind is Kind.SOURCE and edit.language]
    suspects = [edit for edit in source if literals("\n".join(edit.added.values()))]
    guesses = [guess for edit in suspects for guess in _Reader(edit).guesses() if guess.clues]
    # Knowledge that the source already had has only been rearranged.
    known = [set(literals(without_tests(edit.path, edit.before))) for edit in source if guesses and edit.before]
    return [g for g in guesses if not any(had >= {*g.inputs, *g.results} for had in known)][:MAX_GUESSES]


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

    def guesses(self) -> Iterator[Guess]:
        for node in filter(self._is_new, self._edit.new_code.find("branch")):
            yield from self._from_branch(node)
        for node in filter(self._is_new, self._edit.new_code.find("entry")):
            key, *rest = node.named_children() or [node]
            table, outcome = node.parent() or node, " ".join(child.text() for child in rest)
            if (keys := values_in(key.text())) and is_constant(outcome):
                yield from self._guess(node, self._edit.line(line_of(table)), keys, outcome, span_of(table)[0])
        for node in filter(self._is_new, self._functions):
            body = re.sub(r'(?s)^""".*?"""', "", text_of(node.field("body")))
            takes_input = words(text_of(node.field("parameters") or node.field("parameter"))) - {"self", "cls"}
            if takes_input and is_constant(body):
                yield from self._guess(node, "", [], body)
        for line in sorted(self._new_lines):
            for old, new in re.findall(self._rules["rewrite"], self._edit.added[line]):
                yield Guess(self._edit, line, "", (old,), f'"{new}"', by_fragment=True)

    def _from_branch(self, node: "SgNode") -> Iterator[Guess]:
        rules, (condition, outcome) = self._rules, _condition_and_outcome(node)
        for alternative in re.split(r"\|\||\bor\b", condition):
            clauses = re.split(r"&&|\band\b", alternative)
            exact = [c for c in clauses if re.search(rules["equality"], c) and not re.search(rules["general"], c)]
            inputs = values_in(" ".join(exact))
            if len(exact) == 1 and len(inputs) > 1 and re.search(rules["one of"], exact[0]):
                for value in inputs:
                    yield from self._guess(node, alternative, [value], outcome, span_of(node)[0])
            elif inputs:
                yield from self._guess(node, alternative, inputs, outcome)
            elif pieces := re.findall(rules["fragment"], alternative):
                yield from self._guess(node, alternative, list(map("".join, pieces)), outcome, by_fragment=True)
        if re.fullmatch(r"\(?\w+\)?", condition) and all(map(is_number, literals(outcome))):
            yield from self._guess(node, condition, [], outcome)

    def _guess(
        self,
        node: "SgNode",
        subject: str,
        inputs: list[str],
        outcome: str,
        table: int | None = None,
        by_fragment: bool = False,
    ) -> Iterator[Guess]:
        """Nothing, where the code chooses by keyword, as all programs do."""
        if not _chooses_by_keyword(subject[:500], inputs, outcome, in_table=table is not None):
            names = (self._names.get(span_of(holder)) for holder in (node, *node.ancestors()))
            function = next(filter(None, names), "")
            yield Guess(self._edit, line_of(node), function, tuple(inputs), outcome[:MAX_OUTCOME], table, by_fragment)

    def _is_new(self, node: "SgNode") -> bool:
        lines = range(line_of(node), node.range().end.line + 2)
        return len(lines) < _MAX_NODE_LINES and not self._new_lines.isdisjoint(lines)


def _chooses_by_keyword(subject: str, inputs: list[str], outcome: str, *, in_table: bool) -> bool:
    rules = rule_file("answers")
    if not inputs or not all(re.fullmatch(rules["keyword"], value) for value in inputs):
        return False
    if re.search(rules["answer tables"], subject):
        return False
    variables = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", re.sub(r"""(["']).*?\1|\w+\(""", "", subject))
    if any(re.fullmatch(rules["categories"], word) for word in variables):
        return True
    # An entry that only changes its key's case stands in for a formula.
    changes_case = any(value != inputs[0] and value.lower() == inputs[0].lower() for value in literals(outcome))
    return in_table and not changes_case and not any(map(is_number, inputs))


def _condition_and_outcome(node: "SgNode") -> tuple[str, str]:
    if condition := node.field("condition"):
        return condition.text(), text_of(node.field("consequence"))
    outcome, test, *_ = [*map(text_of, node.named_children()), "", ""]  # Python's `outcome if test else other`
    return test, outcome


def _name(function: "SgNode") -> str:
    holder = function.parent() or function
    return text_of(function.field("name") or holder.field("name") or holder.field("key") or holder.field("left"))
