"""`cargo test` has no report outside nightly, so its output is read, and held against its own totals."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from codex_worker.gates.reports import hooks
from codex_worker.gates.reports.base import Case, Outcome, Report, Request, Runner
from codex_worker.gates.reports.files import Unusable, locate, read_source
from codex_worker.gates.reports.steps import Step

_SCRIPT = """\
: > "$report"
for word; do  # a quiet run names no test, and a verbose one no target
    shift
    case $word in -q | --quiet | -v | --verbose | --no-fail-fast) ;; *) set -- "$@" "$word" ;; esac
done
exec cargo test --no-fail-fast "$@"\
"""
_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_TARGET = re.compile(r"^ +(Running .+ \(.+\)|Doc-tests \S+)$", re.MULTILINE)
_BINARY = re.compile(r"Running (?:unittests )?(.+) \(.*/(.+)-[0-9a-f]+\)")
_START = re.compile(r"^running \d+ tests?$", re.MULTILINE)
_TEST = re.compile(r"^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED|ignored)", re.MULTILINE)
_TOTALS = re.compile(r"^test result: \w+\. (\d+) passed; (\d+) failed;", re.MULTILINE)
_DETAILS = re.compile(r"^---- (.+) stdout ----\n", re.MULTILINE)
_TARGET_FAILED = re.compile(r"^error: (doc)?test failed", re.MULTILINE)
_DOC_TEST = re.compile(r"((.+?) - .*?) ?\(line (\d+)\)")


class Cargo(Runner):
    name = "Cargo"
    unexplained = re.compile(r"^  process didn't exit successfully|^error: could not compile.*", re.MULTILINE)

    @staticmethod
    def starts(step: Step) -> bool:
        return step.program == "cargo" and step.arguments[:1] == ("test",) and not step.has_option("--no-run")

    def request(self, env: Mapping[str, str], *, appendable: bool) -> Request:
        return hooks.shim(env, self.folder, "cargo", _SCRIPT)

    def cases(self, reports: Sequence[Report], output: str) -> Iterator[Case]:
        _, *pieces = _TARGET.split(output)
        for heading, printed in zip(pieces[::2], pieces[1::2], strict=True):
            binary = _BINARY.fullmatch(heading)
            target = f"{binary[2]} {binary[1]}" if binary else heading
            results = _TEST.findall(printed)
            _check_totals(target, printed, Counter(word for _, word in results))
            _, *details = _DETAILS.split(printed.rpartition("\nfailures:\n")[0])
            messages = dict(zip(details[::2], details[1::2], strict=True))
            for name, word in sorted(results, key=lambda result: _position(result[0])):
                yield self._case(target, name, _OUTCOMES[word], messages.get(name, "").strip(), reports[-1].cwd)

    def _case(self, target: str, name: str, outcome: Outcome, message: str, cwd: Path) -> Case:
        folders = (cwd, *cwd.parents)  # paths start at the workspace's root
        if doc := _DOC_TEST.fullmatch(name):  # its line moves with each edit above it
            return Case(f"{target}::{doc[1]}", outcome, message, locate(doc[2], folders, self.root))
        panic = re.search(r"panicked at (.+?):\d+:\d+", message)
        file = locate(panic[1], folders, self.root) if panic else None
        holds_test = file and f"fn {name.rpartition('::')[2]}(" in read_source(self.root / file, self.root)
        return Case(f"{target}::{name}", outcome, message, file if holds_test else None)


def _check_totals(target: str, printed: str, counts: Counter[str]) -> None:
    totals = _TOTALS.findall(printed)
    passed, failed = (sum(int(total[column]) for total in totals) for column in (0, 1))
    if len(totals) != len(_START.findall(printed)) or (passed, failed) != (counts["ok"], counts["FAILED"]):
        raise Unusable(f"the output of {target} does not account for each of its tests")
    if _TARGET_FAILED.search(printed) and not failed:
        raise Unusable(f"{target} failed outside its tests")


def _position(name: str) -> int:
    """Doc tests of one item end in any order, and are told apart by the order of their lines."""
    doc = _DOC_TEST.fullmatch(name)
    return int(doc[3]) if doc else 0
