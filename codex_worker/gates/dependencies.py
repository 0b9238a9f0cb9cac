"""Keeps lock files in line with manifests: after a worker's turn, and when two changes that add packages meet."""

import shlex
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from codex_worker.gates.environment import Environment, digest
from codex_worker.gates.environment.record import PRIVATE_FOLDERS
from codex_worker.gates.excerpt import excerpt
from codex_worker.repo import merging
from codex_worker.repo.merging import Merged
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.repository import FILE, Blob, FileChange
from codex_worker.toolchains import TOOLCHAINS
from codex_worker.toolchains.base import Toolchain
from codex_worker.toolchains.formats import Format
from codex_worker.toolchains.site import Site, in_folder
from codex_worker.toolchains.tree import named

_LOCK_FILES = {name: toolchain for toolchain in TOOLCHAINS for name in toolchain.lock_files}
_MANIFESTS_AND_LOCKS = {toolchain: named([*toolchain.formats, *toolchain.lock_files]) for toolchain in TOOLCHAINS}
_NO_NETWORK = (
    "The package manager had no network, because this change edits code that it runs, such as a build script or a "
    "plugin. Make that edit in a task of its own."
)


@dataclass(frozen=True)
class Locked:
    tree: str
    packages: tuple[str, ...] = ()
    """Those that the manifests newly declare."""
    failure: str | None = None
    """Why a lock file could not be brought up to date, fit to send to a worker."""


@dataclass(frozen=True)
class _Edit:
    """A change to a project's dependencies."""

    toolchain: type[Toolchain]
    folder: Path
    first_packages: bool = False


class _CannotLock(Exception):
    """Holds the output of the tool that failed."""


class Dependencies:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._repo = environment.repo
        self._pool = WorktreePool(self._repo, "lock")
        self._locking = anyio.Lock()
        self._results: dict[str, dict[str, Blob | None]] = {}
        self._made_from: dict[Blob | None, set[Blob | None]] = {}
        """For each file that a package manager wrote in this run, what it replaced, however many steps back."""

    async def lock(self, base: str, commit: str) -> Locked:
        """The tree of `commit`, with the lock files up to date of each project that it changed since `base`."""
        changes = [change for change in await self._repo.changes(base, commit) if _toolchain_of(change.path)]
        edits, packages = await self._read(changes)
        try:
            locked = await self._relock(commit, edits)
        except _CannotLock as failure:
            return Locked(await self._repo.tree_of(commit), packages, str(failure))
        return Locked(await self._repo.tree_of(locked), packages)

    async def merge(self, base: str, commit: str, onto: str) -> Merged:
        """As `merging.merge`, but conflicts that lie only in lock files and lists of packages are settled."""
        merged = await merging.merge(self._repo, base, commit, onto)
        if not merged.conflicts or not all(map(_toolchain_of, merged.conflicts)):
            return merged
        try:
            files = {path: await self._settle(path, base, commit, onto) for path in sorted(merged.conflicts)}
            conflicted = await self._repo.scratch_commit(merged.tree, onto, "Merge")
            settled = await self._repo.overlay(conflicted, files, "Merge the manifests")
            edits = [_Edit(each, each.home_of(path)) for path in files if (each := _toolchain_of(path))]
            return Merged(await self._repo.tree_of(await self._relock(settled, edits)))
        except (ValueError, RecursionError, _CannotLock):
            return merged

    async def untouched_lock_files(self, base: str, commit: str) -> list[FileChange]:
        """The lock files that only their own tools have changed since `base`. They follow from the manifests."""
        changes = await self._repo.changes(base, commit)
        locks = (change for change in changes if Path(change.path).name in _LOCK_FILES)
        return [change for change in locks if change.old in self._made_from.get(change.new, ())]

    async def _read(self, changes: list[FileChange]) -> tuple[list[_Edit], tuple[str, ...]]:
        """The edits that bear on a lock file, and the packages that they add."""
        texts = await self._texts([change for change in changes if _format_of(change.path)])
        edits, added = [], set[str]()
        for change in changes:
            toolchain, form = _toolchain_of(change.path), _format_of(change.path)
            assert toolchain
            old, new = texts.get(change.old, ""), texts.get(change.new, "")
            folder = toolchain.home_of(change.path)
            if not form:
                edits.append(_Edit(toolchain, folder))
            elif form.locked_part(old) != form.locked_part(new):
                before, after = form.packages(old), form.packages(new)
                edits.append(_Edit(toolchain, folder, first_packages=bool(after) and not before))
                added |= after - before
        return edits, tuple(sorted(added))

    async def _texts(self, changes: list[FileChange]) -> dict[Blob | None, str]:
        blobs = [blob for change in changes for blob in (change.old, change.new) if blob]
        contents = await self._repo.read(blob.id for blob in blobs)
        return {blob: contents.get(blob.id, b"").decode(errors="replace") for blob in blobs}

    async def _settle(self, path: str, base: str, commit: str, onto: str) -> Blob:
        """A manifest with both changes, or the lock file of `onto`. Raises ValueError if there is no such thing."""
        names = [f"{each}:{path}" for each in (onto, base, commit)]
        contents = await self._repo.read(names)
        ours, before, theirs = (contents.get(name, b"") for name in names)
        if not (ours and theirs):
            raise ValueError("one side deleted the file")
        if form := _format_of(path):
            draft = await self._draft(form, ours, before, theirs)
            ours = form.merge(before.decode(), ours.decode(), theirs.decode(), draft.decode()).encode()
        return Blob(FILE, await self._repo.write(ours))

    async def _draft(self, form: Format, *sides: bytes) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, str(number)) for number in range(len(sides))]
            for path, data in zip(paths, sides, strict=True):
                path.write_bytes(data)
            done = await self._repo.git.attempt("merge-file", "-p", "--diff3", form.draft_option, *map(str, paths))
        return done.stdout

    async def _relock(self, commit: str, edits: list[_Edit]) -> str:
        """`commit`, or a child of it with newer lock files. Equal manifests get equal lock files throughout a run."""
        if not edits:
            return commit
        async with self._locking:
            manifests = await self._environment.manifests.of(commit)
            if not any(edit.first_packages or _lock_files_over(edit, manifests) for edit in edits):
                return commit
            projects = sorted((edit.toolchain.name, str(edit.folder)) for edit in edits)
            key = digest(manifests, projects)
            if key not in self._results:
                self._results[key] = await self._run_tools(commit, edits, manifests)
        files = self._results[key]
        return await self._repo.overlay(commit, files, "Update the lock files") if files else commit

    async def _run_tools(self, commit: str, edits: list[_Edit], manifests: Mapping[str, str]) -> dict[str, Blob | None]:
        """The manifests and lock files that the projects' own tools rewrite."""
        toolchains = {type(each): each for each in self._environment.toolchains}
        with self._pool.lease() as worktree:
            await worktree.reset(commit)
            shell = self._environment.shell(worktree, manifests)
            await run_sync(shell.renew, *PRIVATE_FOLDERS)
            shell.share()
            locks = {lock for edit in edits for lock in _to_update(toolchains[edit.toolchain], edit, shell.site)}
            for lock in sorted(locks):
                toolchain = toolchains[_LOCK_FILES[lock.name]]
                if not await toolchain.lock(shell.site, lock.parent, lock.name):
                    note = "" if toolchain.may_download(shell.site) else _NO_NETWORK
                    raise _CannotLock(excerpt(f"{shell.log.text()}\nCould not update {lock}. {note}".strip()))
            snapshot = await worktree.snapshot()
        changes = await self._repo.changes(commit, snapshot.tree)
        written = [change for change in changes if _toolchain_of(change.path) and change.new]
        for change in written:
            self._made_from.setdefault(change.new, set()).update([change.old, *self._made_from.get(change.old, ())])
        return {change.path: change.new for change in written}


def update_commands(paths: Iterable[str]) -> list[str]:
    """What brings the user's checkout up to date once these files have changed, run from the repository's root."""
    changed = [(path, toolchain) for path in sorted(set(paths)) if (toolchain := _toolchain_of(path))]
    commands, locked = [], set()
    for path, toolchain in changed:
        if lock := toolchain.lock_files.get(Path(path).name):
            commands.append((Path(path).parent, lock.install))
            locked.add((toolchain, Path(path).parent))
    for path, toolchain in changed:
        home = toolchain.home_of(path)
        if locked.isdisjoint((toolchain, folder) for folder in (home, *home.parents)):
            commands.append((home, _install_command(toolchain, str(Path(path).relative_to(home)))))
    return list(dict.fromkeys(in_folder(folder, command) for folder, command in commands if command))


def _install_command(toolchain: type[Toolchain], manifest: str) -> str:
    commands = (command for glob, command in toolchain.install.items() if fnmatch(manifest, glob))
    return next(commands, "").format(shlex.quote(manifest))


def _toolchain_of(path: str) -> type[Toolchain] | None:
    """Whose lock file, or list of packages, this is."""
    return next((toolchain for toolchain, pattern in _MANIFESTS_AND_LOCKS.items() if pattern.search(path)), None)


def _format_of(path: str) -> Format | None:
    toolchain = _toolchain_of(path)
    return toolchain.format_of(path) if toolchain else None


def _lock_files_over(edit: _Edit, manifests: Iterable[str]) -> list[Path]:
    """The lock files of the project that was edited, or else of the nearest one above it."""
    present = set(manifests)
    for folder in (edit.folder, *edit.folder.parents):
        if found := [folder / name for name in edit.toolchain.lock_files if str(folder / name) in present]:
            return found
    return []


def _to_update(toolchain: Toolchain, edit: _Edit, site: Site) -> list[Path]:
    """A project that has had packages and no lock file has chosen that, and gets none."""
    if found := _lock_files_over(edit, site.tree.paths):
        usable = [lock for lock in found if shutil.which(toolchain.lock_files[lock.name].program)]
        return usable or found  # of several, one whose tool the user lacks is a leftover
    if not (edit.first_packages and site.tree.is_main(edit.folder)):
        return []
    root = toolchain.workspace_root(site.tree, edit.folder)
    name = toolchain.first_lock_file(site.tree.root / root)
    return [root / name] if name else []
