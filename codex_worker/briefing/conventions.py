"""The rules that a project has for its commit messages, from its linter's config or else from its history.

A config may be a script that a worker has edited, so it is read as text and never run.
"""

import configparser
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from codex_worker.errors import SetupError
from codex_worker.repo.history import TASK_TRAILER
from codex_worker.repo.repository import Repository
from codex_worker.text import read_text

Scope = Literal["optional", "required", "forbidden"]
Case = Literal["lower-first", "lower", "upper-first"]

TYPES = ("feat", "fix", "docs", "test", "refactor", "perf", "style", "build", "ci", "chore", "revert")
HEADER = re.compile(r"(?P<type>[A-Za-z]+)(\((?P<scope>[^()]+)\))?(?P<breaking>!?): (?P<subject>\S.*)")
SAMPLED_COMMITS = 50

_COMMITLINT_FILES = (".commitlintrc*", "commitlint.config.*", ".config/commitlintrc*", ".github/commitlint.config.*")
# Files that show a tool which checks Conventional Commits or releases from them, and the text that they must hold.
_CONVENTIONAL_TOOLS = {
    "package.json": r'"(@commitlint/config-conventional|commitizen|semantic-release|standard-version)"',
    "pyproject.toml": r"\[tool\.(commitizen|semantic_release)",
    ".pre-commit-config.yaml": r"id: *(conventional-pre-commit|commitizen|commitlint)",
    "committed.toml": r"""style *= *["']conventional""",
    ".cz.*": "",
    "cz.*": "",
    "cog.toml": "",
    ".releaserc*": "",
    "release-please-config.json": "",
}
_COMMENT = re.compile(r"(^|\s)(//|#\s).*|/\*[\s\S]*?\*/")
# A spread, a call or a variable, where a list or a number would stand.
_COMPUTED_VALUE = re.compile(r"""[,\[]\s*(\.\.\.|[\w.]+\()|^["']\s*,\s*[A-Za-z_]""")
_ERROR_LEVELS = ("2", "Error", "RuleConfigSeverity.Error")


@dataclass(frozen=True)
class Conventions:
    conventional: bool = False
    """Headers have the form `type(scope): subject`."""
    types: tuple[str, ...] = TYPES
    scopes: tuple[str, ...] = ()
    """The only scopes allowed, if they are limited."""
    scope: Scope = "optional"
    case: Case = "lower-first"
    max_header: int = 72
    max_subject: int = 72
    max_line: int = 100
    sign_off: bool = False

    @classmethod
    async def detect(cls, repo: Repository) -> Self:
        folders = list(dict.fromkeys([repo.project, repo.root]))
        if config := _commitlint_config(folders):
            return cls()._with_commitlint(config)
        conventions = cls(conventional=_has_conventional_tool(folders) or await _history_is_conventional(repo))
        if gitlint := _texts(folders, ".gitlint"):
            return conventions._with_gitlint(gitlint[0])
        return conventions

    def _with_commitlint(self, config: str) -> Self:
        rules = _CommitlintRules(_COMMENT.sub("", config))
        types = rules.values("type-enum", "always")
        is_typed = types is not None or rules.values("type-empty", "never") is not None
        return replace(
            self,
            conventional=is_typed or "extends" in rules.text,
            types=tuple(types or self.types),
            scopes=tuple(rules.values("scope-enum", "always") or ()),
            scope=rules.scope(),
            case=rules.case(),
            max_header=rules.limit(self.max_header, "header-max-length"),
            max_subject=rules.limit(self.max_subject, "subject-max-length"),
            max_line=rules.limit(self.max_line, "body-max-line-length", "footer-max-line-length"),
            sign_off=any(rules.values(rule, "always") is not None for rule in ("signed-off-by", "trailer-exists")),
        )

    def _with_gitlint(self, text: str) -> Self:
        config = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            config.read_string(text)
            max_header = config.getint("title-max-length", "line-length", fallback=72)
            max_line = config.getint("body-max-line-length", "line-length", fallback=80)
        except (configparser.Error, ValueError):
            return self  # gitlint cannot read it either
        extras = config.get("general", "contrib", fallback="")
        types = config.get("contrib-title-conventional-commits", "types", fallback="")
        return replace(
            self,
            conventional=self.conventional or "conventional-commits" in extras or "CT1" in extras,
            types=tuple(re.findall(r"\w+", types)) or self.types,
            max_header=min(self.max_header, max_header),
            max_line=min(self.max_line, max_line),
            sign_off="signed-off-by" in extras or "CC1" in extras,
        )


@dataclass(frozen=True)
class _CommitlintRules:
    """Rules are `name: [level, when, value]` alike in JSON, YAML and JavaScript, if punctuation is left out."""

    text: str

    def values(self, rule: str, when: str) -> list[str] | None:
        """The words of the rule's value, or None unless the rule is an error and applies `when`."""
        found = re.search(rf"""(?<![\w-]){rule}["']?\s*:(.*?)(?=[\w-]+["']?\s*:|\}}|\Z)""", self.text, re.DOTALL)
        if not found:
            return None
        words = re.findall(r"\w[\w./-]*", found[1])
        if len(words) < 2 or words[0] not in _ERROR_LEVELS or words[1] != when:
            return None
        if _COMPUTED_VALUE.search(found[1].partition(when)[2]):
            return []
        return words[2:]

    def scope(self) -> Scope:
        if self.values("scope-empty", "never") is not None:
            return "required"
        if self.values("scope-empty", "always") is not None:
            return "forbidden"
        return "optional"

    def case(self) -> Case:
        cases = self.values("subject-case", "always") or []
        if "sentence-case" in cases:
            return "upper-first"
        if "lower-case" in cases:
            return "lower"
        return "lower-first"

    def limit(self, default: int, *rules: str) -> int:
        numbers = [word for rule in rules for word in self.values(rule, "always") or () if word.isdecimal()]
        return min([default, *map(int, numbers)])


def _commitlint_config(folders: list[Path]) -> str | None:
    for pattern in _COMMITLINT_FILES:
        if texts := _texts(folders, pattern):
            return texts[0]
    for text in _texts(folders, "package.json"):
        if key := re.search(r'"commitlint"\s*:\s*\{', text):
            return text[key.end() :]
    return None


def _has_conventional_tool(folders: list[Path]) -> bool:
    for pattern, sign in _CONVENTIONAL_TOOLS.items():
        if any(re.search(sign, text) for text in _texts(folders, pattern)):
            return True
    return False


async def _history_is_conventional(repo: Repository) -> bool:
    """Whether most of the latest commits are. Our own say nothing about what the project wants, and nor do bots'."""
    layout = f"--format=%an%x00%(trailers:key={TASK_TRAILER},valueonly,separator=%x20)%x00%s"
    log = await repo.git.maybe("log", "--no-merges", f"--max-count={SAMPLED_COMMITS * 10}", layout)
    verdicts = []
    for line in log.split("\n") if log else []:
        author, task, subject = line.split("\0", 2)
        if task or author.endswith("[bot]") or re.match(r"Revert |Tick |(?i:initial commit)", subject):
            continue
        header = HEADER.fullmatch(subject)
        verdicts.append(bool(header and header["type"] in TYPES))
    sample = verdicts[:SAMPLED_COMMITS]
    return sum(sample) * 2 > len(sample)


def _texts(folders: list[Path], pattern: str) -> list[str]:
    texts = []
    for folder in folders:
        for path in sorted(folder.glob(pattern)):
            with suppress(SetupError):  # not a text file, so not a config
                texts.append(read_text(path))
    return texts
