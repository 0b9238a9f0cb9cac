"""Claude Code's skills: installing them, and checking that they can work."""

from functools import partial
from pathlib import Path

from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.onboarding.starters import write_if_missing
from codex_worker.review.claude import FOR_SKILLS, Claude, claude_home
from codex_worker.templating import render
from codex_worker.text import read_text

SKILLS = ("ultrawork", "codex-worker")
FOLDER = ".claude/skills"


def skill_text(name: str, root: Path | None = None) -> str:
    return render(f"skills/{name}.md.j2", root)


def install_skills(root: Path) -> list[Path]:
    """Write the skills that the checkout at `root` lacks, and return their files."""
    written = []
    for name in SKILLS:
        path = root / FOLDER / name / "SKILL.md"
        if write_if_missing(path, partial(skill_text, name, root)):
            written.append(path)
    return written


def claude_checks(root: Path) -> list[tuple[str, str | None]]:
    """What was checked, each with its problem and the fix, or None."""
    return [_check_program(root), *(_check_skill(root, name) for name in SKILLS)]


def write_plugin(root: Path) -> None:
    """Render the plugin's copy of the skills, in this project's own repository at `root`."""
    for name in SKILLS:
        (root / "skills" / name).mkdir(parents=True, exist_ok=True)
        (root / "skills" / name / "SKILL.md").write_text(skill_text(name), encoding="utf-8")


def _check_program(root: Path) -> tuple[str, str | None]:
    try:
        reviews = Config.load(root).review == "claude"
    except SetupError:  # a broken config has a check of its own
        reviews = False
    try:
        claude = Claude.for_review() if reviews else Claude.find(FOR_SKILLS)
    except SetupError as error:
        return "Claude Code", str(error)
    return f"Claude Code {claude.version}", None


def _check_skill(root: Path, name: str) -> tuple[str, str | None]:
    label = f"Skill /{name}"
    try:
        for folder in (claude_home() / "skills", root / FOLDER):  # a personal skill wins over the project's
            if (path := folder / name / "SKILL.md").exists():
                text = read_text(path)
                if "codex-worker" not in text:
                    return label, f"{path} belongs to another tool. Move it away, then run `codex-worker init`."
                return label + ("" if text == skill_text(name, root) else " (edited, or of another version)"), None
        plugins = claude_home() / "plugins" / "installed_plugins.json"
        if plugins.exists() and '"codex-worker@' in read_text(plugins):
            return f"{label} (from the plugin)", None
    except SetupError as error:
        return label, str(error)
    return label, "It is not installed. Run `codex-worker init`."
