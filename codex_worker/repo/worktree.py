"""One disposable checkout: putting a commit in it, and saving what is in it as a commit."""

import json
import os
import re
import shutil
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path

import anyio

from codex_worker.errors import GitError
from codex_worker.repo.git import Git, nul_terminated
from codex_worker.repo.registry import register, unregister
from codex_worker.repo.repository import Repository
from codex_worker.repo.submodules import fill_submodules
from codex_worker.text import valid_unicode
from codex_worker.values import Value

# What tools leave behind. None of it enters a commit, whether or not the project ignores it.
LEFTOVERS = (
    *("__pycache__/", "*.pyc", "*.egg-info/", ".venv/", ".tox/", ".nox/", ".coverage", ".hypothesis/"),
    *(".pytest_cache/", ".mypy_cache/", ".ruff_cache/"),
    *("node_modules/", ".eslintcache", "*.tsbuildinfo", ".nyc_output/", ".pnpm-store/", ".DS_Store"),
)
BULK_FILES = 2000
MAX_NAMED_PATHS = 100  # git matches each name against the whole index, so past this a plain checkout is quicker
# Every file is checked out, and every edit is seen.
_SETTINGS = (
    *("core.sparseCheckout=false", "core.ignoreStat=false", "core.trustctime=true", "core.checkStat=default"),
    "diff.autoRefreshIndex=true",
)


class _Manifest(Value):
    """What is in a worktree besides its commit. It is on disk, so a later run can still save the work."""

    git_dir: str
    kept: frozenset[str] = frozenset()
    supplied: dict[str, str] = {}
    vouched_to: str | None = None
    """The pool that has been told that the tracked files are those of the index."""


@dataclass(frozen=True)
class Snapshot:
    tree: str
    nested: tuple[str, ...]
    """Folders that held a repository of their own. Their files are in the tree like any others."""


class Worktree:
    """A folder in the user's cache that holds the checkout, what sandboxed code may also write, and our notes."""

    def __init__(self, repo: Repository, folder: Path, pool: str | None = None) -> None:
        self.repo = repo
        self.folder = folder
        """Out of the sandbox's reach: notes on this worktree can be kept here."""
        self.path = folder / folder.name
        self.private = folder / "private"
        """For HOME, TMPDIR and caches."""
        self._pool = pool
        self._differs_unseen = False  # a tracked file may have changed in a way that no snapshot or `modified` shows

    @property
    def git(self) -> Git:
        # Named outright, because the `.git` file lies where a worker has been.
        env = {"GIT_DIR": self._manifest.git_dir, "GIT_WORK_TREE": str(self.path)}
        return Git(self.path, self.repo.git.settings + _SETTINGS, env)

    @property
    def exists(self) -> bool:
        try:
            return self.path.is_dir() and Path(self._manifest.git_dir, "HEAD").exists()
        except (FileNotFoundError, ValueError):
            return False

    @property
    def kept(self) -> frozenset[str]:
        """The untracked paths that outlive `reset` and stay out of snapshots, such as installed dependencies."""
        return self._manifest.kept

    def keep(self, paths: Iterable[str]) -> None:
        self._note(kept=frozenset(path.rstrip("/") for path in paths))

    async def untracked(self) -> list[str]:
        """Everything outside the commit, ignored or not.

        A folder is one entry only if it is ignored, a leftover or very large. In any other, a worker may add a file.
        An empty one is given a `.keep`, which stands for it.
        """
        found = []
        paths = await self.git.fields("ls-files", "-z", "--others", "--directory")
        while paths:
            folders = [path for path in paths if path.endswith("/")]
            answer = await self.git.attempt("check-ignore", "-z", "--stdin", input=nul_terminated(folders))
            ignored = os.fsdecode(answer.stdout).split("\0")
            opened = [folder for folder in folders if folder not in ignored and not self._is_bulk(folder)]
            found += [path.rstrip("/") for path in paths if path not in opened]
            for folder in (self.path / name for name in opened):
                if not any(folder.iterdir()):
                    (folder / ".keep").touch()
            paths = [
                folder + entry.name + "/" * entry.is_dir(follow_symlinks=False)
                for folder in opened
                for entry in os.scandir(self.path / folder)
            ]
        return [path for path in found if path not in self._manifest.supplied]

    async def reset(self, commit: str) -> None:
        """Make the files those of `commit`, plus the kept ones. A worktree that resists is made anew."""
        if self.exists:
            try:
                return await self._check_out(commit)
            except GitError:
                pass
        await self._create(commit)
        return await self._check_out(commit)

    def mark_clean(self) -> None:
        """Say that nothing has run here since a `reset`, a `snapshot`, or a `modified` that found nothing.

        The next reset then need not look at every file, if it comes through the same pool. Between two runs a person
        or a cache cleaner may have been here. What is kept may still be changed meanwhile.
        """
        self._note(vouched_to=None if self._differs_unseen else self._pool)

    def supply(self, files: Mapping[str, bytes]) -> None:
        """Put files from the user's checkout here until the next `reset`. Unless edited, no snapshot shows them."""
        self._note(supplied=self._manifest.supplied | {name: sha256(data).hexdigest() for name, data in files.items()})
        for name, data in files.items():
            if not self._as_supplied(name):
                self._differs_unseen |= os.path.lexists(self.path / name)
                self.clear(name).write_bytes(data)

    def clear(self, name: str) -> Path:
        """Make room at `name` and return its path. No link that a commit put on the way is followed."""
        path = self.path
        for folder in Path(name).parts[:-1]:
            path /= folder
            if path.is_symlink() or path.is_file():
                self._note(vouched_to=None)
                path.unlink()
            path.mkdir(exist_ok=True)
        remove(self.path / name)
        return self.path / name

    async def modified(self) -> list[str]:
        """The tracked files that differ from the commit."""
        touched = await self.git.attempt("diff-files", "--quiet", "--ignore-submodules=all")
        if not (touched.returncode or touched.stderr):  # of a folder that it may not read, git only warns
            return []
        self._differs_unseen = True  # in its line endings, say
        return list(await self._edits())

    async def snapshot(self) -> Snapshot:
        """Store the files as a tree, less what is ignored, kept, supplied or a tool's leftover."""
        excluded = [f"--exclude={pattern}" for pattern in (*LEFTOVERS, *map(_literal, self.kept))]
        nested: list[str] = []
        while True:
            new = await self.git.fields("ls-files", "-z", "--others", "--exclude-standard", *excluded)
            # git would record a nested repository as a bare commit id, losing its files.
            repositories = [path.rstrip("/") for path in new if path.endswith("/")]
            if not repositories:
                break
            nested += repositories
            for path in repositories:
                remove(self.path / path / ".git")
        edits = await self._edits()
        gone = [path for path, status in edits.items() if status == "D"]
        present = [path for path, status in edits.items() if status != "D"]
        present += [path for path in new if not self._as_supplied(path)]
        for flag, paths in (("--force-remove", gone), ("--add", present)):
            if paths:
                await self.git("update-index", flag, "--replace", "-z", "--stdin", input=nul_terminated(paths))
        return Snapshot(await self.git("write-tree"), tuple(map(valid_unicode, nested)))

    def unlock(self) -> None:
        """Remove the locks of a git that was killed here."""
        for lock in Path(self._manifest.git_dir).glob("*.lock"):
            lock.unlink(missing_ok=True)

    async def destroy(self) -> None:
        if self.exists:
            unregister(Path(self._manifest.git_dir))
        await anyio.to_thread.run_sync(remove, self.folder)

    async def _check_out(self, commit: str) -> None:
        vouched = self._pool and self._manifest.vouched_to == self._pool
        self._note(vouched_to=None)
        self.unlock()
        paths = await self._differences(commit)
        if any(path.endswith(".gitattributes") for path in paths):
            # git would leave an unchanged file in the line endings that the old attributes gave it.
            Path(self._manifest.git_dir, "index").unlink(missing_ok=True)
            await self._clean()
            vouched = False
        if not vouched or await self._tracks_what_is_kept() or not await self._write_only(paths, commit):
            await self.git("checkout", "--quiet", "--force", "--detach", commit)
        await self._clean()
        await fill_submodules(self.repo, commit, self.path)
        self._note(supplied={})
        self._differs_unseen = False

    async def _differences(self, commit: str) -> list[str]:
        """The paths at which `commit` is not as the index has it."""
        listing = ("diff-index", "--cached", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        return await self.git.fields(*listing, commit, "--")

    async def _tracks_what_is_kept(self) -> bool:
        """Whether a tracked file may lie among the kept ones, which are swept without a look at the index."""
        if not 0 < len(self.kept) <= MAX_NAMED_PATHS:
            return bool(self.kept)
        return bool(await self.git("ls-files", "--", *_pathspecs(self.kept)))

    async def _write_only(self, paths: list[str], commit: str) -> bool:
        """Check `commit` out by writing no more than `paths`, and say whether that was done."""
        restore = ("restore", f"--source={commit}", "--staged", "--worktree", "--", *_pathspecs(paths))
        if len(paths) > MAX_NAMED_PATHS or (paths and await self.git.maybe(*restore) is None):
            return False
        await self.git("update-ref", "--no-deref", "HEAD", commit)
        return True

    async def _clean(self) -> None:
        await self.git("clean", "-ffdxq", *(f"--exclude={_literal(path)}" for path in self.kept))

    async def _create(self, commit: str) -> None:
        await self.destroy()
        self.private.mkdir(parents=True, mode=0o700)
        self._save(_Manifest(git_dir=str(await register(self.repo, self.path, commit))))

    async def _edits(self) -> dict[str, str]:
        """git's status letter for each tracked file that differs from the index."""
        fields = await self.git.fields("diff", "-z", "--name-status", "--no-renames", "--ignore-submodules=all")
        edits = zip(fields[1::2], fields[::2], strict=True)
        return {path: status for path, status in edits if not self._as_supplied(path)}

    def _is_bulk(self, folder: str) -> bool:
        if any(fnmatch(f"{Path(folder).name}/", pattern) for pattern in LEFTOVERS):
            return True
        return any(islice((self.path / folder).rglob("*"), BULK_FILES, None))

    def _as_supplied(self, name: str) -> bool:
        digest, path = self._manifest.supplied.get(name), self.path / name
        if digest is None or path.is_symlink() or not path.is_file():
            return False
        return sha256(path.read_bytes()).hexdigest() == digest

    @cached_property
    def _manifest(self) -> _Manifest:
        return _Manifest.model_validate(json.loads((self.folder / "manifest.json").read_bytes()))

    def _note(self, **changes: object) -> None:
        if (manifest := self._manifest.model_copy(update=changes)) != self._manifest:
            self._save(manifest)

    def _save(self, manifest: _Manifest) -> None:
        draft = self.folder / "manifest.new"
        draft.write_text(json.dumps(dict(manifest), default=sorted))  # unlike pydantic, this takes any file name
        draft.replace(self.folder / "manifest.json")
        self._manifest = manifest


def remove(path: Path) -> None:
    """Delete whatever is at `path`, read-only folders included. Links are not followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(stat.S_IRWXU)
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
    shutil.rmtree(path)


def _pathspecs(paths: Iterable[str]) -> list[str]:
    return [f":(literal){path}" for path in paths]


def _literal(path: str) -> str:
    """A gitignore pattern for this one path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path)
