"""The project's rules: `.claude/rules/**/*.md`, read as Claude Code reads them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from codex_worker.errors import SetupError
from codex_worker.text import read_text

RULES_FOLDER = ".claude/rules"
MAX_RULES_CHARACTERS = 1_000_000

# Rule files are often not valid YAML (`paths: **/*.ts` is an alias to a parser), and only one key matters.
_FRONT_MATTER = re.compile(
    r"\A\s*---[ \t]*\n((?:(?:#.*|[ \t]*)\n)*(?:[\w-]+[ \t]*:.*\n(?:.*\n)*?)??)---[ \t]*(?:\n|\Z)"
)
_PATHS = re.compile(r"^paths[ \t]*:(.*(?:\n(?:[-#\] \t].*)?)*)", re.MULTILINE)
_GLOB = re.compile(r"(?:\{[^{}\n]*\}|[^,\n])+")


@dataclass(frozen=True)
class Rule:
    name: str
    text: str
    paths: tuple[str, ...]
    """Where it applies; everywhere when empty."""


def read_rules(root: Path) -> list[Rule]:
    """The rules of the checkout at `root`, in path order."""
    rules, size = [], 0
    for path in _rule_files(root / RULES_FOLDER, root.resolve(), set()):
        rule = parse_rule(path.relative_to(root).as_posix(), read_text(path))
        size += len(rule.text)
        if size > MAX_RULES_CHARACTERS:
            raise SetupError(f"{RULES_FOLDER} holds over {MAX_RULES_CHARACTERS:,} characters. Shorten the rules.")
        if rule.text:
            rules.append(rule)
    return rules


def links_not_followed(root: Path) -> list[str]:
    folder = root / RULES_FOLDER
    leaving = [
        path for path in (folder, *folder.rglob("*")) if path.exists() and not path.resolve().is_relative_to(root)
    ]
    return [RULES_FOLDER] if folder in leaving else [path.relative_to(root).as_posix() for path in leaving]


def parse_rule(name: str, text: str) -> Rule:
    front = _FRONT_MATTER.match(text)
    if not front:
        return Rule(name, text.strip(), ())
    paths = _PATHS.search(front[1])
    listed = re.sub(r"(^|\s)#.*", "", paths[1]).strip() if paths else ""
    if listed.startswith("[") and listed.endswith("]"):
        listed = listed[1:-1]
    globs = (glob.strip().removeprefix("- ").strip(" \"'") for glob in _GLOB.findall(listed))
    return Rule(name, text[front.end() :].strip(), tuple(filter(None, globs)))


def _rule_files(path: Path, root: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, once each and only within the repository: what lies outside is not the model's to see."""
    if not path.exists() or (real := path.resolve()) in seen or not real.is_relative_to(root):
        return
    seen.add(real)
    if path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _rule_files(child, root, seen)
    elif path.suffix.lower() == ".md" and not path.name.startswith("._"):  # `._x.md` is macOS metadata
        yield path
