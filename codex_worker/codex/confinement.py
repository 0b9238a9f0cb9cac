"""What one project's settings add to each of its sandboxes."""

import glob
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from codex_worker.codex.sandbox import Sandbox
from codex_worker.config import Access, Config
from codex_worker.repo.git import Git
from codex_worker.repo.repository import Repository

_ENV_FILES = (".env", ".env.*", "*.env", ".envrc", ".dev.vars")
_NOT_THE_USERS = ("node_modules", ".venv", "venv", "site-packages", "__pycache__", ".tox", "target")


class Confinement:
    """For the project at `root`. Its private files are looked up once, on first use, and that blocks."""

    def __init__(self, root: Path, config: Config) -> None:
        self._root = root
        self._config = config

    def apply(self, sandbox: Sandbox, access: Access | None = None) -> Sandbox:
        """`sandbox`, with the project's private files hidden, but for those that `access` grants."""
        if self._config.sandbox == "container":
            return replace(sandbox, mode="danger-full-access")
        granted = self._paths(access.readable) if access else ()
        return replace(sandbox, hidden=(*sandbox.hidden, *self._private), readable=(*sandbox.readable, *granted))

    @cached_property
    def _private(self) -> tuple[Path, ...]:
        repo = Repository.locate(self._root)
        return (repo.state_dir, repo.git_dir / "git-crypt", *self._env_files(), *self._paths(self._config.private))

    def _env_files(self) -> list[Path]:
        """The untracked ones. A worktree has its own copy of those that `.worktreeinclude` names."""
        skipped = [f"--exclude={folder}/" for folder in _NOT_THE_USERS]
        wanted = [f":(top,glob)**/{name}" for name in _ENV_FILES]
        listing = Git(self._root).blocking("ls-files", "-z", "--others", *skipped, "--", *wanted).stdout
        paths = [self._root / name for name in os.fsdecode(listing).split("\0")[:-1]]
        return [path for path in paths if path.is_file()]

    def _paths(self, patterns: Iterable[str]) -> tuple[Path, ...]:
        """What a setting's paths and globs name. A relative one starts at the project."""
        names = []
        for pattern in map(os.path.expanduser, patterns):
            names.append(pattern)
            if glob.has_magic(pattern):
                names += glob.glob(pattern, root_dir=self._root, recursive=True, include_hidden=True)  # noqa: PTH207
        return tuple(self._root / name for name in names)
