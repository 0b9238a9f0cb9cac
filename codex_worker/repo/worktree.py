"""One disposable checkout: putting a commit in it, and saving what is in it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Self
from uuid import uuid4

import anyio

from codex_worker.errors import GitError
from codex_worker.repo import registry
from codex_worker.repo.files import is_file, remove
from codex_worker.repo.git import SEE_EVERY_FILE, Git, literal_pathspecs, literal_pattern, nul_terminated
from codex_worker.repo.manifest import Manifest
from codex_worker.repo.repository import Repository
from codex_worker.repo.snapshot import Snapshot, WorkingFiles
from codex_worker.repo.submodules import SubmoduleFiles

__all__ = ["Snapshot", "Worktree"]

BULK_FILES = 2000
MAX_NAMED_PATHS = 100  # git matches each name against the whole index, so past this a plain checkout is quicker


class Worktree:
    """A folder in the user's cache. It holds the checkout, a private folder for sandboxed code, and our notes."""

    def __init__(self, repo: Repository, folder: Path, pool: str | None = None) -> None:
        self.repo = repo
        self.folder = folder
        """Out of the sandbox's reach: notes on this worktree can be kept here."""
        self.path = folder / folder.name
        self.private = folder / "private"
        """For HOME, TMPDIR and caches."""
        self._pool = pool
        self._may_differ_from_index = False

    @classmethod
    async def adopt(cls, repo: Repository, folder: Path) -> Self | None:
        """A worktree of `repo` with the files that a dead run left in `folder`, or None if they are gone.

        The repository may have been moved or copied since. A copy gets a worktree of its own, and leaves `folder` to
        the original.
        """
        worktree = cls(repo, folder)
        manifest = Manifest.read(folder)
        if not manifest or not worktree.path.is_dir():
            return None
        former = Path(manifest.git_dir)
        entry = registry.entry_named(repo, former.name)
        if not (entry / "HEAD").exists() or registry.read_stamp(entry) != registry.read_stamp(folder):
            return None
        worktree._manifest = replace(manifest, git_dir=str(entry))
        worktree.unlock()
        if registry.belongs_to_another(repo, former):
            return await worktree._duplicate()
        worktree._manifest.write(folder)
        registry.link(worktree.path, entry)
        return worktree

    @property
    def git(self) -> Git:
        # Named outright, because the `.git` file lies where a worker has been.
        env = {"GIT_DIR": self._manifest.git_dir, "GIT_WORK_TREE": str(self.path)}
        return Git(self.path, self.repo.git.settings + SEE_EVERY_FILE, env)

    @property
    def exists(self) -> bool:
        """Whether the folder holds a worktree of this repository, and not of a copy or a former path."""
        try:
            entry = self._git_dir
        except GitError:
            return False
        is_ours = entry == registry.entry_named(self.repo, entry.name)
        return is_ours and self.path.is_dir() and (entry / "HEAD").exists()

    @property
    def kept(self) -> frozenset[str]:
        """The untracked paths that outlive `reset` and stay out of snapshots, such as installed dependencies."""
        return self._manifest.kept

    def keep(self, paths: Iterable[str]) -> None:
        self._save(replace(self._manifest, kept=frozenset(path.rstrip("/") for path in paths)))

    def ignore(self, patterns: Iterable[str]) -> None:
        """Keep what these gitignore patterns match out of snapshots, as the leftovers of tools."""
        self._save(replace(self._manifest, leftovers=tuple(patterns)))

    async def outputs(self) -> set[str]:
        """The files and folders outside the commit, ignored or not, less the leftovers of tools."""
        paths = await self.git.fields("ls-files", "-z", "--others", "--directory", "--no-empty-directory")
        return {path for path in paths if not self._manifest.is_leftover(path)}

    async def untracked(self) -> list[str]:
        """Everything outside the commit, ignored or not, in the form that `keep` takes.

        A folder is listed file by file, so that a worker can still add a file to it. It is one entry only if it is
        ignored, a leftover or very large. An empty folder is given a `.keep` file, which stands for it.
        """
        found = []
        paths = await self.git.fields("ls-files", "-z", "--others", "--directory")
        while paths:
            to_open = await self._folders_to_open(paths)
            found += [path.rstrip("/") for path in paths if path not in to_open]
            paths = [path for folder in to_open for path in self._entries(folder)]
        return [path for path in found if path not in self._manifest.supplied]

    async def reset(self, commit: str) -> None:
        """Make the files those of `commit`, plus the kept ones. A broken worktree is made anew."""
        if self.exists:
            try:
                return await self._check_out(commit)
            except GitError:
                pass
        await self._create(commit)
        return await self._check_out(commit)

    def mark_clean(self) -> None:
        """Promise that the tracked files match the index, so that the next `reset` writes only those that change.

        Call it after a `reset`, a `snapshot`, or a `modified` that found nothing, with nothing run here since.
        Only this pool believes the promise: between two runs, a person or a cache cleaner may have been here.
        """
        clean_for = None if self._may_differ_from_index else self._pool
        self._save(replace(self._manifest, clean_for=clean_for))

    def supply(self, files: Mapping[str, bytes]) -> None:
        """Put files from the user's checkout here until the next `reset`. Unless edited, no snapshot shows them."""
        digests = {name: sha256(data).hexdigest() for name, data in files.items()}
        self._save(replace(self._manifest, supplied=self._manifest.supplied | digests))
        for name, data in files.items():
            if not self._manifest.is_as_supplied(self.path, name):
                self._may_differ_from_index |= os.path.lexists(self.path / name)
                self.clear(name).write_bytes(data)

    def clear(self, name: str) -> Path:
        """Make room at `name` and return its path. No link that a commit put on the way is followed."""
        path = self.path
        for folder in Path(name).parts[:-1]:
            path /= folder
            if is_file(path):
                self._mark_dirty()
                path.unlink()
            path.mkdir(exist_ok=True)
        remove(self.path / name)
        return self.path / name

    async def modified(self) -> list[str]:
        """The tracked files that differ from the commit."""
        touched = await self.git.attempt("diff-files", "--quiet", "--ignore-submodules=all")
        if not (touched.returncode or touched.stderr):  # of a folder that it may not read, git only warns
            return []
        self._may_differ_from_index = True  # git may overlook the difference, as it does one of line endings
        return list(await self._files().edits())

    async def snapshot(self, base: str | None = None) -> Snapshot:
        """Store the files as a tree. Its findings are for all that differs from `base`, or else from the last reset."""
        snapshot = await self._files().snapshot(base or await self.git("rev-parse", "HEAD"))
        self._may_differ_from_index |= bool(snapshot.refusal)
        return snapshot

    async def restore_hidden(self, hidden_tree: str) -> None:
        """After a `reset`, put back the files of a `Snapshot.hidden_tree`, or of a commit of it."""
        self._mark_dirty()
        with self.git.temporary_index() as git:
            await git("read-tree", hidden_tree)
            await git("checkout-index", "--all", "--force")

    def unlock(self) -> None:
        """Remove the locks of a git that was killed here."""
        for lock in self._git_dir.glob("*.lock"):
            lock.unlink(missing_ok=True)

    async def destroy(self) -> None:
        if self.exists:
            registry.unregister(self._git_dir)
        await anyio.to_thread.run_sync(remove, self.folder)

    async def _create(self, commit: str) -> None:
        await self.destroy()
        self.repo.make_cache_dir()
        self.private.mkdir(parents=True, mode=0o700)
        entry = await registry.register(self.repo, self.path, commit)
        self._manifest = Manifest(git_dir=str(entry))
        self._manifest.write(self.folder)

    async def _duplicate(self) -> Self:
        """A new worktree in this repository's cache with the same work in it. This one is only read."""
        head = await self.git("rev-parse", "HEAD")
        copy = type(self)(self.repo, self.repo.cache_dir / f"adopted-{self.folder.name}")
        await copy.reset(head)
        files = replace(self._files(), submodules=replace(copy._submodules(head), root=self.path), borrowed=True)
        snapshot = await files.snapshot(head)
        await copy.git("read-tree", "--reset", "-u", snapshot.tree)
        if snapshot.hidden_tree:
            await copy.restore_hidden(snapshot.hidden_tree)
        return copy

    async def _check_out(self, commit: str) -> None:
        is_clean = self._pool is not None and self._manifest.clean_for == self._pool
        self._mark_dirty()
        self.unlock()
        registry.write_stamp(uuid4().hex, self.folder, self._git_dir)
        registry.share_keys(self.repo, self._git_dir)
        paths = await self._differences(commit)
        if any(path.endswith(".gitattributes") for path in paths):
            # git would leave an unchanged file in the line endings that the old attributes gave it.
            (self._git_dir / "index").unlink(missing_ok=True)
            await self._remove_untracked()
            is_clean = False
        if not is_clean or await self._tracks_a_kept_path() or not await self._write_only(paths, commit):
            await self.git("checkout", "--quiet", "--force", "--detach", commit)
        await self._remove_untracked()
        await self._submodules(commit).fill()
        self._save(replace(self._manifest, supplied={}))
        self._may_differ_from_index = False

    async def _differences(self, commit: str) -> list[str]:
        """The paths at which `commit` differs from the index."""
        listing = ("diff-index", "--cached", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        return await self.git.fields(*listing, commit, "--")

    async def _tracks_a_kept_path(self) -> bool:
        """Whether a tracked file may lie in a kept folder. Tidying such a folder can delete it behind git's back."""
        if not self.kept:
            return False
        if len(self.kept) > MAX_NAMED_PATHS:
            return True
        return bool(await self.git("ls-files", "--", *literal_pathspecs(self.kept)))

    async def _write_only(self, paths: list[str], commit: str) -> bool:
        """Try to check `commit` out by writing only `paths`, and say whether that worked."""
        if len(paths) > MAX_NAMED_PATHS:
            return False
        restore = ("restore", f"--source={commit}", "--staged", "--worktree", "--", *literal_pathspecs(paths))
        if paths and await self.git.maybe(*restore) is None:
            return False
        await self.git("update-ref", "--no-deref", "HEAD", commit)
        return True

    async def _remove_untracked(self) -> None:
        await self.git("clean", "-ffdxq", *(f"--exclude={literal_pattern(path)}" for path in self.kept))

    async def _folders_to_open(self, paths: list[str]) -> list[str]:
        folders = [path for path in paths if path.endswith("/")]
        answer = await self.git.attempt("check-ignore", "-z", "--stdin", input=nul_terminated(folders))
        ignored = set(os.fsdecode(answer.stdout).split("\0"))
        return [folder for folder in folders if folder not in ignored and not self._is_bulk(folder)]

    def _entries(self, folder: str) -> list[str]:
        """What `folder` holds, with a slash after each folder."""
        if not any((self.path / folder).iterdir()):
            (self.path / folder / ".keep").touch()
        entries = []
        for entry in os.scandir(self.path / folder):
            slash = "/" if entry.is_dir(follow_symlinks=False) else ""
            entries.append(folder + entry.name + slash)
        return entries

    def _is_bulk(self, folder: str) -> bool:
        if self._manifest.is_leftover(folder):
            return True
        return any(islice((self.path / folder).rglob("*"), BULK_FILES, None))

    def _files(self) -> WorkingFiles:
        return WorkingFiles(self.repo, self.git, self._manifest, self._submodules())

    def _submodules(self, commit: str | None = None) -> SubmoduleFiles:
        """The submodules of `commit`, or else of the last reset."""
        head = f"worktrees/{self._git_dir.name}/HEAD"
        return SubmoduleFiles(self.repo, commit or head, self.path, self.folder / "submodules")

    @property
    def _git_dir(self) -> Path:
        return Path(self._manifest.git_dir)

    @cached_property
    def _manifest(self) -> Manifest:
        manifest = Manifest.read(self.folder)
        if not manifest:
            raise GitError(f"The worktree {self.folder} is gone. Run the same command again.")
        return manifest

    def _mark_dirty(self) -> None:
        self._save(replace(self._manifest, clean_for=None))

    def _save(self, manifest: Manifest) -> None:
        if manifest != self._manifest:
            manifest.write(self.folder)
            self._manifest = manifest
