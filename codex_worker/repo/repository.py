"""The user's repository: finding it, reading its history, and making commits without touching a file."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import anyio
import platformdirs

from codex_worker.errors import SetupError
from codex_worker.repo.git import Git, nul_terminated

MIN_GIT = (2, 38)
FILE, LINK, SUBMODULE = "100644", "120000", "160000"

# Commits that never reach a branch need neither the user's name nor their signature.
SCRATCH_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "codex-worker"), ("EMAIL", "codex-worker@localhost"))
}
# These take no code from the tree. Any other filter may be a script that a worker rewrote.
_TRUSTED_FILTER = re.compile(r"""["']?(/[^"']*/)?git[- ](lfs|crypt)["']? [\w %-]*""")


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
class Repository:
    root: Path
    """The user's checkout."""
    git_dir: Path
    """The git directory that all worktrees share."""
    git: Git
    subfolder: Path = Path()
    """Where the project lies within the checkout."""
    trees: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    """The tree of each commit that we have made or asked about."""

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
        return cls(root, git_dir, Git(root))

    @classmethod
    async def open(cls, folder: str | os.PathLike[str]) -> Self:
        """The repository around `folder`, with a git that is new enough and that runs no code from the tree."""
        repo = await anyio.to_thread.run_sync(cls.locate, folder)
        version = await repo.git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < MIN_GIT:
            raise SetupError(f"{version} is too old. Install git {MIN_GIT[0]}.{MIN_GIT[1]} or later.")
        entries = [entry.partition("\n") for entry in await repo.git.fields("config", "--list", "-z")]
        overrides = tuple(setting for key, _, value in entries for setting in _disarm(key, value))
        return replace(repo, git=Git(repo.root, overrides))

    @property
    def project(self) -> Path:
        """The folder that holds the config, the plan and AGENTS.md."""
        return self.root / self.subfolder

    @property
    def state_dir(self) -> Path:
        return self.git_dir / "codex-worker"

    @cached_property
    def cache_dir(self) -> Path:
        """Where this repository's worktrees and tool caches live, outside it."""
        digest = hashlib.sha256(os.fsencode(self.git_dir)).hexdigest()[:12]
        usual, visible = (home / digest for home in cache_homes())
        needs_visible = not usual.exists() and (visible.exists() or (self.root / "package.json").exists())
        return visible if needs_visible else usual

    async def resolve(self, revision: str) -> str | None:
        """The commit that `revision` names."""
        return await self.git.maybe("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    async def tree_of(self, commit: str) -> str:
        """The tree of the commit with this id."""
        if commit not in self.trees:
            self.trees[commit] = await self.git("rev-parse", f"{commit}^{{tree}}")
        return self.trees[commit]

    async def current_branch(self) -> str | None:
        ref = await self.git.maybe("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    async def files(self, commit: str, only: Callable[[str], object] = bool) -> dict[str, Blob]:
        entries = (entry.split("\t", 1) for entry in await self.git.fields("ls-tree", "-r", "-z", commit))
        return {path: Blob(*info.split()[::2]) for info, path in entries if only(path)}

    async def changes(self, base: str, head: str) -> list[FileChange]:
        fields = await self.git.fields("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", base, head)
        changes = []
        for info, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, status = info[1:].split()
            old, new = Blob(old_mode, old_id), Blob(new_mode, new_id)
            changes.append(FileChange(path, None if status == "A" else old, None if status == "D" else new))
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
        commit = await self.git("commit-tree", "--no-gpg-sign", "-p", parent, "-m", message, tree, env=SCRATCH_IDENTITY)
        self.trees[commit] = tree
        return commit

    async def overlay(self, commit: str, files: Mapping[str, Blob | None], message: str) -> str:
        """A child of `commit` with `files` replaced, or removed where None."""
        removed = Blob("0", "0" * len(commit))
        entries = [f"{(blob or removed).mode} {(blob or removed).id}\t{path}" for path, blob in files.items()]
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            await self.git("read-tree", commit, env=index)
            await self.git("update-index", "-z", "--index-info", input=nul_terminated(entries), env=index)
            tree = await self.git("write-tree", env=index)
        return await self.scratch_commit(tree, commit, message)


def cache_homes() -> tuple[Path, Path]:
    """Our usual cache folder, and one for Node projects. They are the same unless the first is under a hidden folder.

    Node's file servers and globs refuse whatever lies under one, so suites fail under ~/.cache.
    """
    usual = platformdirs.user_cache_path("codex-worker").resolve()
    hidden = any(part.startswith(".") for part in usual.parts)
    return usual, Path.home().resolve() / "codex-worker-cache" if hidden else usual


def _disarm(key: str, command: str) -> list[str]:
    """Settings that keep a configured filter or merge driver from running."""
    if re.fullmatch(r"filter\..+\.(clean|smudge|process)", key) and not _TRUSTED_FILTER.fullmatch(command):
        return [f"{key}=", f"{key.rpartition('.')[0]}.required=false"]
    if re.fullmatch(r"merge\..+\.driver", key) and command != "true":
        return [f"{key}=git merge-file --marker-size=%L %A %O %B"]
    return []
