"""What a language's module tells the rest of the program."""

import shlex
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

from codex_worker.repo.worktree import Worktree
from codex_worker.toolchains.formats import Format
from codex_worker.toolchains.reading import text_of
from codex_worker.toolchains.site import Provided, Site
from codex_worker.toolchains.tree import Tree, named

Kind = Literal["generate", "format", "lint", "build", "types", "check", "test"]
"""The kinds of gate, in the order in which they run."""

SYNTAX_ERROR = b") broken on purpose (\n"


@dataclass(frozen=True)
class LockFile:
    update: str
    """Brings it in line with the manifests, and upgrades nothing else."""
    install: str
    """What the user runs once it has changed."""

    @property
    def program(self) -> str:
        return self.install.partition(" ")[0]


@dataclass(frozen=True)
class Variables:
    """The environment that a language's tools need. Any other variable of the user's is withheld."""

    passed: str = ""
    """Names, with spaces between, of those that every command gets."""
    folders: Mapping[str, list[str]] = field(default_factory=dict)
    """Where tools live under the user's HOME. They must be told, as HOME moves."""
    downloaded: Mapping[str, list[str]] = field(default_factory=dict)
    """Likewise for what tools have downloaded, such as browsers. A `setup` downloads its own."""
    fixed: Mapping[str, str] = field(default_factory=dict)
    """These turn off checks for updates. Under a list of domains, Codex ends a command that calls any other."""
    mirrors: str = ""
    """Names of those that only downloads get."""
    settings: Mapping[str, list[str]] = field(default_factory=dict)
    """The files under HOME that hold the user's registries and logins, by the variable that names each."""
    logins: tuple[str, ...] = ()
    """Such files that the tools find by themselves."""


class Toolchain:
    """One language's tools, as the user's checkout has them."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    """Those of its source files."""
    programs: ClassVar[tuple[str, ...]]
    """The commands that run or check its code."""
    manifests: ClassVar[tuple[str, ...]]
    """Globs for the names of all the files that decide its dependencies."""
    formats: ClassVar[Mapping[str, Format]] = {}
    """How to read those of them that list packages."""
    lock_files: ClassVar[Mapping[str, LockFile]] = {}
    install: ClassVar[Mapping[str, str]] = {}
    """What the user runs once a manifest has changed, where there is no lock file."""
    litter: ClassVar[tuple[str, ...]] = ()
    """What its tools leave behind, in gitignore's syntax. None of it enters a commit."""
    variables: ClassVar[Variables] = Variables()
    ci_checks: ClassVar[Mapping[str, Kind]] = {}
    """The first words of the commands that are checks, where CI runs them."""
    test_programs: ClassVar[tuple[str, ...]] = ()
    """Those that show that a command of CI runs its tests, even where no gate can be made of it."""
    broken: ClassVar[bytes] = SYNTAX_ERROR
    """What `doctor` puts in its source files. Valid code is best, so that a linter cannot stand in for the tests."""
    missed_by_cache: ClassVar[tuple[str, ...]] = ()
    """Globs for the names of the sources whose changes its compiler's cache can miss."""

    def __init__(self, checkout: Tree, tree: Tree | None = None) -> None:
        """Checks are detected in `tree`, or else in the checkout. What is installed always comes from the checkout."""
        self.checkout = checkout
        self.tree = tree or checkout

    @cached_property
    def declared(self) -> list[str]:
        return self.tree.tracked(self.manifests)

    def homes(self, tree: Tree) -> list[Path]:
        """The folders of the projects that its manifests declare, each after those above it."""
        return sorted({self.home_of(path) for path in tree.tracked(self.manifests)})

    @classmethod
    def home_of(cls, manifest: str) -> Path:
        return Path(manifest).parent

    @classmethod
    def format_of(cls, path: str) -> Format | None:
        return next((each for glob, each in cls.formats.items() if named([glob]).search(path)), None)

    # Checks

    def detect(self, folder: Path) -> dict[Kind, str]:
        """The checks that the project in a folder declares and can run."""
        raise NotImplementedError

    def recognise(self, folder: Path, words: list[str]) -> tuple[Kind, str] | None:
        """The gate for a command that CI runs in a folder, if that is a check that can run here."""
        kind = kind_by_prefix(self.ci_checks, words)
        return (kind, shlex.join(words)) if kind and shutil.which(words[0]) else None

    def generator(self, folder: Path) -> str | None:
        """The command with which an install of the project in a folder generates code from its sources."""
        return None

    def junit(self, command: str) -> list[str]:
        """Globs for the JUnit files of one of its checks, where those tell all that the command's status does."""
        return []

    def is_tested_apart(self, folder: Path) -> bool:
        """Whether the project in a folder has tests and dependencies of its own, which no project above it covers."""
        return any(str(folder / name) in self.declared for name in self.lock_files)

    # Installing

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

    def registries(self, tree: Tree) -> Mapping[str, object]:
        """The settings that say where packages come from, by file. With other ones, a download gets no login."""
        return {}

    def build_logic(self, tree: Tree) -> Mapping[str, object]:
        """The project's code that its package manager runs, by file. With other code, a download gets no network."""
        return {}

    def may_download(self, site: Site) -> bool:
        return in_effect(self.build_logic(site.tree)) == in_effect(self.build_logic(self.checkout))

    # Locking

    def workspace_root(self, tree: Tree, folder: Path) -> Path:
        """The folder in which the project in `folder` would be locked."""
        return folder

    def first_lock_file(self, project: Path) -> str | None:
        """The lock file that a new project in this absolute folder gets with its first packages."""
        return next(iter(self.lock_files), None)

    async def lock(self, site: Site, folder: Path, name: str) -> bool:
        """Bring the lock file of this name up to date, and tell whether that worked."""
        return await site.execute(self.lock_files[name].update, folder, network=self.may_download(site))


def kind_by_prefix(checks: Mapping[str, Kind], words: list[str]) -> Kind | None:
    command = " ".join(words) + " "
    return next((kind for prefix, kind in checks.items() if command.startswith(prefix + " ")), None)


def texts_of(tree: Tree, names: Iterable[str]) -> dict[str, str]:
    return {path: text_of(tree.root / path) for path in tree.tracked(names)}


def in_effect(settings: Mapping[str, object]) -> dict[str, object]:
    """Settings by file, ready to compare. A file that sets nothing counts as absent."""
    return {path: value for path, value in settings.items() if value}
