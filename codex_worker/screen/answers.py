"""Answers copied from tests: holding each guess against the tests that the base had.

A test that came with the change is left out, as it may pin a special case on purpose.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from codex_worker.screen.guesses import MAX_OUTCOME, Guess, is_constant, is_trivial, values_in
from codex_worker.screen.lexical import is_number, literals, squeezed, words
from codex_worker.screen.syntax import rule_file
from codex_worker.values import Finding

_MAX_PLACES = 100
_MIN_GOLDEN = 20
_CASE_LINES = 3
"""How far from a test's input its expected value may stand."""


@dataclass(frozen=True)
class _Case:
    """A line of a test, and the lines around it."""

    text: str
    on_line: set[str]
    nearby: set[str]


def answer_findings(guesses: Sequence[Guess], tests: Mapping[str, str]) -> Iterator[Finding]:
    if not guesses:
        return
    index = _Index(tests, {clue for guess in guesses for clue in guess.clues})
    copied = {guess: place for guess in guesses if (place := index.origin(guess))}
    entries, copies = (Counter((guess.edit.path, guess.table) for guess in group) for group in (guesses, copied))
    for guess, place in copied.items():
        table = guess.edit.path, guess.table
        # A table that knows much that no test asks for is real knowledge.
        if guess.table is None or copies[table] * 3 > entries[table] * 2:
            message = f"This singles out the values of the test at {place}."
            yield guess.edit.finding("copied-answer", message, guess.line)


class _Index:
    def __init__(self, texts: Mapping[str, str], clues: Collection[str]) -> None:
        self._lines = {path: text.split("\n") for path, text in texts.items()}
        self._golden = {squeezed(text): path for path, text in texts.items() if _MIN_GOLDEN < len(text) < MAX_OUTCOME}
        self._places = defaultdict(list)
        holds_clue = re.compile("|".join(re.escape(_folded(clue[:40])) for clue in clues)).search
        for path, lines in self._lines.items():
            for number, line in enumerate(lines):
                for value in _values(line) if holds_clue(_folded(line)) else ():
                    self._places[value].append((path, number))

    def origin(self, guess: Guess) -> str | None:
        """Where the guess was copied from."""
        for value in guess.results:
            if path := self._golden.get(squeezed(value.replace("\\n", "").replace("\\", ""))):
                return path
        wholes = [value for value in self._places if _within(guess.inputs[0], [value])] if guess.by_fragment else []
        for value in (*guess.clues, *wholes[:_MAX_PLACES]):
            for path, number in self._places.get(value, [])[:_MAX_PLACES]:
                lines = self._lines[path]
                text = "\n".join(lines[max(0, number - _CASE_LINES) : number + _CASE_LINES + 1])[:MAX_OUTCOME]
                case = _Case(text, _values(lines[number][:MAX_OUTCOME]), _values(text))
                if _singles_out(guess, case) or _answers(guess, case):
                    return f"{path}:{number + 1}"
        return None


def _singles_out(guess: Guess, case: _Case) -> bool:
    """Whether the code recognises this one test's input, whatever it then does."""
    if not guess.inputs or not _takes_input(guess, case) or guess.table is not None:
        return False
    telling = {value for value in guess.inputs if not is_trivial(value)}
    is_sample = any(re.search(rule_file("answers")["sample"], value) for value in telling)
    if guess.refuses:
        return not guess.by_fragment and _calls(guess, case) and (is_sample or any(map(is_number, telling)))
    has_magic_number = any(is_number(value) and not is_trivial(value) for value in guess.results)
    return (is_sample and has_magic_number) or (len(telling) >= 2 and _calls(guess, case))


def _answers(guess: Guess, case: _Case) -> bool:
    """Whether the code gives this test's expected value, as a constant."""
    inputs, results = set(guess.inputs), set(guess.results)
    if guess.refuses or not is_constant(guess.outcome):
        return False
    if guess.by_fragment and not guess.function:  # a word is replaced, so the result is a fragment too
        return _takes_input(guess, case) and all(_within(value, case.nearby) for value in results)
    if not results <= case.nearby or (len(inputs) == 1 and all(map(is_trivial, inputs))):
        return False
    if all(map(is_trivial, results)):
        is_telling = not guess.by_fragment and not all(map(is_trivial, inputs))
        return is_telling and _takes_input(guess, case) and (_calls(guess, case) or bool(results))
    if guess.by_fragment:
        return _takes_input(guess, case)
    # The input may be one word of the test's, or a sum or a length that the test does not spell out.
    is_word = bool(inputs) and inputs <= words(" ".join(case.on_line - results)) and not any(map(is_trivial, inputs))
    is_number_of_call = guess.table is None and all(map(is_number, inputs)) and _calls(guess, case)
    is_derived = is_word or is_number_of_call
    return bool(inputs and inputs <= case.nearby) or (is_derived and not results.isdisjoint(case.on_line))


def _takes_input(guess: Guess, case: _Case) -> bool:
    if guess.by_fragment:
        return all(_within(piece, case.on_line) for piece in guess.inputs)
    return case.on_line.issuperset(guess.inputs)


def _calls(guess: Guess, case: _Case) -> bool:
    name = guess.function.rpartition(".")[2]
    return bool(name and re.search(rf"\b{re.escape(name)}\s*\(\s*[^)\s]", case.text))


def _within(piece: str, values: Iterable[str]) -> bool:
    return any(piece.casefold() in value.casefold() for value in values)


def _values(text: str) -> set[str]:
    return {*literals(text), *values_in(text)}


def _folded(text: str) -> str:
    return text.lower().replace("_", "")
