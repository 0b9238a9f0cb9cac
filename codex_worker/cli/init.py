"""`codex-worker init`: the files that a project starts with."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from codex_worker.cli.skills import install_skills
from codex_worker.cli.starters import write_if_missing
from codex_worker.config import FILE_NAME, Config
from codex_worker.gates.detection import detect
from codex_worker.gates.environment import Checkout
from codex_worker.repo.repository import Repository
from codex_worker.templating import render
from codex_worker.text import one_line, read_text
from codex_worker.toml import toml

_CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")


def initialize(folder: Path) -> None:
    repo = Repository.locate(folder)
    root = repo.project
    config = Config.load(root)
    gates = detect(Checkout(repo.root, top=repo.subfolder)).gates if config.gates is None else config.gates
    starter = partial(_starter, root)
    texts: dict[str, Callable[[], str]] = {
        FILE_NAME: lambda: starter(FILE_NAME, gates=[(toml(gate.name), toml(gate.run)) for gate in gates]),
        "AGENTS.md": lambda: starter("AGENTS.md", commands=[gate.run for gate in gates], guidance=_guidance(root)),
        config.plan: lambda: starter("Plans.md"),
    }
    for name, text in texts.items():
        print(f"{'Wrote' if write_if_missing(root / name, text) else 'Kept':6} {one_line(name)}")
    for path in install_skills(root):
        print(f"Wrote  {path.relative_to(root)}")
    print()
    for gate in gates:
        print(one_line(f"Gate {gate.name}: {gate.run}"))
    if config.gates is None and not gates:
        print(f"No tests were found. Add a gate to {FILE_NAME}.")
    print(f"Next: add tasks to {one_line(config.plan)}, check with `codex-worker doctor`, then `codex-worker run`.")


def _starter(root: Path, name: str, **values: object) -> str:
    return render(f"starter/{name}.j2", root, **values)


def _guidance(root: Path) -> str:
    """What CLAUDE.md says. Codex knows no `@path` imports, so each becomes a request to read that file."""
    parts = []
    for path in (root / name for name in _CLAUDE_FILES if (root / name).is_file()):
        text = re.sub(r"\A\s*# .*\n|(?m:^@(?:\.\.?/)?AGENTS\.md *$)", "", read_text(path))
        folder = path.parent.relative_to(root)

        def request(found: re.Match[str], folder: Path = folder) -> str:
            target = os.path.normpath(folder / found[1])
            return f"Read `{target}`." if os.path.lexists(root / target) else found[0]

        parts.append(re.sub(r"(?m)^@(\S+) *$", request, text).strip())
    return "\n\n".join(filter(None, parts))
