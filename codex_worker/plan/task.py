"""A task, and the names that it goes by."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from typing import Literal, Self

from codex_worker.errors import SetupError
from codex_worker.plan.verify import verify_commands

TaskState = Literal["todo", "wip", "done", "blocked", "withdrawn", "unknown"]
Progress = Literal["todo", "wip", "done"]
OPEN = ("todo", "wip")

_FILLERS = {"a", "an", "the", "to", "of", "for", "that", "and", "in", "with"}


@dataclass(frozen=True, slots=True)
class Task:
    id: str
    """Unique in the plan, and safe to type in a shell."""
    key: str
    """Its identity, from the id and title as written. It outlives moves, ticks and edits of the body."""
    title: str
    body: str = ""
    headings: tuple[str, ...] = ()
    line: int = 0
    """Counted from 1; 0 outside a plan."""
    state: TaskState = "todo"
    depends: tuple[str, ...] = ()
    inferred: str | None = None
    """Why it waits, where the plan does not declare that."""
    unresolved: tuple[str, ...] = ()
    """Declared dependencies that name nothing."""
    role: str | None = None
    model: str | None = None
    effort: str | None = None
    owns: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    verify: tuple[str, ...] = ()
    """The commands of its `Verify:` lines."""
    section: str = ""
    """The text of its sections that belongs to no task, such as a goal or notes."""
    details: str = ""
    """What stands elsewhere in the plan under its id."""
    specs: tuple[str, ...] = ()
    """The names of the spec files beside the plan."""
    manual: bool = False
    """It is work for a person."""
    optional: bool = False
    """The plan calls it optional, postponed or future work."""

    @property
    def open(self) -> bool:
        return self.state in OPEN

    @property
    def runs_unasked(self) -> bool:
        return self.open and not self.manual and not self.optional

    @classmethod
    def from_text(cls, text: str) -> Self:
        """A task outside any plan. The first line is its title and the rest its body."""
        if not text.strip():
            raise SetupError("The task is empty. Say what the worker should do.")
        title, *rest = text.strip().splitlines()
        # The body counts here: nobody can edit it later, so another body is another request.
        key = key_of(text)
        name = f"{slug(title) or 'task'}-{key[:4]}"
        body = "\n".join(rest).strip("\n")
        return cls(name, key, title.strip(), body, verify=verify_commands(title, body))


def fold(text: str) -> str:
    """`text` without the differences of case, width, emphasis and spacing that people do not mean."""
    return " ".join(re.sub(r"[*`\u200b\ufeff]", "", unicodedata.normalize("NFKC", text)).casefold().split())


def key_of(*parts: str) -> str:
    text = "\0".join(" ".join(unicodedata.normalize("NFC", part).split()) for part in parts if part)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def slug(title: str) -> str:
    """The first few words of `title`, where it starts with words that any keyboard can type."""
    plain = re.sub(
        r"[\u0300-\u036f']|(?<=\])\([^()]*\)|\[[^\[\]]*\](?!\()", "", unicodedata.normalize("NFKD", fold(title[:200]))
    )
    words = [word for word in re.findall(r"[^\W_]+", plain) if word not in _FILLERS][:3]
    while len("-".join(words)) > 24:
        words.pop()
    return "-".join(words) if all(word.isascii() for word in words) else ""
