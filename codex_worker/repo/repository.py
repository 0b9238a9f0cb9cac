"""The user's repository: finding it, reading its history, and making commits without touching a file."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import anyio
import platformdirs

from codex_worker.errors import GitError, SetupError
from codex_worker.repo.filters import Filters
from codex_worker.repo.git import Git, nul_terminated

MIN_GIT = (2, 38)
FILE, LINK, SUBMODULE = "100644", "120000", "160000"
PROJECT_FILES = ("codex-worker.toml", "Plans.md")

# Commits that never reach a branch need neither the user's name nor their signature.
SCRATCH_IDENTITY = {
    "GIT_AUTHOR_NAME": "codex-worker",
    "GIT_AUTHOR_EMAIL": "codex-worker@localhost",
    "GIT_COMMITTER_NAME": "codex-worker",
    "GIT_COMMITTER_EMAIL": "codex-worker@localhost",
}
_NOT_CODE = re.compile(r"\..*|.*\.md|LICEN[CS]E.*|codex-worker\.toml")
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Blob:
    mode: str
    id: str


@dataclass(frozen=True)
class FileChange:
    """One path's difference between two commits. A rename is a deletion and an addition."""

    path: str
    old: Blob | None
    new: Blob | None


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    time: int
    parents: tuple[str, ...]


@dataclass(frozen=True)
class Merged:
    tree: str
    """With conflict markers in it, if there are conflicts."""
    conflicts: frozenset[str] = frozenset()
    messages: tuple[str, ...] = ()


@dataclass
class Memo:
    """Answers that cannot change, since they are keyed by object ids. Each saves a git process."""

    commits: dict[str, Commit] = field(default_factory=dict)
    scratch_commits: dict[tuple[str, str, str], str] = field(default_factory=dict)
    merges: dict[tuple[str, str, str], Merged] = field(default_factory=dict)


@dataclass(frozen=True)
class Repository:
    root: Path
    """The user's checkout."""
    git_dir: Path
    """The git directory that all worktrees share."""
    git: Git
    subfolder: Path = Path()
    """Where the project lies within the checkout."""
    filters: Filters = field(default_factory=Filters)
    memo: Memo = field(default_factory=Memo, init=False, repr=False, compare=False)

    @classmethod
    def locate(cls, folder: str | os.PathLike[str]) -> Self:
        """The repository around `folder`, for commands that only read. All others use `open`."""
        folder = Path(folder).resolve()
        if not folder.is_dir():
            raise SetupError(f"{folder} is not a folder. Name one inside a git repository.")
        found = Git(folder).blocking("rev-parse", "--show-toplevel", "--git-common-dir")
        if found.returncode:
            said = found.stderr.decode(errors="replace").strip()
            if "not a git repository" in said:
                raise SetupError(f"{folder} is not in a git repository. Go to your project, or run `git init`.")
            raise SetupError(f"git cannot work in {folder}: {said}")
        root, git_dir = ((folder / os.fsdecode(line)).resolve() for line in found.stdout.splitlines())
        return cls(root, git_dir, Git(root), _project_folder(folder, root))

    @classmethod
    async def open(cls, folder: str | os.PathLike[str]) -> Self:
        """The repository around `folder`, with a git that is new enough and that runs no code from the tree."""
        repo = await anyio.to_thread.run_sync(cls.locate, folder)
        version = await repo.git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < MIN_GIT:
            raise SetupError(f"{version} is too old. Install git {MIN_GIT[0]}.{MIN_GIT[1]} or later.")
        filters = await Filters.read(repo.git)
        return replace(repo, git=Git(repo.root, filters.overrides), filters=filters)

    @property
    def project(self) -> Path:
        """The folder that holds the config, the plan and AGENTS.md."""
        return self.root / self.subfolder

    @property
    def state_dir(self) -> Path:
        return self.git_dir / "codex-worker"

    @cached_property
    def cache_dir(self) -> Path:
        """Where this repository's worktrees and tool caches live, outside it. A copy of it gets another folder."""
        digest = hashlib.sha256(os.fsencode(self.git_dir)).hexdigest()[:12]
        usual, visible = (home / digest for home in cache_homes())
        if usual == visible or usual.exists():
            return usual
        if visible.exists() or self._may_run_node():
            return visible
        return usual

    def make_cache_dir(self) -> None:
        """Create `cache_dir`, closed to other users: it holds copies of the code and of included files."""
        self.cache_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.cache_dir.chmod(0o700)

    async def resolve(self, revision: str) -> str | None:
        """The commit that `revision` names."""
        if revision.startswith("refs/heads/"):
            # A run asks for its branch before each merge, and a branch that has moved lately is a plain file.
            with suppress(OSError, ValueError):
                target = (self.git_dir / revision).read_text().strip()
                if _OBJECT_ID.fullmatch(target):
                    return target
        return await self.git.maybe("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    async def commit(self, revision: str) -> Commit:
        """What git records about a commit. It is asked once for each id."""
        if revision in self.memo.commits:
            return self.memo.commits[revision]
        line = await self.git("rev-list", "-1", "--no-commit-header", "--format=%H %T %ct %P", revision, "--")
        if not line:
            raise GitError(f"{revision} is not a commit.")
        commit, tree, time, *parents = line.split()
        self.memo.commits[commit] = Commit(commit, tree, int(time), tuple(parents))
        return self.memo.commits[commit]

    async def tree_of(self, commit: str) -> str:
        return (await self.commit(commit)).tree

    async def current_branch(self) -> str | None:
        ref = await self.git.maybe("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    async def files(self, commit: str, only: Callable[[str], object] = bool) -> dict[str, Blob]:
        """The files of a commit or a tree, by path."""
        files = {}
        for entry in await self.git.fields("ls-tree", "-r", "-z", commit):
            info, path = entry.split("\t", 1)
            if only(path):
                mode, _, blob = info.split()
                files[path] = Blob(mode, blob)
        return files

    async def changes(self, base: str, head: str) -> list[FileChange]:
        fields = await self.git.fields("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", base, head)
        changes = []
        for info, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, status = info[1:].split()
            old = None if status == "A" else Blob(old_mode, old_id)
            new = None if status == "D" else Blob(new_mode, new_id)
            changes.append(FileChange(path, old, new))
        return changes

    async def diff(self, base: str, head: str, *paths: str, options: Iterable[str] = ("--patch",)) -> str:
        """A diff for people to read."""
        flags = ("-r", "--find-renames", "--no-ext-diff", "--no-textconv", *options)
        output = await self.git.raw("diff-tree", *flags, base, head, "--", *paths, env={"GIT_LITERAL_PATHSPECS": "1"})
        return output.decode(errors="replace")

    async def read(self, names: Iterable[str]) -> dict[str, bytes]:
        """The contents of blobs, named by id or as `commit:path`, in one process. Missing ones are left out."""
        names = [name for name in dict.fromkeys(names) if "\n" not in name]
        if not names:
            return {}
        output = await self.git.raw("cat-file", "--batch", input=os.fsencode("\n".join(names) + "\n"))
        contents, position = {}, 0
        for name in names:
            header_end = output.index(b"\n", position)
            *_, kind, size = output[position:header_end].split()
            position = header_end + 1
            if size.isdigit():
                if kind == b"blob":
                    contents[name] = output[position : position + int(size)]
                position += int(size) + 1
        return contents

    async def write(self, data: bytes) -> str:
        """Store `data` as a blob and return its id."""
        return await self.git("hash-object", "-w", "--stdin", "--no-filters", input=data)

    async def scratch_commit(self, tree: str, parent: str, message: str) -> str:
        """A commit for our own use. The same arguments always give the same id."""
        key = (tree, parent, message)
        if key in self.memo.scratch_commits:
            return self.memo.scratch_commits[key]
        known = await self.commit(parent)
        # git walks history by date, so one fixed date in the past would make each merge read all of it.
        time = known.time + 1
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{time} +0000")
        git = self.git.configured(**SCRATCH_IDENTITY, **dates)
        commit = await git("commit-tree", "--no-gpg-sign", "-p", known.id, "-m", message, tree)
        self.memo.commits[commit] = Commit(commit, tree, time, (known.id,))
        if parent == known.id:  # a name, such as HEAD, may mean another commit next time
            self.memo.scratch_commits[key] = commit
        return commit

    async def edited_tree(self, commit: str, files: Mapping[str, Blob | None]) -> str:
        """The tree of `commit` with `files` replaced, or removed where None."""
        with self.git.temporary_index() as git:
            await git("read-tree", commit)
            await git("update-index", "-z", "--index-info", input=index_entries(files, len(commit)))
            return await git("write-tree")

    async def overlay(self, commit: str, files: Mapping[str, Blob | None], message: str) -> str:
        """A child of `commit` with `files` replaced, or removed where None."""
        return await self.scratch_commit(await self.edited_tree(commit, files), commit, message)

    def _may_run_node(self) -> bool:
        """Whether there is a Node package at any depth, or no code yet, so that the first task may make one."""
        if (self.root / "package.json").exists() or (self.project / "package.json").exists():
            return True
        tracked = os.fsdecode(self.git.blocking("ls-files", "-z").stdout).split("\0")[:-1]
        names = {path.rpartition("/")[2] for path in tracked}
        return "package.json" in names or all(map(_NOT_CODE.fullmatch, names))


def index_entries(files: Mapping[str, Blob | None], id_length: int) -> bytes:
    """The input with which `git update-index -z --index-info` sets `files`, or removes them where None."""
    entries = []
    for path, blob in files.items():
        entry = blob or Blob("0", "0" * id_length)
        entries.append(f"{entry.mode} {entry.id}\t{path}")
    return nul_terminated(entries)


def cache_homes() -> tuple[Path, Path]:
    """Our usual cache folder, and one for Node projects. They are the same unless the first is under a hidden folder.

    Node's file servers and globs refuse whatever lies under one, so suites fail under ~/.cache.
    """
    usual = platformdirs.user_cache_path("codex-worker").resolve()
    if any(part.startswith(".") for part in usual.parts):
        return usual, Path.home().resolve() / "codex-worker-cache"
    return usual, usual


def _project_folder(start: Path, root: Path) -> Path:
    """The nearest folder from `start` up to `root` that holds a config or a plan, relative to `root`."""
    within = start.relative_to(root) if start.is_relative_to(root) else Path()
    for folder in (within, *within.parents):
        if any((root / folder / name).is_file() for name in PROJECT_FILES):
            return folder
    return Path()
