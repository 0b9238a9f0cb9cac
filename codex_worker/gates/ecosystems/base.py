"""The seam between the environment and each language's tools."""

import tomllib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Protocol

from codex_worker.errors import SetupError
from codex_worker.gates.checkout import Checkout
from codex_worker.repo.worktree import Worktree
from codex_worker.text import read_text
from codex_worker.values import Value

CHECKS = ("format", "lint", "types", "test")
"""The kinds of gate, cheapest first."""


class Provided(Value):
    """What was put in place for a worktree, and how commands find it."""

    env: dict[str, str] = {}
    search: dict[str, list[str]] = {}
    """The folders that go first on PATH, and on other search paths."""
    installed: list[str] = []
    """Untracked paths in the worktree. They are kept, exactly as they are."""
    builds: list[str] = []
    """Untracked folders in the worktree where a compiler keeps its work from run to run."""


class Execute(Protocol):
    def __call__(self, command: str, *, network: bool = False, env: Mapping[str, str] = ...) -> Awaitable[bool]:
        """Run a shell command in the worktree's sandbox, and tell whether it succeeded."""


@dataclass
class Site:
    """A worktree while it is being given its dependencies."""

    worktree: Worktree
    manifests: list[str]
    """The commit's files that bear on dependencies, of all ecosystems."""
    caches: Path
    """Shared with the other worktrees of this kind. Set-up writes in all of it, and gates only in `builds`."""
    setup: str | None
    """The project's own set-up. It runs afterwards, and then nothing is installed automatically."""
    execute: Execute
    give_up: Callable[[str, bool], None]
    """Takes advice on a failed install, and whether that alone makes the commit red."""
    provided: Provided


class Ecosystem:
    """One language's tools, as the user's checkout has them."""

    name: ClassVar[str]
    manifests: ClassVar[tuple[str, ...]]
    """Globs for the names of the files that decide its dependencies."""

    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self.root = checkout.root

    @cached_property
    def declared(self) -> list[str]:
        """Its manifests in the user's checkout."""
        return self.own(self.checkout.tracked(self.manifests))

    def own(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if any(map(PurePosixPath(path).match, self.manifests))]

    def detect(self, folder: Path) -> dict[str, str]:
        """The command for each of the `CHECKS` that the project in `folder` declares and can run."""
        return {}

    def stamp(self) -> object:
        """Plain data that changes when the user installs something that worktrees borrow."""
        return None

    async def provide(self, site: Site) -> None:
        """Give the worktree its dependencies. Install no package in a way that runs its code with the network open."""

    def finish(self, site: Site) -> None:
        """Take account of what the project's own set-up has installed."""

    def tidy(self, worktree: Worktree, provided: Provided) -> None:
        """Remove from its `builds` whatever the compiler would not notice to be stale."""


def text_of(path: Path) -> str:
    """A manifest's text. One that cannot be read declares nothing; its own tool will say what is wrong with it."""
    try:
        return read_text(path) if path.is_file() else ""
    except SetupError:
        return ""


def parsed(path: Path, parse: Callable[[str], object] = tomllib.loads) -> dict[str, Any]:
    try:
        return table(parse(text_of(path)))
    except (ValueError, RecursionError):
        return {}


def table(value: object, *keys: str) -> dict[str, Any]:
    """The table at `keys` in a manifest, or an empty one where it holds anything else."""
    found = value if isinstance(value, dict) else {}
    return table(found.get(keys[0]), *keys[1:]) if keys else found


def modified_at(*paths: Path) -> int:
    """When the newest of these was written, or 0 if none exists."""
    return max((path.stat().st_mtime_ns for path in paths if path.exists()), default=0)
