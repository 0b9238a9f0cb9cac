"""What one project's settings add to each of its sandboxes."""

import glob
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from codex_worker.codex.project_secrets import private_files
from codex_worker.codex.sandbox import Sandbox
from codex_worker.config import Access, Config
from codex_worker.repo.repository import Repository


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
        return (*private_files(Repository.locate(self._root)), *self._paths(self._config.private))

    def _paths(self, patterns: Iterable[str]) -> tuple[Path, ...]:
        """What a setting's paths and globs name. A relative one starts at the project."""
        names = []
        for pattern in map(os.path.expanduser, patterns):
            names.append(pattern)
            if glob.has_magic(pattern):
                names += glob.glob(pattern, root_dir=self._root, recursive=True, include_hidden=True)  # noqa: PTH207
        return tuple(self._root / name for name in names)
