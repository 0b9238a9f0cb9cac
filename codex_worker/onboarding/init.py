"""The files that a project starts with."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from codex_worker.config import FILE_NAME, Config, Gate
from codex_worker.gates.detection import Detected, detect
from codex_worker.gates.environment import Checkout
from codex_worker.onboarding.skills import install_skills
from codex_worker.onboarding.starters import write_if_missing
from codex_worker.repo.repository import Repository
from codex_worker.templating import render
from codex_worker.text import read_text
from codex_worker.toml import toml
from codex_worker.toolchains import TOOLCHAINS

_CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")


@dataclass(frozen=True)
class Initialized:
    files: dict[str, bool]
    """Each from the project's folder, and whether it was written now."""
    gates: list[Gate]
    ungated: tuple[str, ...]
    """The source files that no detected gate covers."""
    plan: str


def initialize(folder: str | os.PathLike[str]) -> Initialized:
    """Write the starter files that the project lacks. A sub-folder with a manifest of its own is a project."""
    repo = Repository.locate(folder)
    top = _project_folder(repo, Path(folder).resolve())
    root, config = repo.root / top, Config.load(repo.root / top)
    found = detect(Checkout(repo.root, top=top)) if config.gates is None else Detected(config.gates)
    gates = found.gates if found.covers_most else []  # or the config would vouch for what `run` refuses
    settings = [gate.model_dump(exclude_defaults=True) for gate in gates]
    tables = [{key: toml(gate[key]) for key in ("name", "run", "env", "junit") if key in gate} for gate in settings]
    starter = partial(_starter, root)
    texts: dict[str, Callable[[], str]] = {
        FILE_NAME: lambda: starter(FILE_NAME, gates=tables),
        "AGENTS.md": lambda: starter("AGENTS.md", commands=[gate.run for gate in gates], guidance=_guidance(root)),
        config.plan: lambda: starter("Plans.md"),
    }
    files = {name: write_if_missing(root / name, text) for name, text in texts.items()}
    files |= {str(path.relative_to(root)): True for path in install_skills(root)}
    return Initialized(files, gates, found.ungated, config.plan)


def _project_folder(repo: Repository, here: Path) -> Path:
    """Until it has a config or a plan, only being run from there tells that a project is in a sub-folder."""
    if any((repo.project / name).exists() for name in (FILE_NAME, Config().plan)):
        return repo.subfolder
    has_manifest = any(any(here.glob(name)) for toolchain in TOOLCHAINS for name in toolchain.formats)
    return here.relative_to(repo.root) if has_manifest else repo.subfolder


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
