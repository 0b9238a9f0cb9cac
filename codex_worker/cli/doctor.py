"""`codex-worker doctor`: prints each observation as it is made."""

import textwrap
from pathlib import Path

from codex_worker import onboarding
from codex_worker.cli.signals import until_signalled
from codex_worker.text import one_line, printable

_LABELS = {"ok": "ok", "note": "note", "fail": "FAIL"}


def examine(folder: Path) -> int:
    problems = len(until_signalled(lambda: onboarding.examine(folder, _show)).problems)
    print(f"\n{problems} to mend." if problems else "\nReady for `codex-worker run`.")
    return int(bool(problems))


def _show(observation: onboarding.Observation) -> None:
    print(f"{_LABELS[observation.verdict]:<5} {one_line(observation.subject)}", flush=True)
    if observation.detail:
        print(textwrap.indent(printable(observation.detail), " " * 8), flush=True)
