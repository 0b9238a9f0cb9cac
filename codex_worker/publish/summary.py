"""What a pull request says about a run."""

import re
from dataclasses import dataclass
from pathlib import Path

from codex_worker.briefing.commits import inert
from codex_worker.templating import render
from codex_worker.text import one_line
from codex_worker.values import State

MAX_SECTION_CHARACTERS = 50_000  # GitHub takes 65,536, and people add text of their own
MAX_LINE_CHARACTERS = 300
START, END = "<!-- codex-worker: start -->", "<!-- codex-worker: end -->"

_SECTION = re.compile(rf"^{START}\r?$.*?^{END}(?=\r?$)", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class TaskSummary:
    id: str
    title: str
    state: State
    commit: str | None = None
    detail: str = ""
    """Why it is held, blocked or failed. It may quote a worker."""
    checks: tuple[str, ...] = ()
    """The gates, `Verify:` commands and review that it passed."""
    cleared: tuple[str, ...] = ()
    """Findings that a reviewer or a person accepted."""


@dataclass(frozen=True)
class Summary:
    tasks: tuple[TaskSummary, ...]
    """Every task of the branch, those of earlier runs too: each summary replaces the last."""
    known_failures: tuple[str, ...] = ()
    title: str = ""
    """For a new pull request. Without it, the title is made from the tasks."""

    @property
    def landed(self) -> list[TaskSummary]:
        return [task for task in self.tasks if task.state == "done"]

    def headline(self) -> str:
        if self.title or not self.landed:
            return inert(one_line(self.title or "Work on the plan"))
        first, *others = self.landed
        if not others:
            return inert(one_line(first.title))
        tasks = "task" if len(others) == 1 else "tasks"
        return f"{inert(one_line(first.title, 40).rstrip('.'))}, and {len(others)} more {tasks}"


def describe(summary: Summary, commit: str, project: Path, existing: str = "") -> str:
    """The body of the pull request: `existing`, with our section of it added or replaced."""
    text = render(
        "publish/pull-request.md.j2",
        project,
        commit=commit,
        landed=summary.landed,
        left=[task for task in summary.tasks if task.state != "done"],
        known_failures=summary.known_failures,
        text=_as_text,
        code=_as_code,
    ).strip()
    if len(text) > MAX_SECTION_CHARACTERS:
        whole_lines = text[:MAX_SECTION_CHARACTERS].rpartition("\n")[0]
        text = f"{whole_lines}\n\nThe rest does not fit here. `codex-worker status` lists every task."
    section = f"{START}\n{text}\n{END}"
    if _SECTION.search(existing):
        return _SECTION.sub(lambda _: section, existing, count=1)
    return f"{existing}\n\n{section}".strip()


def _as_text(text: str) -> str:
    """Markdown that shows `text` as it is."""
    return re.sub(r"[\\`*_\[\]<>&~|$!]", r"\\\g<0>", inert(one_line(text, MAX_LINE_CHARACTERS)))


def _as_code(text: str) -> str:
    """A code span, in which GitHub links nothing. It is made inert too, as a squash may reuse it as a message."""
    text = inert(one_line(text, MAX_LINE_CHARACTERS))
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest + 1)
    return f"{fence} {text} {fence}" if longest else f"{fence}{text}{fence}"
