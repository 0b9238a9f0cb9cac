"""The messages of the commits that we put on the user's branch, in the project's own style."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from codex_worker.briefing.conventions import HEADER, TYPES, Conventions
from codex_worker.plan import Task
from codex_worker.repo.history import TASK_TRAILER
from codex_worker.repo.repository import Repository
from codex_worker.templating import render
from codex_worker.text import one_line, printable

__all__ = ["TASK_TRAILER", "CommitStyle", "inert"]

BODY_WIDTH = 72
MAX_QUOTED_CHARACTERS = 2_000
MAX_TITLE_CHARACTERS = 1_000

# The first that matches a title gives its type. Any other title is a feature.
_TYPE_WORDS = {
    "fix": r"^(fix|repair|correct|resolve|prevent|stop)\b|\b(bug|crash|regression)\b|修正",
    "test": r"^(test|cover)\b|^(add|write) (\w+ ){0,2}tests?\b|テスト",
    "docs": r"^document\b|^(add|write|update) (\w+ ){0,2}(docs|documentation|readme|changelog)\b|ドキュメント",
    "refactor": r"^(refactor|rename|extract|simplify|split|move|clean ?up|tidy)\b|リファクタ",
    "perf": r"^(speed up|optimi[sz]e)\b",
    "chore": r"^(bump|upgrade)\b",
}
_CONTROL_LINE = re.compile(r"[-+>#*_`~ \t]*(STATUS|GAVE\\?_UP)[*_`~ \t]*[:：]|.*AGENTS\\?_SUMMARY")
# True when the worker wrote it, and false or pointless by the time that anyone reads the commit.
_STALE_REMARK = re.compile(
    r"\buncommitted\b|\bunstaged\b|(\bnot|n['’]t|\bunable to) (\w+ )?(commit|committed|stage|staged)\b"
    r"|\bsandbox\b.*\b(block|prevent|den[iy])|\b(in|by) (the|this) sandbox\b|\bgit\b.*\bread-only\b"
    r"|\blet me know\b|\b(if you|would you|do you) (want|like)\b|\bif you['’]d like\b",
    re.IGNORECASE,
)
# Git hosts act on these, even in a quotation.
_ISSUE_NUMBER = re.compile(r"(?<!&)#(\d+)")
_CLOSING_WORD = re.compile(r"\b((?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?)\s+(?=https?://|GH-\d)", re.IGNORECASE)
_SKIP_CI = re.compile(r"\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]", re.IGNORECASE)
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)")


@dataclass(frozen=True)
class CommitStyle:
    conventions: Conventions
    project: Path | None = None
    """Where to look for the user's own template."""
    cache_dir: Path | None = None
    signed_off_by: str | None = None

    @classmethod
    async def detect(cls, repo: Repository) -> Self:
        conventions = await Conventions.detect(repo)
        signed_off_by = None
        if conventions.sign_off and (identity := await repo.git.maybe("var", "GIT_COMMITTER_IDENT")):
            signed_off_by = identity.rpartition(">")[0] + ">"
        return cls(conventions, repo.project, repo.cache_dir, signed_off_by)

    def message(self, task: Task, *, key: str, answer: str, proof: str, notes: Sequence[str] = ()) -> str:
        """The message for a task's work. `answer` is the worker's account of it, and `notes` are ours."""
        title = one_line(task.title, MAX_TITLE_CHARACTERS)
        subject = self.header(title, hints=(*task.owns, task.id))
        said = self._quoted(answer)
        lead = f"Task {task.id}: {title.rstrip('.')}" if subject.endswith("…") else f"Task {task.id}"
        lead += ", as its Codex worker reports it:" if said else ", done by a Codex worker."
        text = render(
            "commit.txt.j2",
            self.project,
            task=task,
            title=title,
            subject=subject,
            lead=self._wrapped(lead),
            said=said,
            notes=[line for note in notes for line in self._wrapped(one_line(note, MAX_TITLE_CHARACTERS))],
        )
        return self._with_trailers(text, f"{TASK_TRAILER}: {key}", self._proof_trailer(proof))

    def revert_message(self, title: str, commit: str) -> str:
        title = one_line(title, MAX_TITLE_CHARACTERS)
        if self.conventions.conventional:
            typed = HEADER.fullmatch(title)
            header = self.header(typed["subject"] if typed else title, kind="revert")
        else:
            header = 'Revert "' + _shortened(title, self.conventions.max_header - len('Revert ""')) + '"'
        return self._with_trailers(f"{header}\n\nThis reverts commit {commit}.")

    def tick_message(self, ids: Sequence[str]) -> str:
        """The message for a commit that changes nothing but the plan's ticks."""
        names = one_line(", ".join(ids), MAX_TITLE_CHARACTERS)
        header = self.header(f"Tick {names}" if len(ids) <= 3 else f"Tick {len(ids)} tasks", kind="chore")
        body = "\n".join(self._wrapped(f"Brings the plan up to date for {names}."))
        return self._with_trailers(f"{header}\n\n{body}")

    def header(self, title: str, *, kind: str | None = None, hints: Sequence[str] = ()) -> str:
        """A first line for `title`. Unless given, its type is guessed from the title, and its scope from `hints`."""
        rules = self.conventions
        subject = title.rstrip(".。:!?,; ") or title
        if not rules.conventional:
            return _shortened(subject, rules.max_header)
        scope, breaking = None, ""
        typed = HEADER.fullmatch(subject)
        if typed and typed["type"].lower() in map(str.lower, rules.types + TYPES):
            kind, scope, breaking, subject = typed.group("type", "scope", "breaking", "subject")
        scope = self._scope(scope, [subject, *hints])
        prefix = self._type(kind or _guess_type(subject))
        if scope:
            prefix += f"({scope})"
        prefix += f"{breaking}: "
        room = min(rules.max_subject, rules.max_header - len(prefix))
        return prefix + _shortened(self._cased(subject), room)

    def _type(self, wanted: str) -> str:
        allowed = {name.lower(): name for name in self.conventions.types}
        for name in (wanted.lower(), {"feat": "feature", "fix": "bugfix"}.get(wanted), "chore"):
            if name in allowed:
                return allowed[name]
        return self.conventions.types[0]

    def _scope(self, given: str | None, hints: Sequence[str]) -> str | None:
        rules = self.conventions
        if rules.scope == "forbidden":
            return None
        if given and (given in rules.scopes or not rules.scopes):
            return given
        if rules.scope == "optional":
            return None
        words = re.findall(r"[a-z0-9-]+", " ".join(hints).lower())
        if not rules.scopes:
            return "plan"
        return next((word for word in words if word in rules.scopes), rules.scopes[0])

    def _cased(self, subject: str) -> str:
        if self.conventions.case == "lower":
            return subject.lower()
        if self.conventions.case == "upper-first":
            return subject[:1].upper() + subject[1:]
        first, space, rest = subject.partition(" ")
        if first[:1].isupper() and first[1:] != first[1:].lower():  # a name such as API keeps its capitals
            return f"`{first}`{space}{rest}"
        return subject[:1].lower() + subject[1:]

    def _quoted(self, answer: str) -> list[str]:
        """The worker's words, quoted so that none of its lines can pass for a trailer."""
        text = printable(self._without_cache_paths(answer[: MAX_QUOTED_CHARACTERS * 4]))
        lines = []
        for line in text.split("\n"):
            kept = _lasting_part(line)
            if kept or not line.strip():
                lines.append(inert(kept))
        text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
        quoted = []
        for line in _shortened(text, MAX_QUOTED_CHARACTERS).splitlines():
            quoted += self._wrapped(line, prefix="> ") or [">"]
        return quoted

    def _without_cache_paths(self, text: str) -> str:
        """Make the paths into a worktree relative, and replace a link to a file with its label."""
        text = re.sub(r"\[([^\[\]\n]+)\]\(<?(file://)?/[^()\n]*\)", r"\1", text)
        if not self.cache_dir:
            return text
        cache = re.escape(str(self.cache_dir))
        text = re.sub(rf"{cache}/([\w-]+)/\1\b(/?)", lambda found: "" if found[2] else ".", text)
        return re.sub(rf"{cache}(/[\w-]+/private)?", "…", text)

    def _wrapped(self, text: str, prefix: str = "") -> list[str]:
        marker = re.match(r" *([-*+]|\d+\.) ", text)
        hanging = " " * min(marker.end(), 12) if marker else ""
        width = min(BODY_WIDTH, self.conventions.max_line)
        return textwrap.wrap(
            text, width, initial_indent=prefix, subsequent_indent=prefix + hanging, break_on_hyphens=False
        )

    def _proof_trailer(self, proof: str) -> str:
        """The summary is shortened to fit one line, and the hash stays."""
        label = "Agents-Summary: "
        summary, bar, digest = one_line(proof, MAX_TITLE_CHARACTERS * 10).rpartition(" | HASH:")
        if not bar:
            summary, digest = digest, ""
        room = self.conventions.max_line - len(label + bar + digest)
        return (label + _shortened(inert(self._without_cache_paths(summary)), room) + bar + digest).rstrip()

    def _with_trailers(self, text: str, *trailers: str) -> str:
        if self.signed_off_by:
            trailers = (*trailers, f"Signed-off-by: {self.signed_off_by}")
        return "\n\n".join([text.strip(), "\n".join(trailers)]).strip() + "\n"


def _guess_type(title: str) -> str:
    for kind, words in _TYPE_WORDS.items():
        if re.search(words, title, re.IGNORECASE):
            return kind
    return "feat"


def _lasting_part(line: str) -> str:
    """A line of the worker's, less what was meant for the run and not for the project's history."""
    if _CONTROL_LINE.match(line):
        return ""
    sentences = re.split(r"(?<=[.!?]) +(?=[A-Z])", line.rstrip())
    return " ".join(sentence for sentence in sentences if not _STALE_REMARK.search(sentence))


def inert(text: str) -> str:
    """`text` with nothing that closes an issue, skips CI or notifies a person."""
    text = _ISSUE_NUMBER.sub(r"# \1", text)
    text = _CLOSING_WORD.sub(r"\1 the issue ", text)
    text = _SKIP_CI.sub(r"(\1)", text)
    return _MENTION.sub("@\u200b", text)


def _shortened(text: str, limit: int) -> str:
    """`text` within `limit` characters, cut between words where it has any."""
    if len(text) <= limit:
        return text
    start = text[: max(limit - 1, 1)]
    whole_words = start.rpartition(" ")[0]
    return (whole_words if len(whole_words) > limit // 2 else start).rstrip(".,;: ") + "…"
