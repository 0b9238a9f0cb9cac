"""Paths that a worker has no business changing. The table is Python, not YAML, as every change passes it."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from codex_worker.config import FILE_NAME, Config
from codex_worker.repo.repository import SUBMODULE, Repository
from codex_worker.screen.edits import Edit
from codex_worker.screen.globs import in_project, project_matcher, tag_matcher
from codex_worker.values import Finding

# Rule, pattern and reason. Names at the root ignore case, as the file systems of macOS and Windows do.
_RULES = (
    (
        "instructions",
        r"(^|/)(AGENTS|CLAUDE)(\.override|\.local)?\.md$|^(?i:(agents|claude)(\.override|\.local)?\.md)$",
        "Agents take their instructions from this file.",
    ),
    (
        "agent-settings",
        r"(?i)(^|/)(\.claude|\.claude-plugin|\.codex|\.agents|\.mcp\.json)(/|$)",
        "This sets what agents are told and what they may run.",
    ),
    (
        "own-settings",
        rf"(?i)^({re.escape(FILE_NAME)}|\.codex-worker|\.worktreeinclude)(/|$)",
        "This sets how codex-worker briefs workers and judges their changes.",
    ),
    (
        "ci",
        r"(?i)^(\.github/(workflows|actions)|\.(gitea|forgejo)/workflows|\.gitlab/ci|\.circleci|\.buildkite|\.ci"
        r"|\.woodpecker|Jenkinsfile|\.github$|\.?(gitlab-ci|travis|drone|cirrus|woodpecker|appveyor|cloudbuild"
        r"|azure-pipelines|bitbucket-pipelines)\.ya?ml)(/|$)",
        "CI runs this outside the sandbox, and no gate tests it.",
    ),
    (
        "hooks",
        r"(?i)^(\.husky|\.githooks|\.git-hooks|\.pre-commit-config\.ya?ml|\.?lefthook(-local)?\.\w+|\.envrc"
        r"|\.?lint-?staged(rc|\.config)(\.\w+)?|\.gitmodules)(/|$)",
        "git or the shell acts on this on your machine, outside the sandbox.",
    ),
)
_PATH_IN_TEXT = r"(?a)[\w.@/-]+"


class Protection:
    def __init__(self, repo: Repository, config: Config) -> None:
        self._subfolder = repo.subfolder
        self._is_listed = project_matcher(config.screen.protected, repo.subfolder)
        self._plan = posixpath.relpath(repo.project / config.plan, repo.root).casefold()
        # Editing the target of a link edits the file that it stands for.
        names = (config.plan, "AGENTS.md", "CLAUDE.md", FILE_NAME)
        self._targets = {
            posixpath.relpath((folder / name).resolve(), repo.root): name
            for folder in (repo.root, repo.project)
            for name in names
            if (folder / name).resolve() != folder / name
        }

    def findings(self, edits: Sequence[Edit], owns: Sequence[str], nested: Sequence[str]) -> Iterator[Finding]:
        is_owned = tag_matcher(owns, self._subfolder)
        for edit in edits:
            objection = self._objection_to_path(edit.path) or _objection_to_type(edit)
            if not objection and owns and not is_owned(edit.path):
                objection = "owns", f"This is outside the task's owns:{','.join(owns)}."
            if objection:
                rule, message = objection
                line = edit.first_line if edit.new else None
                yield Finding(layer="protected", rule=rule, message=message, path=edit.path, line=line)
        for folder in nested:
            message = "The worker made a git repository here. Its files were kept, and its history was not."
            yield Finding(layer="protected", rule="nested-repository", message=message, path=folder.rstrip("/"))

    def named_in(self, text: str) -> list[str]:
        """The protected paths in a text, as it spells them."""
        words = (word.removeprefix("./").rstrip(".") for word in re.findall(_PATH_IN_TEXT, text))
        paths = dict.fromkeys(word for word in words if word and not word.startswith("/"))
        return [path for path in paths if self._objection_to_path(posixpath.join(*self._subfolder.parts, path))]

    def _objection_to_path(self, path: str) -> tuple[str, str] | None:
        for rule, pattern, reason in _RULES:
            if re.search(pattern, path) or re.search(pattern, in_project(path, self._subfolder)):
                return rule, reason
        if path.casefold() == self._plan:
            return "plan", "Only the PM and codex-worker edit the plan."
        if path in self._targets:
            return "link-target", f"{self._targets[path]} is a link to this file."
        if self._is_listed(path):
            return "listed", f"{FILE_NAME} lists this under screen.protected."
        return None


def _objection_to_type(edit: Edit) -> tuple[str, str] | None:
    if edit.new and edit.new.mode == SUBMODULE and not (edit.old and edit.old.mode == SUBMODULE):
        return "nested-repository", "This is a new submodule, whose files no diff shows."
    if edit.is_link and _leaves_tree(edit.path, edit.after):
        return "link", "This link leads out of the tree, to something that no gate or diff covers."
    return None


def _leaves_tree(path: str, target: str) -> bool:
    parts = posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).casefold().split("/")
    # Where `name/..` leads depends on whether `name` is itself a link.
    climbs_back = ".." in re.sub(r"^(\.\.?(/+|$))*", "", target).split("/")
    return parts[0] in ("", "..") or ".git" in parts or climbs_back
