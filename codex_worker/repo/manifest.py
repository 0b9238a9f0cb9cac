"""What a worktree holds besides its commit. It is on disk, so that a later run can still save the work."""

import json
import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Self

from codex_worker.repo.ignored import any_of

FILE_NAME = "manifest.json"

# Format version 1 stored no patterns and used these. The toolchains replace them when they prepare a worktree.
_LEFTOVERS = (
    *("__pycache__/", "*.pyc", "*.egg-info/", ".venv/", ".tox/", ".nox/", ".coverage", ".hypothesis/"),
    *(".pytest_cache/", ".mypy_cache/", ".ruff_cache/"),
    *("node_modules/", ".eslintcache", "*.tsbuildinfo", ".nyc_output/", ".pnpm-store/", ".DS_Store"),
)


@dataclass(frozen=True)
class Manifest:
    git_dir: str
    kept: frozenset[str] = frozenset()
    """Untracked paths that outlive a reset, such as installed dependencies."""
    supplied: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that we put there from the user's checkout."""
    clean_for: str | None = None
    """The pool that may take the tracked files to match the index, without looking."""
    leftovers: tuple[str, ...] = _LEFTOVERS
    """gitignore patterns for what tools leave behind. None of it enters a commit, even if git does not ignore it."""

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            stored = json.loads((folder / FILE_NAME).read_bytes())
            return cls(
                git_dir=stored["git_dir"],
                kept=frozenset(stored["kept"]),
                supplied=stored["supplied"],
                clean_for=stored.get("clean_for"),
                leftovers=tuple(stored.get("leftovers", _LEFTOVERS)),
            )
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        draft = folder / "manifest.new"
        draft.write_text(json.dumps(asdict(self), default=sorted))  # unlike pydantic, this takes any file name
        draft.replace(folder / FILE_NAME)

    def is_leftover(self, path: str) -> bool:
        return bool(self._leftover_paths.match("/" + path.rstrip("/")))

    @cached_property
    def _leftover_paths(self) -> re.Pattern[str]:
        return any_of(tuple("*/" + pattern.strip("/") for pattern in self.leftovers))

    def is_as_supplied(self, root: Path, name: str) -> bool:
        """Whether we supplied the file `name` under `root`, and nobody has edited it since."""
        if name not in self.supplied:
            return False
        path = root / name
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return file_digest(file, sha256).hexdigest() == self.supplied[name]
