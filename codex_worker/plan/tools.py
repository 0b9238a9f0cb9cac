"""Where spec-kit, Kiro, OpenSpec and other planning tools keep their files."""

from pathlib import Path

# What these tools write beside a `tasks.md`.
_SPECS = (
    "spec.md",
    "requirements.md",
    "bugfix.md",
    "proposal.md",
    "design.md",
    "plan.md",
    "research.md",
    "data-model.md",
    "quickstart.md",
    "contracts/*",
    "specs/*/spec.md",
)
MAX_SPECS = 40


def spec_files(plan: Path) -> tuple[str, ...]:
    """The specifications that go with `plan`, as paths from its folder."""
    found = [path for pattern in _SPECS for path in sorted(plan.parent.glob(pattern)) if path != plan]
    return tuple(path.relative_to(plan.parent).as_posix() for path in found[:MAX_SPECS])
