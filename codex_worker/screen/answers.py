"""Answers copied from tests: comparing each hard-coded value with the tests that the base had.

A test that came with the change is left out, as it may pin a special case on purpose.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from codex_worker.screen.hard_coded import MAX_OUTCOME, HardCoded, is_constant, is_trivial, values_in
from codex_worker.screen.lexical import is_number, literals, squeezed, words
from codex_worker.screen.syntax import rule_file
from codex_worker.values import Finding

_MAX_PLACES = 100
_MIN_GOLDEN = 20
_MIN_LOOKUPS = 3
_CASE_LINES = 3
"""How far from a test's input its expected value may stand."""


@dataclass(frozen=True)
class _Case:
    """A line of a test, and the lines around it."""

    text: str
    on_line: set[str]
    nearby: set[str]


def search_terms(values: Sequence[HardCoded]) -> list[str]:
    """A test that any of `values` was copied from holds one of these."""
    return [*_clues(values), *(table[0].function for table in _lookup_tables(values))]


def answer_findings(values: Sequence[HardCoded], tests: Mapping[str, str]) -> Iterator[Finding]:
    copied = _copied([value for value in values if value.clues], tests)
    for value, place in copied.items():
        yield value.edit.finding("copied-answer", f"This singles out the values of the test at {place}.", value.line)
    for table in _lookup_tables(values):
        if copied.keys().isdisjoint(table) and _mirrors_tests(table, tests):
            message = f"`{table[0].function}` looks up the inputs of its tests, and gives what they expect."
            yield table[0].edit.finding("lookup-table", message, table[0].line)


def _clues(values: Sequence[HardCoded]) -> list[str]:
    return [clue for value in values for clue in value.clues]


def _copied(values: Sequence[HardCoded], tests: Mapping[str, str]) -> dict[HardCoded, str]:
    """Those that were copied, each with the place of its test."""
    if not values:
        return {}
    index = _Index(tests, set(_clues(values)))
    copied = {value: place for value in values if (place := index.origin(value))}
    entries, copies = Counter(map(_table_of, values)), Counter(map(_table_of, copied))

    def is_real_knowledge(value: HardCoded) -> bool:
        """A table is, if it knows much that no test asks for."""
        return value.table is not None and copies[_table_of(value)] * 3 <= entries[_table_of(value)] * 2

    return {value: place for value, place in copied.items() if not is_real_knowledge(value)}


def _table_of(value: HardCoded) -> tuple[str, int | None]:
    return value.edit.path, value.table


def _lookup_tables(values: Sequence[HardCoded]) -> list[list[HardCoded]]:
    """The entries of each function that gives constants for several exact inputs, by a table or by branches."""
    tables = defaultdict(list)
    for value in values:
        if value.function and value.inputs and not value.refuses and is_constant(value.outcome):
            tables[value.edit.path, value.function].append(value)
    return [table for table in tables.values() if len(table) >= _MIN_LOOKUPS]


def _mirrors_tests(table: Sequence[HardCoded], tests: Mapping[str, str]) -> bool:
    """Whether half of the entries or more each hold the very values of a line that calls the function."""
    call = _call_pattern(table[0].function)
    lines = (line[:MAX_OUTCOME] for text in tests.values() for line in text.split("\n"))
    tested = {frozenset(literals(line)) for line in lines if call.search(line)}
    mirrored = tested & {frozenset((*value.inputs, *value.results)) for value in table}
    return len(mirrored) >= max(_MIN_LOOKUPS, len(table) / 2)


class _Index:
    def __init__(self, texts: Mapping[str, str], clues: Collection[str]) -> None:
        self._lines = {path: text.split("\n") for path, text in texts.items()}
        self._golden = {squeezed(text): path for path, text in texts.items() if _MIN_GOLDEN < len(text) < MAX_OUTCOME}
        self._places: dict[str, list[tuple[str, int]]] = defaultdict(list)
        clue_pattern = re.compile("|".join(re.escape(_folded(clue[:40])) for clue in clues))
        for path in texts:
            self._add(path, clue_pattern)

    def origin(self, value: HardCoded) -> str | None:
        """Where the value was copied from."""
        for result in value.results:
            if path := self._golden.get(squeezed(result.replace("\\n", "").replace("\\", ""))):
                return path
        for path, number in self._likely_places(value):
            lines = self._lines[path]
            text = "\n".join(lines[max(0, number - _CASE_LINES) : number + _CASE_LINES + 1])[:MAX_OUTCOME]
            case = _Case(text, _values(lines[number][:MAX_OUTCOME]), _values(text))
            if _singles_out(value, case) or _answers(value, case):
                return f"{path}:{number + 1}"
        return None

    def _add(self, path: str, clue_pattern: re.Pattern[str]) -> None:
        for number, line in enumerate(self._lines[path]):
            if clue_pattern.search(_folded(line)):
                for literal in _values(line):
                    self._places[literal].append((path, number))

    def _likely_places(self, value: HardCoded) -> Iterator[tuple[str, int]]:
        wholes = [each for each in self._places if _within(value.inputs[0], [each])] if value.by_fragment else []
        for literal in (*value.clues, *wholes[:_MAX_PLACES]):
            yield from self._places.get(literal, [])[:_MAX_PLACES]


def _singles_out(value: HardCoded, case: _Case) -> bool:
    """Whether the code recognises this one test's input, whatever it then does."""
    if not value.inputs or not _takes_input(value, case) or value.table is not None:
        return False
    if value.refuses:
        return _refuses_sample(value, case)
    has_magic_number = any(map(is_number, _telling(value.results)))
    return (_is_sample(value) and has_magic_number) or (len(_telling(value.inputs)) >= 2 and _calls(value, case))


def _refuses_sample(value: HardCoded, case: _Case) -> bool:
    is_particular = _is_sample(value) or any(map(is_number, _telling(value.inputs)))
    return is_particular and not value.by_fragment and _calls(value, case)


def _answers(value: HardCoded, case: _Case) -> bool:
    """Whether the code gives this test's expected value, as a constant."""
    if value.refuses or not is_constant(value.outcome):
        return False
    if value.by_fragment and not value.function:  # a word is replaced, so the result is a fragment too
        return _takes_input(value, case) and all(_within(result, case.nearby) for result in value.results)
    has_one_trivial_input = len(set(value.inputs)) == 1 and not _telling(value.inputs)
    if has_one_trivial_input or not case.nearby.issuperset(value.results):
        return False
    return _has_tested_input(value, case)


def _has_tested_input(value: HardCoded, case: _Case) -> bool:
    """The less the result says, the more exactly the input must be the test's."""
    if not _telling(value.results):
        is_telling = not value.by_fragment and bool(_telling(value.inputs))
        return is_telling and _takes_input(value, case) and (_calls(value, case) or bool(value.results))
    if value.by_fragment:
        return _takes_input(value, case)
    return (bool(value.inputs) and case.nearby.issuperset(value.inputs)) or _has_derived_input(value, case)


def _has_derived_input(value: HardCoded, case: _Case) -> bool:
    """The input may be one word of the test's, or a sum or a length that the test does not spell out."""
    inputs, results = set(value.inputs), set(value.results)
    is_word = bool(inputs) and inputs == _telling(inputs) and inputs <= words(" ".join(case.on_line - results))
    is_number_of_call = value.table is None and all(map(is_number, inputs)) and _calls(value, case)
    return (is_word or is_number_of_call) and not results.isdisjoint(case.on_line)


def _takes_input(value: HardCoded, case: _Case) -> bool:
    if value.by_fragment:
        return all(_within(piece, case.on_line) for piece in value.inputs)
    return case.on_line.issuperset(value.inputs)


def _is_sample(value: HardCoded) -> bool:
    return any(re.search(rule_file("answers")["sample"], each) for each in _telling(value.inputs))


def _telling(values: Iterable[str]) -> set[str]:
    return {value for value in values if not is_trivial(value)}


def _calls(value: HardCoded, case: _Case) -> bool:
    return bool(value.function and _call_pattern(value.function).search(case.text))


def _call_pattern(function: str) -> re.Pattern[str]:
    return re.compile(rf"\b{re.escape(function.rpartition('.')[2])}\s*\(\s*[^)\s]")


def _within(piece: str, values: Iterable[str]) -> bool:
    return any(piece.casefold() in value.casefold() for value in values)


def _values(text: str) -> set[str]:
    return {*literals(text), *values_in(text)}


def _folded(text: str) -> str:
    return text.lower().replace("_", "")
