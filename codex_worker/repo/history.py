"""Finding a task's work on a branch, after people have rebased, squashed, cherry-picked or reverted it.

Commits are compared by the lines that they add and remove in the task's files. A message can support that evidence,
but never replaces it.
"""

import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

from codex_worker.errors import GitError
from codex_worker.repo.git import literal_pathspecs
from codex_worker.repo.merging import merge
from codex_worker.repo.repository import Repository

TASK_TRAILER = "Codex-Task"
ATTEMPT_REFS = "refs/codex-worker"
MAX_COMPARED_FILES = 200
MAX_LATER_VERSIONS = 10
# How much of a task's edits a commit must make to hold it. Reviewers and later tasks edit a squashed change.
SHARE_WITH_TRAILER = 1 / 3
SHARE_WITHOUT_TRAILER = 3 / 4

_PATCH = (
    *("--patch", "--unified=0", "--full-index", "--no-renames", "--no-ext-diff", "--no-textconv"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--submodule=short", "--ignore-submodules=none"),
)
_TRAILER = re.compile(rf"^[ \t]*{TASK_TRAILER}: (\S+)", re.MULTILINE)
_REVERTS = re.compile(r"^This reverts commit ([0-9a-f]{7,})", re.MULTILINE)
_REVERT_SUBJECT = re.compile(r"revert\b", re.IGNORECASE)


async def find_landed(
    repo: Repository, branch: str, *, key: str, landed: str | None, base: str, commit: str
) -> str | None:
    """The commit on `branch` that holds the work `base..commit`, which once landed as `landed`.

    None if the work never got there, or was reverted, reset away or dropped. Later edits of it do not count as that.
    """
    tip = await repo.resolve(f"refs/heads/{branch}")
    if not tip or tip == landed:
        return tip
    work = await _Work.read(repo, key, base, commit)
    if not work and landed:  # `clean` and a garbage collection have removed the attempt
        work = await _Work.read(repo, key, f"{landed}^", landed)
    if not work:
        return None
    if landed and await work.is_untouched_since(landed, tip):
        return landed
    return await work.search(tip, landed)


@dataclass(frozen=True)
class Edits:
    """What a patch does to each file: how many more times each line occurs after it than before.

    Unlike hunks, these counts are the same wherever the lines stand, and whatever else is edited around them.
    """

    files: dict[bytes, Counter[bytes]]

    @classmethod
    def parse(cls, patch: bytes) -> Self:
        files: dict[bytes, Counter[bytes]] = {}
        for section in (b"\n" + patch).split(b"\ndiff --git ")[1:]:
            name, _, rest = section.partition(b"\n")
            files.setdefault(name, Counter()).update(_count_edits(rest))
        return cls(files)

    def reversed(self) -> Self:
        files = {}
        for name, counts in self.files.items():
            files[name] = Counter({line: -count for line, count in counts.items()})
        return type(self)(files)

    def share_in(self, other: Self) -> float:
        """The part of these edits that `other` makes too. It is 0 if `other` leaves one of the files alone."""
        if not self.files.keys() <= other.files.keys():
            return 0
        total = self.shared_with(self)
        return self.shared_with(other) / total if total else 0

    def shared_with(self, other: Self) -> int:
        """How many of these edits `other` makes too."""
        shared = 0
        for name in self.files.keys() & other.files.keys():
            for line, count in self.files[name].items():
                theirs = other.files[name][line]
                if count * theirs > 0:
                    shared += min(abs(count), abs(theirs))
        return shared


@dataclass(frozen=True)
class _Logged:
    """A commit, with its edits to the task's files. A merge is logged once for each parent."""

    id: str
    is_merge: bool
    message: str
    edits: Edits


@dataclass(frozen=True)
class _Work:
    repo: Repository
    key: str
    base: str
    commit: str
    paths: list[str]
    exact: bool = False
    """Only a commit that makes every one of its edits holds it."""

    @classmethod
    async def read(cls, repo: Repository, key: str, base: str, commit: str) -> Self | None:
        """None if the commits are gone, or if nothing differs between them."""
        try:
            changes = await repo.changes(base, commit)
        except GitError:
            return None
        return cls(repo, key, base, commit, [change.path for change in changes]) if changes else None

    async def is_untouched_since(self, landed: str, tip: str) -> bool:
        """Whether `tip` has `landed` in its history, and no later commit has touched the work's files."""
        return await self._touching("-1", "--full-history", f"{landed}...{tip}") == []

    async def search(self, tip: str, landed: str | None) -> str | None:
        if not await self._touching("-1", "--full-history", f"{self.base}..{tip}"):
            return None
        holder = await self._follow(tip, landed)
        return holder or await self._find_within_later_work(tip, landed) or await self._find_whole(tip)

    async def _follow(self, tip: str, landed: str | None) -> str | None:
        """Follow the work through the history of `tip`, oldest commit first."""
        edits = await self._edits()
        undoing = edits.reversed()
        holder = None
        if landed and await self._is_ancestor(landed, tip):
            holder = landed
        for logged in await self._log(holder or self.base, tip):
            if not holder:
                holder = logged.id if self._is_held_by(logged, edits) else None
            elif await self._is_revert(logged, holder, undoing):
                holder = None
            elif undoing.share_in(logged.edits) == 1:
                break  # a later change has replaced the work, and the task stays done
        return holder

    async def _find_within_later_work(self, tip: str, landed: str | None) -> str | None:
        """Find a squash in which a later task has rewritten most of the work. That task's commits show how."""
        for origin in filter(None, (landed, self.commit)):
            descendants = ("--ancestry-path", "--branches", f"--glob={ATTEMPT_REFS}", f"^{origin}")
            versions = await self._touching(f"--max-count={MAX_LATER_VERSIONS}", *descendants)
            for version in versions or []:
                # Most of this version may be the later task's, so a part of it would say nothing about ours.
                holder = await replace(self, commit=version, exact=True)._follow(tip, None)
                if holder and await self._follow(version, origin) and not await self._is_ancestor(origin, tip):
                    return holder
        return None

    async def _find_whole(self, tip: str) -> str | None:
        """Find work that came in pieces: `tip` has all of it, so that applying it again changes nothing."""
        merged = await merge(self.repo, self.base, self.commit, tip)
        if merged.conflicts or merged.tree != await self.repo.tree_of(tip):
            return None
        return await self.repo.git("rev-list", "-1", tip, "--", *self._pathspecs) or None

    def _is_held_by(self, logged: _Logged, edits: Edits) -> bool:
        share = edits.share_in(logged.edits)
        if self.exact:
            return share == 1
        if self.key in _TRAILER.findall(logged.message):
            return share >= SHARE_WITH_TRAILER
        return share >= SHARE_WITHOUT_TRAILER

    async def _is_revert(self, logged: _Logged, holder: str, undoing: Edits) -> bool:
        if any(holder.startswith(named) for named in _REVERTS.findall(logged.message)):
            return undoing.shared_with(logged.edits) > 0  # `undo` takes one task out of a squash of several
        undone = undoing.share_in(logged.edits)
        if _REVERT_SUBJECT.match(logged.message):
            return undone >= SHARE_WITHOUT_TRAILER
        if undone < 1 or _TRAILER.search(logged.message):
            return False
        if logged.is_merge:
            return True
        # Moving the code to another file also removes it from these. A plain removal adds nothing.
        changes = await self.repo.changes(f"{logged.id}^", logged.id)
        return all(change.path in self.paths or not change.new for change in changes)

    async def _is_ancestor(self, commit: str, tip: str) -> bool:
        return await self.repo.git.maybe("merge-base", "--is-ancestor", commit, tip) is not None

    async def _touching(self, *commits: str) -> list[str] | None:
        """Those of `commits` that change the work's files, or None if one that is named no longer exists."""
        listed = await self.repo.git.maybe("rev-list", *commits, "--", *self._pathspecs)
        return None if listed is None else listed.split()

    async def _edits(self) -> Edits:
        return Edits.parse(await self.repo.git.raw("diff", *_PATCH, self.base, self.commit, "--", *self._pathspecs))

    async def _log(self, since: str, tip: str) -> list[_Logged]:
        order = ("--reverse", "--topo-order", "--full-history", "--no-follow", "--root", "--diff-merges=separate")
        layout = "--format=%x00%H %P%x00%B%x00"
        output = await self.repo.git.raw("log", *order, layout, *_PATCH, f"{since}..{tip}", "--", *self._pathspecs)
        logged = []
        fields = re.split(rb"^\0([0-9a-f ]+)\0([^\0]*)\0", output, flags=re.MULTILINE)
        for ids, message, patch in zip(fields[1::3], fields[2::3], fields[3::3], strict=True):
            commit, *parents = ids.decode().split()
            logged.append(_Logged(commit, len(parents) > 1, os.fsdecode(message), Edits.parse(patch)))
        return logged

    @property
    def _pathspecs(self) -> list[str]:
        return literal_pathspecs(self.paths[:MAX_COMPARED_FILES])


def _count_edits(section: bytes) -> Counter[bytes]:
    """Count the lines in one file's part of a patch. Making the file counts as a line too."""
    header, _, hunks = section.partition(b"\n@@")
    counts: Counter[bytes] = Counter()
    for line in hunks.split(b"\n"):
        sign, text = line[:1], line[1:].strip()
        if sign in (b"+", b"-") and text.strip(b"{}[](),; "):  # blank lines and lone brackets are in every change
            counts[text] += 1 if sign == b"+" else -1
    if not any(counts.values()):  # a binary file, a new mode, or lines that only moved
        for old, new in re.findall(rb"^index (\w+)\.\.(\w+)", header, re.MULTILINE):
            counts[old] -= 1
            counts[new] += 1
        counts[b"\0mode"] += (b"new mode 100755" in header) - (b"old mode 100755" in header)
    counts[b"\0file"] += header.startswith(b"new file") - header.startswith(b"deleted file")
    return counts
