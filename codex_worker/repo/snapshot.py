"""Saving the files of a worktree as a tree, and naming the work that cannot be part of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.concurrency import both
from codex_worker.repo import limits
from codex_worker.repo.files import is_file, is_real_folder, remove, size_of
from codex_worker.repo.filters import filters_of
from codex_worker.repo.git import MAX_FILE_BYTES, Git, failure, literal_pattern, nul_terminated
from codex_worker.repo.ignored import Written, written_by_hand
from codex_worker.repo.manifest import Manifest
from codex_worker.repo.repository import FileChange, Repository
from codex_worker.repo.submodules import SubmoduleFiles
from codex_worker.text import valid_unicode
from codex_worker.values import Finding


@dataclass(frozen=True)
class Snapshot:
    tree: str
    nested: tuple[str, ...]
    """Folders that held a repository of their own. Their files are in the tree like any others."""
    hidden: tuple[str, ...] = ()
    """Work that no commit can hold: new source files that an ignore rule hides, and edits inside a submodule."""
    hidden_tree: str | None = None
    """The files that were left out of `tree`, be they hidden or refused. `Worktree.restore_hidden` puts them back."""
    findings: tuple[Finding, ...] = ()
    refusal: str | None = None
    """Why the change cannot land whole, even if a person approves it."""

    @property
    def oversized(self) -> bool:
        """Whether the change is too large to be read by the screen or a reviewer."""
        return any(finding.rule in limits.SIZE_RULES for finding in self.findings)


@dataclass(frozen=True)
class WorkingFiles:
    """The files of one worktree, as `git` sees them."""

    repo: Repository
    git: Git
    manifest: Manifest
    submodules: SubmoduleFiles
    borrowed: bool = False
    """They belong to another copy of the repository, so nothing among them may be changed."""

    @property
    def _root(self) -> Path:
        return self.git.folder

    async def snapshot(self, base: str) -> Snapshot:
        """Store the files, less what is ignored, kept, supplied or a tool's leftover. Findings are for `base`..tree."""
        new, nested = await self._new_files()
        edits = await self.edits()
        deleted = [path for path, status in edits.items() if status == "D"]
        present = new + [path for path, status in edits.items() if status != "D"]

        filters = await filters_of(self.git, present)
        await self._require_storable(present, filters)
        refused = await self.repo.filters.bypassed(self.git, present, filters)
        await _update_index(self.git, "--force-remove", deleted)
        await _update_index(self.git, "--add", [path for path in present if path not in refused])
        tree = await self.git("write-tree")

        hidden, findings = await both(self._hidden, lambda: self._findings(base, tree))
        return Snapshot(
            tree=tree,
            nested=tuple(map(valid_unicode, nested)),
            hidden=tuple(sorted(map(valid_unicode, hidden.sources))),
            hidden_tree=await self._tree_of([*hidden.sources, *hidden.others, *refused]),
            findings=(*findings, *_filter_findings(refused)),
            refusal=_refusal(refused),
        )

    async def edits(self) -> dict[str, str]:
        """git's status letter for each tracked file that differs from the index."""
        fields = await self.git.fields("diff", "-z", "--name-status", "--no-renames", "--ignore-submodules=all")
        edits = zip(fields[1::2], fields[::2], strict=True)
        return {path: status for path, status in edits if not self._is_as_supplied(path)}

    async def _new_files(self) -> tuple[list[str], list[str]]:
        """The untracked files to store, and the folders that were repositories."""
        nested: list[str] = []
        while True:
            found = await self._untracked()
            # git would record a nested repository as a bare commit id, losing its files.
            repositories = [path.rstrip("/") for path in found if path.endswith("/")]
            if self.borrowed or not repositories:
                break
            nested += repositories
            for path in repositories:
                remove(self._root / path / ".git")
        return [path for path in found if not path.endswith("/") and not self._is_as_supplied(path)], nested

    async def _untracked(self, *options: str) -> list[str]:
        """List untracked files, with the leftovers and the kept ones counted as ignored."""
        patterns = [*self.manifest.leftovers, *map(literal_pattern, self.manifest.kept)]
        excluded = [f"--exclude={pattern}" for pattern in patterns]
        return await self.git.fields("ls-files", "-z", "--others", "--exclude-standard", *excluded, *options)

    async def _hidden(self) -> Written:
        ignored = _innermost(await self._untracked("--ignored", "--directory"))
        written = await run_sync(written_by_hand, self._root, ignored, self._is_excluded)
        return Written(written.sources + await self.submodules.edits(self._is_excluded), written.others)

    async def _findings(self, base: str, tree: str) -> list[Finding]:
        written = _without_moves(await self.repo.changes(base, tree))
        sizes = await run_sync(self._sizes, [change.path for change in written])
        added = {change.path: sizes[change.path] for change in written if not change.old}
        large = [path for path, size in sizes.items() if size > MAX_FILE_BYTES]
        sizes |= self._pointer_sizes(await filters_of(self.git, large))
        return limits.size_findings(sizes) + limits.count_findings(list(added)) + limits.scratch_findings(added)

    async def _tree_of(self, paths: list[str]) -> str | None:
        """A tree of those of `paths` that exist."""
        files = [path for path in paths if self._exists(path)]
        if not files:
            return None
        await self._require_storable(files, {})
        with self.git.temporary_index() as git:
            await _update_index(git, "--add", files)
            return await git("write-tree")

    async def _require_storable(self, paths: list[str], filters: Mapping[str, str]) -> None:
        sizes = await run_sync(self._sizes, paths)
        limits.require_storable(sizes | self._pointer_sizes(filters))

    def _pointer_sizes(self, filters: Mapping[str, str]) -> dict[str, int]:
        """Of a file in Git LFS, git stores only a pointer, which counts for nothing."""
        return {path: 0 for path, name in filters.items() if self.repo.filters.is_lfs(name)}

    def _sizes(self, paths: list[str]) -> dict[str, int]:
        return {path: size_of(self._root / path) for path in paths}

    def _exists(self, path: str) -> bool:
        return is_real_folder(self._root, path.rpartition("/")[0]) and is_file(self._root / path)

    def _is_as_supplied(self, path: str) -> bool:
        return self.manifest.is_as_supplied(self._root, path)

    def _is_excluded(self, path: str) -> bool:
        return path in self.manifest.kept or path in self.manifest.supplied or self.manifest.is_leftover(path)


async def _update_index(git: Git, action: str, paths: Collection[str]) -> None:
    if not paths:
        return
    quick = git.configured("pack.compression=1")  # only files past the size limit go straight into a pack
    done = await quick.attempt("update-index", action, "--replace", "-z", "--stdin", input=nul_terminated(paths))
    # git skips a name that it refuses, such as GIT~1, and still succeeds.
    if done.returncode or b"Ignoring path " in done.stderr:
        raise failure(done)


def _without_moves(changes: list[FileChange]) -> list[FileChange]:
    """The changes that add content: not deletions, nor files that only moved."""
    deleted = {change.old.id for change in changes if change.old and not change.new}
    return [change for change in changes if change.new and change.new.id not in deleted]


def _innermost(entries: list[str]) -> list[str]:
    """Drop the folders that git lists as ignored only because all that is in them is."""
    pairs = pairwise([*sorted(entries), ""])
    return [entry for entry, following in pairs if not (entry.endswith("/") and following.startswith(entry))]


def _filter_findings(refused: Mapping[str, str]) -> list[Finding]:
    findings = []
    for path in sorted(refused)[: limits.MAX_FINDINGS_OF_A_RULE]:
        message = f"needs the git filter `{refused[path]}`, which does not run here, so it cannot be committed"
        findings.append(Finding(layer="structural", rule="required-filter", path=path, message=message))
    return findings


def _refusal(refused: Mapping[str, str]) -> str | None:
    if not refused:
        return None
    path = min(refused)
    return valid_unicode(
        f"{path} would land as plain text, since its git filter `{refused[path]}` does not run here. "
        "Make that edit yourself, and retry the task without it."
    )
