"""The base instructions: the project's rules, the AGENTS.md mandate, how work is judged, and the role's notes."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from codex_worker.briefing.rules import read_rules
from codex_worker.config import Gate
from codex_worker.errors import SetupError
from codex_worker.templating import render
from codex_worker.text import read_bytes, read_text

AGENTS_FILE = "AGENTS.md"


def build_instructions(
    folder: str | os.PathLike[str], notes: str = "", *, gates: Sequence[Gate] = (), subfolder: Path = Path()
) -> str:
    """What every worker on the project in `folder` is told besides Codex's own system prompt.

    Codex keeps this when it compacts a thread and drops what commands printed, so the text of AGENTS.md is here too.
    """
    root = Path(folder).absolute()
    agents_file = root / AGENTS_FILE
    return render(
        "prompts/instructions.md.j2",
        root,
        rules=read_rules(root),
        agents=read_text(agents_file).strip() if agents_file.exists() else "",
        gates=gates,
        subfolder=subfolder.as_posix() if subfolder.parts else None,
        notes=notes.strip(),
        # Our own interpreter is the one tool that is sure to be there, and to hash the same on every system.
        python=shlex.quote(sys.executable),
    )


def read_agents_file(root: Path) -> bytes:
    if not (root / AGENTS_FILE).exists():
        raise SetupError(f"There is no {AGENTS_FILE} in {root}. `codex-worker init` writes a starter.")
    return read_bytes(root / AGENTS_FILE)
