"""Gives a worktree the files of its submodules, from the clones in the user's checkout. Nothing is fetched."""

import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from codex_worker.repo.files import is_real_folder, remove
from codex_worker.repo.git import SEE_EVERY_FILE, Git
from codex_worker.repo.ignored import is_written_text
from codex_worker.repo.repository import SUBMODULE, Repository


@dataclass(frozen=True)
class Submodule:
    path: str
    """From the top of the outermost repository."""
    pinned: str
    clone: Repository | None
    """The user's clone, if they have one that holds the pinned commit."""


async def cloned_submodules(repo: Repository, commit: str) -> AsyncIterator[tuple[str, Repository, str]]:
    """The path, the user's clone and the pinned commit of each submodule of `commit` whose clone has that commit."""
    for submodule in await _submodules(repo, commit):
        if submodule.clone:
            yield submodule.path, submodule.clone, submodule.pinned


@dataclass(frozen=True)
class SubmoduleFiles:
    """The submodules of `commit` in the worktree at `root`. They are plain files, with an index in `indexes`."""

    repo: Repository
    commit: str
    root: Path
    indexes: Path

    async def fill(self) -> None:
        """Write each submodule as it is pinned. One that the user has not cloned is left empty."""
        async for submodule in self._all(self.repo, self.commit):
            folder = self.root / submodule.path
            if not (submodule.clone and is_real_folder(self.root, submodule.path)):
                remove(folder)
                folder.mkdir(parents=True)
            if submodule.clone:
                git = self._git(submodule.path, submodule.clone)
                await git("read-tree", "--reset", "-u", submodule.pinned)
                await git("clean", "-ffdxq")

    async def edits(self, is_excluded: Callable[[str], bool]) -> list[str]:
        """The files that a worker has edited, deleted or added in any submodule."""
        paths = []
        async for submodule in self._all(self.repo, self.commit):
            if is_real_folder(self.root, submodule.path):
                paths += await self._edits_in(submodule, is_excluded)
        return paths

    async def _edits_in(self, submodule: Submodule, is_excluded: Callable[[str], bool]) -> list[str]:
        folder = self.root / submodule.path
        if submodule.clone:
            git = self._git(submodule.path, submodule.clone)
            if not Path(git.env["GIT_INDEX_FILE"]).exists():
                await git("read-tree", submodule.pinned)
            edited = await git.fields("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=all")
            new = await git.fields("ls-files", "-z", "--others", "--exclude-standard")
        else:
            edited = []
            new = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
        prefix = f"{submodule.path}/"
        edited += [name for name in new if is_written_text(folder, name, lambda path: is_excluded(prefix + path))]
        return [prefix + name for name in edited]

    async def _all(self, repo: Repository, commit: str, prefix: str = "") -> AsyncIterator[Submodule]:
        """Each submodule, and after it those that it has itself."""
        if not (self.root / prefix / ".gitmodules").exists():
            return
        for submodule in await _submodules(repo, commit, prefix):
            yield submodule
            if submodule.clone:
                async for inner in self._all(submodule.clone, submodule.pinned, f"{submodule.path}/"):
                    yield inner

    def _git(self, path: str, clone: Repository) -> Git:
        self.indexes.mkdir(exist_ok=True)
        index = self.indexes / sha256(os.fsencode(path)).hexdigest()[:12]
        index.with_suffix(".lock").unlink(missing_ok=True)  # left by a git that was killed
        env = {"GIT_DIR": str(clone.git_dir), "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": str(index)}
        return Git(self.root / path, clone.git.settings + SEE_EVERY_FILE, env)


async def _submodules(repo: Repository, commit: str, prefix: str = "") -> list[Submodule]:
    found = []
    for path, pinned in (await repo.files(commit)).items():
        if pinned.mode == SUBMODULE:
            found.append(Submodule(prefix + path, pinned.id, await _clone_with(repo.root / path, pinned.id)))
    return found


async def _clone_with(folder: Path, commit: str) -> Repository | None:
    if not (folder / ".git").exists():
        return None
    clone = await Repository.open(folder)
    return clone if await clone.resolve(commit) else None
