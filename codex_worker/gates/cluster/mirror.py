"""A node's copy of a project: its commits, and those of the user's untracked files that may leave their machine."""

import os
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.gates.cluster.spec import ProjectSpec
from codex_worker.gates.environment import INCLUDE_FILE, Checkout
from codex_worker.locks import in_turn
from codex_worker.repo.files import remove
from codex_worker.repo.git import Git
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.repository import Repository, cache_homes

SENT = "refs/sent/"
KEPT_COMMITS = 100
MAX_PACKS = 50

_GC_SETTINGS = (
    *("gc.auto=6700", f"gc.autoPackLimit={MAX_PACKS}", "gc.autoDetach=false"),
    *("gc.cruftPacks=true", "gc.pruneExpire=1.day.ago"),
)


class _MirrorRepository(Repository):
    @cached_property
    def cache_dir(self) -> Path:
        return self.root.with_name("worktrees")


class Mirror:
    """In its methods, `path` is that of a submodule, or empty for the project itself."""

    def __init__(self, spec: ProjectSpec) -> None:
        _, cache = cache_homes()  # the project may be in Node
        self._spec, self._folder = spec, cache / "mirrors" / spec.mirror
        self._root = self._folder / "repository"

    async def open(self) -> Repository:
        """The repository that stands for the user's checkout. No commit is ever checked out in it."""
        async with self._lock():
            (self._folder / "gitconfig").write_bytes(self._spec.git_config)
            await self._create(Git(self._root))
            repo = replace(await _MirrorRepository.open(self._root), subfolder=self._spec.subfolder)
            had = await run_sync(lambda: Checkout(self._root).included)
            if withdrawn := set(had) - self._spec.included.keys():
                await WorktreePool(repo, "gate").destroy_idle()  # they hold copies
            await run_sync(self._include, withdrawn)
        return repo

    async def refs(self, path: str, shallow: bytes) -> dict[str, str]:
        """Collect garbage, and list the refs that remain. `shallow` is where the sender's history ends."""
        git = Git(self._root / path, _GC_SETTINGS)
        async with self._lock():
            # A ref promises all of its history, so none holds once the history begins elsewhere.
            if _contents(git.folder / ".git/boundary") != shallow:
                await run_sync(remove, git.folder / ".git")
            await self._create(git)
            (git.folder / ".git/boundary").write_bytes(shallow)
            await _delete(git, list(await refs_of(git, "--sort=-committerdate", SENT))[KEPT_COMMITS:])
            await git("gc", "--auto", "--quiet")
            return await refs_of(git)

    async def receive(self, path: str, pack: bytes, new: dict[str, str], gone: list[str]) -> None:
        git = Git(self._root / path)
        async with self._lock():
            if (shallow := _contents(git.folder / ".git/boundary")) != _contents(git.folder / ".git/shallow"):
                (git.folder / ".git/shallow").write_bytes(shallow)  # gc drops from it the commits that are yet to come
            await git("index-pack", "--stdin", "--fix-thin", input=pack)
            await _delete(git, gone)  # in one step, git would not let `v1/final` replace `v1`
            await git("update-ref", "--stdin", input=os.fsencode("".join(f"update {n} {new[n]}\n" for n in new)))

    def _lock(self) -> AbstractAsyncContextManager[None]:
        """A `check` may use the mirror beside a run."""
        return in_turn(self._folder / "lock")

    async def _create(self, git: Git) -> None:
        git.folder.mkdir(parents=True, exist_ok=True)
        if not (git.folder / ".git/boundary").exists():
            await git("init", "--quiet", "--template=", f"--object-format={self._spec.object_format}")
            await git("config", "core.logAllRefUpdates", "false")  # a reflog would keep every candidate
            await git("config", "include.path", str(self._folder / "gitconfig"))

    def _include(self, withdrawn: set[str]) -> None:
        for name in {*withdrawn, INCLUDE_FILE} - self._spec.included.keys():
            (self._root / name).unlink(missing_ok=True)
        for name, (mode, data) in self._spec.included.items():
            draft = self._folder / "draft"
            draft.write_bytes(data)
            draft.chmod(mode)
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(self._root / name)


async def refs_of(git: Git, *which: str) -> dict[str, str]:
    listing = await git.raw("for-each-ref", "--format=%(refname) %(objectname)", *which)
    return {os.fsdecode(name): target.decode() for name, target in map(bytes.split, listing.splitlines())}


def boundary(repo: Repository) -> bytes:
    """Where the history of a shallow clone ends."""
    return _contents(repo.git_dir / "shallow")


async def _delete(git: Git, refs: list[str]) -> None:
    if refs:
        await git("update-ref", "--stdin", input=os.fsencode("".join(f"delete {name}\n" for name in refs)))


def _contents(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
