"""The base instructions: the project's rules, the AGENTS.md mandate, and the role's notes."""

import os
import shlex
import sys
from pathlib import Path

from codex_worker.briefing.rules import read_rules
from codex_worker.errors import SetupError
from codex_worker.templating import render
from codex_worker.text import read_bytes

AGENTS_FILE = "AGENTS.md"


def build_instructions(folder: str | os.PathLike[str], notes: str = "") -> str:
    """What every worker in the checkout at `folder` is told besides Codex's own system prompt."""
    root = Path(folder).absolute()
    # Our own interpreter is the one tool that is sure to be there, and to hash the same on every system.
    python = shlex.quote(sys.executable)
    return render("prompts/instructions.md.j2", root, rules=read_rules(root), notes=notes.strip(), python=python)


def read_agents_file(root: Path) -> bytes:
    if not (root / AGENTS_FILE).exists():
        raise SetupError(f"There is no {AGENTS_FILE} in {root}. `codex-worker init` writes a starter.")
    return read_bytes(root / AGENTS_FILE)
