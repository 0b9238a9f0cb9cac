"""The seam between the environment and each language's tools."""

import re
import shlex
import subprocess
import tomllib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from codex_worker.errors import SetupError
from codex_worker.gates.checkout import Checkout
from codex_worker.gates.manifests import named
from codex_worker.repo.worktree import Worktree
from codex_worker.text import read_text
from codex_worker.values import Value

Check = Literal["format", "lint", "build", "types", "test"]
"""The kinds of gate, in the order in which they run."""

_ANSWER_SECONDS = 60
_NOT_THE_PRODUCT = re.compile(
    r"""(?ix) \..* | node_modules | vendor | third.party | external | deps | e2e | fuzz
    | _* (?:doc|example|sample|demo|playground|template|benchmark|fixture|test(?:.?data|.fixture)?) s? _*"""
)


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
    """A worktree while it is being given its dependencies."""

    worktree: Worktree
    manifests: list[str]
    """The commit's files that bear on dependencies, of all ecosystems."""
    caches: Path
    """Shared with the other worktrees of this kind. Only set-up writes here."""
    setup: str | None
    """The project's own set-up, which runs afterwards."""
    execute: Execute
    provided: Provided = field(default_factory=Provided)
    setup_env: dict[str, str] = field(default_factory=dict)
    failures: dict[str, bool] = field(default_factory=dict)
    """For each step that failed, what to do about it, and whether that alone makes the commit red."""

    async def execute_in_each(self, folders: Iterable[Path], command: str, *, network: bool = False) -> bool:
        for folder in folders:
            if not await self.execute(command, folder, network=network):
                return False
        return True

    def install_failed(self, example: str, *, fatal: bool) -> None:
        self.failures[f'Could not install the dependencies. If they are right, set `setup = "{example}"`.'] = fatal

    def mark_as_built(self) -> None:
        self.provided = self.provided.model_copy(update={"built": True})

    def folders(self, name: str) -> list[Path]:
        return folders_with(name, self.manifests)


class Ecosystem:
    """One language's tools, as the user's checkout has them."""

    manifests: ClassVar[tuple[str, ...]]
    """Globs for the names of the files that decide its dependencies."""
    missed_by_cache: ClassVar[tuple[str, ...]] = ()
    """Globs for the names of the sources whose changes its compiler's cache can miss."""

    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self.root = checkout.root

    @cached_property
    def declared(self) -> list[str]:
        """Its manifests in the user's checkout."""
        return self.checkout.tracked(self.manifests)

    def own(self, paths: Iterable[str]) -> list[str]:
        """Its manifests among `paths`."""
        return list(filter(named(self.manifests).search, paths))

    def homes(self, paths: Iterable[str]) -> list[Path]:
        """The folders of the projects that its manifests among `paths` declare, each after those above it."""
        folders = (Path(path).parent for path in self.own(paths))
        return sorted({folder.parent if folder.name == "requirements" else folder for folder in folders})

    def detect(self, folder: Path) -> dict[Check, str]:
        """The checks that the project in a folder of the checkout declares and can run."""
        raise NotImplementedError

    def is_tested_apart(self, folder: Path) -> bool:
        """Whether the project in a folder has tests and dependencies of its own, which no project above it covers."""
        raise NotImplementedError

    def stamp(self) -> object:
        """Plain data that changes when the user installs something that worktrees borrow."""
        return None

    async def provide(self, site: Site) -> None:
        """Give the worktree its dependencies. No package's own code may run while the network is open."""
        raise NotImplementedError

    def finish(self, site: Site) -> None:
        """Take account of what has been installed, by `provide` or by the project's own set-up."""

    def cache_keys(self, digest: str) -> dict[str, str]:
        """Variables that keep apart the builds for each `digest` of the files that are `missed_by_cache`."""
        return {}

    def tidy(self, worktree: Worktree, provided: Provided) -> None:
        """Remove from its `builds` whatever the compiler would not notice to be stale."""


def folders_with(name: str, paths: Iterable[str]) -> list[Path]:
    """The folders that hold a file of this name, the shallowest first."""
    return sorted((path.parent for path in map(Path, paths) if path.name == name), key=lambda path: len(path.parts))


def is_product(folder: Path) -> bool:
    """Whether a project in this folder is the product's own: no docs, example, test data or copied dependency."""
    return not any(map(_NOT_THE_PRODUCT.fullmatch, folder.parts))


def is_near_the_top(folder: Path) -> bool:
    """Whether a project in this folder is one of the repository's main ones, as `backend` and `apps/web` are."""
    return len(folder.parts) <= 2 and is_product(folder)


def in_folder(folder: Path, command: str) -> str:
    return f"cd {shlex.quote(f'./{folder}')} && {command}" if folder.parts else command


def ask(*argv: str | Path, cwd: Path) -> str:
    """What one of the user's own tools prints, or nothing if it cannot say. This blocks."""
    try:
        done = subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="surrogateescape").strip()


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


def tables(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def modified_at(*paths: Path) -> int:
    """When the newest of these was written, or 0 if none exists."""
    return max((path.stat().st_mtime_ns for path in paths if path.exists()), default=0)
