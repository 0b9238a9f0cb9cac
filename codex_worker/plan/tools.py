"""Where spec-kit, Kiro, OpenSpec and superpowers keep their files."""

import glob
from pathlib import Path

MAX_SPECS = 40

_TASK_FILES = (
    "tasks.md",
    "specs/*/tasks.md",
    ".specify/specs/*/tasks.md",
    ".kiro/specs/*/tasks.md",
    "openspec/changes/*/tasks.md",
    "docs/superpowers/plans/*.md",
    "docs/plans/*.md",
)
_SPECS = ("spec.md", "requirements.md", "design.md")
# These names mean a specification only in the folder that a tool made for a `tasks.md`.
_TOOLS_SPECS = (
    "bugfix.md",
    "proposal.md",
    "plan.md",
    "research.md",
    "data-model.md",
    "quickstart.md",
    "contracts/*",
    "specs/**/spec.md",
)


def task_files(project: Path) -> list[str]:
    """The tools' task files in `project`. Their names start with a number or a date, so the newest come first."""
    found = [path for pattern in _TASK_FILES for path in sorted(project.glob(pattern), reverse=True)]
    return [path.relative_to(project).as_posix() for path in found if not path.stem.endswith("-design")]


def spec_files(plan: Path) -> tuple[str, ...]:
    """The specifications that go with `plan`, as paths from its folder."""
    design = f"{glob.escape(plan.stem)}-design.md"
    patterns = [*_SPECS, design, f"../specs/{design}"]
    if plan.name == "tasks.md":
        patterns += _TOOLS_SPECS
    found = [path for pattern in patterns for path in sorted(plan.parent.glob(pattern)) if path != plan]
    return tuple(path.relative_to(plan.parent).as_posix() for path in found[:MAX_SPECS])
