"""A worktree's entry in the repository's `worktrees/` folder, as gitrepository-layout(5) describes it.

`git worktree add` shows a half-made entry for a moment, and the user's own `git log --all`, `fetch` or `gc` fails on
it. So the entry is written under another name, and then moved in.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, suppress
from hashlib import sha256
from pathlib import Path
from shutil import rmtree

from codex_worker.locks import in_turn
from codex_worker.repo.files import remove
from codex_worker.repo.repository import Repository

_STAMP_FILE = "codex-worker-stamp"


async def register(repo: Repository, path: Path, commit: str) -> Path:
    """Make `path` an empty worktree, detached at `commit`, and return its entry, which is its git directory."""
    head = await repo.git("rev-parse", "--verify", commit)
    if (repo.git_dir / "reftable").exists():  # there HEAD is a table that only git can write
        async with worktree_list_lock(repo):
            await repo.git("worktree", "add", "-q", "-f", "-f", "--no-checkout", "--detach", str(path), head)
        return (path / _read_line(path / ".git").removeprefix("gitdir: ")).resolve()
    entry = entry_named(repo, f"codex-worker-{sha256(os.fsencode(path)).hexdigest()[:12]}")
    unregister(entry)
    draft = _draft_of(entry)
    for folder in (draft, path, entry.parent):
        folder.mkdir(exist_ok=True)
    _write_line(draft / "HEAD", head)
    _write_line(draft / "commondir", "../..")
    _write_line(draft / "gitdir", str(path / ".git"))
    link(path, entry)
    return draft.rename(entry)


def unregister(entry: Path) -> None:
    draft = _draft_of(entry)
    rmtree(draft, ignore_errors=True)
    with suppress(FileNotFoundError):
        rmtree(entry.rename(draft))


def entry_named(repo: Repository, name: str) -> Path:
    return repo.git_dir / "worktrees" / name


def registered(repo: Repository) -> Iterator[tuple[Path, Path]]:
    """Each entry, the user's own included, with the path of its worktree."""
    for pointer in sorted(repo.git_dir.glob("worktrees/*/gitdir")):
        yield pointer.parent, (pointer.parent / _read_line(pointer)).parent.resolve()


def link(path: Path, entry: Path) -> None:
    """Point the worktree at `path` to its entry."""
    remove(path / ".git")  # a worker may have made it a link
    _write_line(path / ".git", f"gitdir: {entry}")


def belongs_to_another(repo: Repository, entry: Path) -> bool:
    """Whether `entry` is in another repository that still exists, which makes `repo` a copy of that one."""
    return entry != entry_named(repo, entry.name) and entry.exists()


def share_keys(repo: Repository, entry: Path) -> None:
    """git-crypt looks for its keys in the worktree's own git directory."""
    if (repo.git_dir / "git-crypt").is_dir() and not os.path.lexists(entry / "git-crypt"):
        (entry / "git-crypt").symlink_to("../../git-crypt")


def write_stamp(stamp: str, *folders: Path) -> None:
    """Mark a worktree and its entry alike at each reset. A copy of the entry then shows whether it is out of date."""
    for folder in folders:
        _write_line(folder / _STAMP_FILE, stamp)


def read_stamp(folder: Path) -> str | None:
    path = folder / _STAMP_FILE
    return _read_line(path) if path.exists() else None


def worktree_list_lock(repo: Repository) -> AbstractAsyncContextManager[None]:
    """git fails when it adds or lists worktrees while another is half made."""
    return in_turn(repo.cache_dir / "worktrees.lock")


def _draft_of(entry: Path) -> Path:
    return entry.parent.parent / f"{entry.name}.draft"


def _read_line(path: Path) -> str:
    return os.fsdecode(path.read_bytes()).removesuffix("\n")


def _write_line(path: Path, line: str) -> None:
    path.write_bytes(os.fsencode(f"{line}\n"))
