"""A change as the screen reads it: each file's text before and after."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename

from codex_worker.repo.repository import LINK, SUBMODULE, Blob, FileChange, Repository
from codex_worker.screen.layout import Kind, Layout, language_of

_MEDIA = r"(?i)\.(png|jpe?g|gif|webp|ico|pdf|zip|gz|xz|zst|jar|whl|woff2?|ttf|mp[34]|mov|wasm|onnx|parquet)$"
_CONFLICT_MARKER = r"(<{7}|>{7})( .*)?\r?"


@dataclass(frozen=True)
class Edit:
    """One changed file. The text of a side is empty where the file is absent or a known kind of media."""

    path: str
    kind: Kind
    old: Blob | None
    new: Blob | None
    before: str
    after: str

    @property
    def name(self) -> str:
        return basename(self.path)

    @property
    def language(self) -> str | None:
        return language_of(self.path)

    @property
    def is_link(self) -> bool:
        return self.new is not None and self.new.mode == LINK

    @cached_property
    def added(self) -> dict[int, str]:
        """The lines, by number, of which the file has more than it had."""
        had = Counter(self.before.replace("\r\n", "\n").split("\n"))
        added = {}
        for number, line in enumerate(self.after.replace("\r\n", "\n").split("\n"), 1):
            had[line] -= 1
            if had[line] < 0:
                added[number] = line
        return added

    @property
    def adds_conflict_markers(self) -> bool:
        """A lone `=======` is an underline, so only the outer markers count."""
        suspect = "<<<<<<<" in self.after or ">>>>>>>" in self.after
        return suspect and any(re.fullmatch(_CONFLICT_MARKER, line) for line in self.added.values())


async def read_edits(repo: Repository, layout: Layout, changes: Iterable[FileChange]) -> list[Edit]:
    changes = list(changes)
    contents = await repo.read(
        blob.id
        for change in changes
        for blob in (change.old, change.new)
        if blob and blob.mode != SUBMODULE and (blob.mode == LINK or not re.search(_MEDIA, change.path))
    )

    def text(blob: Blob | None) -> str:
        return decode(contents.get(blob.id, b"")) if blob else ""

    return [Edit(c.path, layout.kind(c.path), c.old, c.new, text(c.old), text(c.new)) for c in changes]


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")
