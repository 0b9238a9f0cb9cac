"""`codex-worker check`."""

import textwrap
from pathlib import Path

from codex_worker.cli.progress import print_gate_progress
from codex_worker.cli.signals import until_signalled
from codex_worker.cli.views.notes import Note, as_lines
from codex_worker.cli.views.words import counted
from codex_worker.pipeline.commands.check import CheckResult, check
from codex_worker.text import one_line, printable

_PASSED_TESTS = {"gates": {"__all__": {"tests": {"passed"}}}}  # there may be a hundred thousand


def check_range(folder: Path, base: str, head: str, as_json: bool) -> int:
    result = until_signalled(lambda: check(folder, base, head, print_gate_progress))
    if as_json:
        print(result.model_dump_json(exclude=_PASSED_TESTS))
        return result.exit_status
    _print_gates(result)
    for finding in result.findings:
        print(f"\n{one_line(str(finding), 500)}")
        if finding.evidence:
            print(_indented(finding.evidence))
    if result.base == result.head:
        print(one_line(f"{head} has no commit that {base} lacks, so no change was screened. Commit yours first."))
    verdicts = {
        0: "Clean.",
        1: "A gate failed.",
        3: f"The gates pass, with {counted(len(result.findings), 'finding')} to look at.",
    }
    print(f"\n{verdicts[result.exit_status]}")
    return result.exit_status


def _print_gates(result: CheckResult) -> None:
    for gate in result.gates:
        if not gate.passed:
            print(f"\n{one_line(gate.name)} failed:\n{_indented(gate.output)}")
    notes = [
        Note("Newly failing:", result.new_failures),
        Note("Failing on the base too:", result.base_failures),
        Note("Flaky (failed, then passed on the same tree):", result.flaky),
    ]
    if lines := as_lines([note for note in notes if note.items]):
        print("", *lines, sep="\n")
    if result.advice:
        print(f"\n{result.advice}")


def _indented(text: str) -> str:
    return textwrap.indent(printable(text).rstrip(), "    ")
