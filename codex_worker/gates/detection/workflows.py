"""The commands that a project's GitHub workflows run on each change."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from codex_worker.toolchains.reading import table, tables, text_of
from codex_worker.toolchains.tree import Tree

MAX_WORKFLOW_CHARACTERS = 256 * 1024

_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
_SHIPS = re.compile(r"(?i)deploy|publish|(?<!-)release|pages|\bcd\b")
_RUNS_ELSEWHERE = re.compile(r"(?i)e2e|end.to.end|playwright|cypress|nightly|benchmark|codeql|copilot|claude")
_CONDITIONAL = re.compile(r"(?m)^[ \t]*(?:if|for|while|case|function)\b|<<")
_NOT_PLAIN = re.compile(r"[|<>&`$;()]")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# Conditions that some ordinary change fails to meet. Others pick a runner, or skip what has not changed.
_RARE_CONDITION = re.compile(r"(?i)^\W*false\W*$|failure\(\)|refs/tags|== *'(?:windows|macos|schedule|workflow_d)")
_OURS_TO_SET = re.compile(r"PATH|HOME|TMPDIR|CI|PYTHONPATH|(?:UV|PIP|POETRY|CARGO_TARGET|GITHUB|BUNDLE)_.*")


@dataclass(frozen=True)
class Command:
    folder: Path
    words: list[str]
    env: dict[str, str]
    is_plain: bool
    """Whether it can be run as it stands. If not, it only shows what CI does."""
    ships: bool = False
    """Whether its job also deploys or publishes, so that only what is plainly a check may be taken from it."""


def ci_commands(tree: Tree) -> Iterator[Command]:
    """In the order of their files, jobs and steps. Whatever is unclear is left out."""
    for path in filter(_WORKFLOW.fullmatch, tree.paths):
        workflow = _load(tree.root / path)
        if not _runs_on_changes(workflow.get("on")) or _RUNS_ELSEWHERE.search(Path(path).stem):
            continue
        for name, job in table(workflow, "jobs").items():
            if _is_required(table(job)) and not _RUNS_ELSEWHERE.search(name) and _is_on_linux(table(job)):
                yield from _job_commands(workflow, table(job), f"{Path(path).stem} {name}")


def _load(path: Path) -> dict[str, Any]:
    """Every scalar stays text, as YAML would otherwise read the key `on` as true."""
    text = text_of(path)
    try:
        return table(yaml.load(text, yaml.BaseLoader)) if len(text) <= MAX_WORKFLOW_CHARACTERS else {}
    except (yaml.YAMLError, RecursionError):
        return {}


def _runs_on_changes(triggers: object) -> bool:
    events = [triggers] if isinstance(triggers, str) else triggers if isinstance(triggers, list | dict) else []
    push = table(triggers, "push")
    only_tags = "tags" in push and not any(key.startswith("branches") for key in push)
    if any(event in events for event in ("pull_request", "merge_group", "workflow_call")):
        return True
    return "push" in events and not only_tags


def _is_required(job_or_step: dict[str, Any]) -> bool:
    return job_or_step.get("continue-on-error") != "true" and not _RARE_CONDITION.search(_text(job_or_step, "if"))


def _is_on_linux(job: dict[str, Any]) -> bool:
    return not _text(job, "runs-on").startswith(("windows", "macos"))


def _job_commands(workflow: dict[str, Any], job: dict[str, Any], title: str) -> Iterator[Command]:
    steps = tables(job.get("steps"))
    said = " ".join([title, *(_text(step, key) for step in steps for key in ("uses", "run"))])
    ships = "environment" in job or bool(_SHIPS.search(said.replace("cd ", "")))
    defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
    for step in filter(_is_required, steps):
        settings = defaults | step
        script, folder = _text(step, "run"), _text(settings, "working-directory")
        if "$" in folder:
            continue
        is_plain = not _CONDITIONAL.search(script) and _text(settings, "shell")[:4] in ("", "bash", "sh")
        env = table(workflow, "env") | table(job, "env") | table(step, "env")
        for command in _split(script, Path(os.path.normpath(folder))):
            yield replace(command, env=_literal(env | command.env), is_plain=is_plain and command.is_plain, ships=ships)


def _split(script: str, folder: Path) -> Iterator[Command]:
    """Each simple command of a script, for as long as it is clear where it runs."""
    exported: dict[str, str] = {}
    script = "\n".join(map(_without_comment, script.split("\n"))).replace("\\\n", " ")
    for part in re.split(r"\n|&&", script):
        try:
            env, words = _take_variables(shlex.split(part, comments=True))
        except ValueError:
            return
        is_plain = not (_NOT_PLAIN.search(part) or _has_glob(words, part))
        match words:
            case ["cd", place] if is_plain:
                folder = Path(os.path.normpath(folder / place))
            case [first, *_] if first in ("cd", "pushd") or first.startswith(("(", "{")):
                return
            case ["export", *assignments]:
                exported |= _take_variables(assignments)[0]
            case [_, *_]:
                yield Command(folder, words, exported | env, is_plain)


def _without_comment(line: str) -> str:
    """After a quote, a `#` may be text."""
    code, _, _ = f" {line}".partition(" #")
    return line if {"'", '"'}.intersection(code) else code[1:]


def _take_variables(words: list[str]) -> tuple[dict[str, str], list[str]]:
    assignments = list(takewhile(_ASSIGNMENT.match, words))
    return dict(word.split("=", 1) for word in assignments), words[len(assignments) :]


def _has_glob(words: list[str], written: str) -> bool:
    """Whether the shell would expand a word. Quoted again, it would not."""
    return any("*" in word and word in written.split() for word in words)


def _literal(env: dict[str, Any]) -> dict[str, str]:
    """The variables whose values are written out, so no secrets."""
    plain = {name: value for name, value in env.items() if isinstance(value, str) and "$" not in value}
    return {name: value for name, value in plain.items() if name.isidentifier() and not _OURS_TO_SET.fullmatch(name)}


def _text(settings: dict[str, Any], key: str) -> str:
    value = settings.get(key)
    return value if isinstance(value, str) else ""
