"""What the user's checkout has to lend a worktree. A bare mirror, as on a cluster's node, has nothing."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from codex_worker.errors import SetupError
from codex_worker.gates.environment.digests import registry_digest
from codex_worker.repo.git import Git
from codex_worker.repo.worktree import Worktree
from codex_worker.text import read_text
from codex_worker.toolchains.tree import Tree

INCLUDE_FILE = ".worktreeinclude"
MAX_INCLUDED_FILES = 5000

# Each toolchain supplies these in its own way: a plain copy would lead back to the user's code.
_NEVER_INCLUDED = (".venv", "venv", "node_modules", "__pycache__")
_GIT_SETTINGS = r"^(user\.name|user\.email|init\.defaultbranch)$"


class Checkout(Tree):
    """Each answer is looked up once, on first use, and blocks."""

    @cached_property
    def paths(self) -> list[str]:
        return self._fields("ls-files", "-z")

    @cached_property
    def included(self) -> list[str]:
        """The untracked files that `.worktreeinclude` names."""
        if not (self.root / INCLUDE_FILE).exists():
            return []
        lines = map(str.rstrip, read_text(self.root / INCLUDE_FILE).split("\n"))
        patterns = [f"--exclude={line}" for line in lines if line and not line.startswith("#")]
        skipped = [f":(exclude,glob)**/{folder}/**" for folder in _NEVER_INCLUDED]
        found = self._fields("ls-files", "-z", "--others", "--ignored", *patterns, "--", *skipped) if patterns else []
        if len(found) > MAX_INCLUDED_FILES:
            raise SetupError(
                f"{INCLUDE_FILE} names {len(found):,} files, and the limit is {MAX_INCLUDED_FILES:,}. "
                "Narrow its patterns, and make large folders with `setup`."
            )
        return [name for name in found if (self.root / name).is_file()]

    @cached_property
    def registries(self) -> str:
        return registry_digest(self)

    def included_digest(self) -> str:
        digest = hashlib.sha256()
        for name in self.included:
            with (self.root / name).open("rb") as file:
                digest.update(os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def missing_from(self, worktree: Worktree) -> list[str]:
        """The included files that a freshly reset worktree lacks, and that would displace nothing of its commit."""

        def has_room(name: str) -> bool:
            folders = (worktree.path / folder for folder in Path(name).parents[:-1])
            blocked = any(folder.is_symlink() or folder.is_file() for folder in folders)
            return not (blocked or os.path.lexists(worktree.path / name))

        return list(filter(has_room, self.included))

    def include_in(self, worktree: Worktree, names: Iterable[str]) -> None:
        for name in names:
            if (self.root / name).is_file():
                shutil.copy(self.root / name, worktree.clear(name))

    @cached_property
    def home_files(self) -> dict[str, bytes]:
        """What a private HOME starts with. The rest of the user's git config may hold tokens, or ask for their key."""
        settings = dict(
            field.partition("\n")[::2] for field in self._fields("config", "-z", "--get-regexp", _GIT_SETTINGS)
        )
        lines = (
            "[{}]\n{} = {}\n".format(*key.split("."), json.dumps(value, ensure_ascii=False))
            for key, value in settings.items()
        )
        versions = Path.home() / ".tool-versions"
        return {".gitconfig": os.fsencode("".join(lines))} | (
            {versions.name: versions.read_bytes()} if versions.is_file() else {}
        )

    def _fields(self, *args: str) -> list[str]:
        return os.fsdecode(Git(self.root).blocking(*args).stdout).split("\0")[:-1]
