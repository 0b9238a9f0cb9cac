"""`codex-worker check`."""

import sys
import textwrap
from pathlib import Path

from codex_worker.cli.signals import until_signalled
from codex_worker.cli.views.words import counted
from codex_worker.events import Event, GateEnded, GateStarted
from codex_worker.pipeline.check import check
from codex_worker.text import one_line, printable


def check_range(folder: Path, base: str, head: str, as_json: bool) -> int:
    result = until_signalled(lambda: check(folder, base, head, _print_progress))
    if as_json:
        print(result.model_dump_json())
        return result.exit_status
    for gate in result.gates:
        if not gate.passed:
            print(f"\n{one_line(gate.name)} failed:\n{_indented(gate.output)}")
    if result.advice:
        print(f"\n{result.advice}")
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


def _print_progress(event: Event) -> None:
    if isinstance(event, GateStarted | GateEnded):
        name = f"{event.gate} (with the base's tests)" if event.purpose == "replay" else event.gate
        news = f"{event.outcome} in {event.seconds:.1f} s" if isinstance(event, GateEnded) else "started"
        print(one_line(f"{name}: {news}"), file=sys.stderr)


def _indented(text: str) -> str:
    return textwrap.indent(printable(text).rstrip(), "    ")
