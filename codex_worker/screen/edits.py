"""A change as the screen reads it: each file's text before and after."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from posixpath import basename

import anyio

from codex_worker.repo.repository import LINK, SUBMODULE, Blob, FileChange, Repository
from codex_worker.screen.blobs import read_texts
from codex_worker.screen.layout import Kind, Layout, language_of
from codex_worker.screen.lexical import surplus
from codex_worker.screen.syntax import Code
from codex_worker.values import Finding

_MEDIA = r"(?i)\.(png|jpe?g|gif|webp|ico|pdf|zip|gz|xz|zst|jar|whl|woff2?|ttf|mp[34]|mov|wasm|onnx|parquet)$"
_CONFLICT_MARKER = r"(<{7}|>{7})( .*)?"


@dataclass(frozen=True)
class Edit:
    """One changed file. The text of a side is empty where the file is absent, media or too large."""

    path: str
    kind: Kind
    old: Blob | None
    new: Blob | None
    before: str
    after: str
    too_large: bool = False
    """Whether a side is past the limits, and so was not read."""

    @property
    def name(self) -> str:
        return basename(self.path)

    @property
    def stem(self) -> str:
        return self.name.partition(".")[0]

    @property
    def language(self) -> str | None:
        return language_of(self.path)

    @property
    def is_new_test(self) -> bool:
        return self.kind is Kind.TEST and self.old is None

    @property
    def is_link(self) -> bool:
        return self.new is not None and self.new.mode == LINK

    @cached_property
    def added(self) -> dict[int, str]:
        """The lines, by number, of which the file has more than it had."""
        return _extra_lines(self.after, self.before)

    @cached_property
    def removed(self) -> dict[int, str]:
        return _extra_lines(self.before, self.after)

    @cached_property
    def old_code(self) -> Code:
        assert self.language
        return Code(self.before, self.language)

    @cached_property
    def new_code(self) -> Code:
        assert self.language
        return Code(self.after, self.language)

    @property
    def first_line(self) -> int:
        """The first line that differs."""
        return min([*self.added, *self.removed], default=1)

    def line(self, number: int) -> str:
        return self._lines[number - 1] if number <= len(self._lines) else ""

    def finding(self, rule: str, message: str, line: int) -> Finding:
        """A structural finding, with its line as the evidence."""
        evidence = self.line(line).strip()
        return Finding(layer="structural", rule=rule, message=message, path=self.path, line=line, evidence=evidence)

    @cached_property
    def _lines(self) -> list[str]:
        return self.after.split("\n")

    @property
    def adds_conflict_markers(self) -> bool:
        """A lone `=======` is an underline, so only the outer markers count."""
        suspect = "<<<<<<<" in self.after or ">>>>>>>" in self.after
        return suspect and any(re.fullmatch(_CONFLICT_MARKER, line) for line in self.added.values())


async def read_edits(repo: Repository, layout: Layout, changes: Iterable[FileChange]) -> list[Edit]:
    changes = list(changes)
    deletions_last = sorted(changes, key=lambda change: change.new is None)
    texts = await read_texts(repo, (blob.id for change in deletions_last for blob in _text_blobs(change)))

    def edit(change: FileChange) -> Edit:
        before, after = (texts.get(blob.id, "") if blob else "" for blob in (change.old, change.new))
        kind = layout.kind(change.path, before if change.old else after)
        too_large = any(blob.id not in texts for blob in _text_blobs(change))
        return Edit(change.path, kind, change.old, change.new, before, after, too_large)

    return await anyio.to_thread.run_sync(lambda: list(map(edit, changes)))


def _text_blobs(change: FileChange) -> list[Blob]:
    sides = [blob for blob in (change.old, change.new) if blob and blob.mode != SUBMODULE]
    return [blob for blob in sides if blob.mode == LINK or not is_media(change.path)]


def is_media(path: str) -> bool:
    return bool(re.search(_MEDIA, path))


def _extra_lines(text: str, other: str) -> dict[int, str]:
    return dict(surplus(enumerate(text.split("\n"), 1), enumerate(other.split("\n")), key=itemgetter(1)))
