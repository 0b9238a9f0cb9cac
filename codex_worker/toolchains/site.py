"""A worktree while a toolchain gives it its dependencies."""

import re
import shlex
from collections.abc import Awaitable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from codex_worker.repo.worktree import Worktree
from codex_worker.toolchains.tree import Tree
from codex_worker.values import Value

_BACKGROUND = re.compile(r"(?<![&<>])&(?!&)")
_LOGIN_IN_ADDRESS = re.compile(r"(?:^|(?<=//))[^/\s]+@")


class Provided(Value):
    """What was put in place for a worktree, and how commands find it."""

    env: dict[str, str] = {}
    offline: dict[str, str] = {}
    """More variables, for commands that have no network."""
    search: dict[str, list[str]] = {}
    """The folders that go first on PATH, and on other search paths."""
    installed: list[str] = []
    """Untracked paths in the worktree. They are kept, exactly as they are."""
    builds: list[str] = []
    """Untracked folders in the worktree where a compiler keeps its work from run to run."""
    shared: list[str] = []
    """Such folders outside the worktree."""
    crates: list[str] = []
    """The project's own Rust packages, whose builds are not kept."""
    built: bool = False
    """Whether some of it was made from the project's sources, and so is good for one commit only."""


class Execute(Protocol):
    def __call__(
        self, command: str, folder: Path = ..., *, network: bool = False, env: Mapping[str, str] = ...
    ) -> Awaitable[bool]:
        """Run a shell command in the sandbox, in a folder of the worktree, and tell whether it succeeded."""


@dataclass
class Site:
    worktree: Worktree
    tree: Tree
    """The commit's files that bear on dependencies, of all toolchains."""
    caches: Path
    """Shared with the other worktrees of this kind. Only set-up writes here."""
    setup: str | None
    """The project's own set-up, which runs afterwards."""
    execute: Execute
    provided: Provided = field(default_factory=Provided)
    setup_env: dict[str, str] = field(default_factory=dict)
    failures: dict[str, bool] = field(default_factory=dict)
    """For each step that failed, what to do about it, and whether that alone makes the commit red."""
    missing_tools: list[str] = field(default_factory=list)
    """What the checkout's own checks need, and neither the user has nor an install could get."""

    async def execute_in_each(self, folders: Iterable[Path], command: str, *, network: bool = False) -> bool:
        for folder in folders:
            if not await self.execute(command, folder, network=network):
                return False
        return True

    def install_failed(self, example: str, *, fatal: bool) -> None:
        self.failures[f'Could not install the dependencies. If they are right, set `setup = "{example}"`.'] = fatal

    def mark_as_built(self) -> None:
        self.provided = self.provided.model_copy(update={"built": True})


def in_folder(folder: Path, command: str) -> str:
    if not folder.parts:
        return command
    if _BACKGROUND.search(command):  # or the `cd` would go there too
        command = f"(\n{command}\n)"
    return f"cd {shlex.quote(f'./{folder}')} && {command}"


def without_logins(addresses: str) -> str:
    """A private index stays named, or its packages would be sought in the public one."""
    return _LOGIN_IN_ADDRESS.sub("", addresses)
