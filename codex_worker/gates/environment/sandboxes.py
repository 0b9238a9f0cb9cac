"""What code that runs in a worktree gets: its variables, the folders it may write, and its network."""

import os
import re
from pathlib import Path

from codex_worker.codex import Confinement, Sandbox
from codex_worker.codex.sandbox import Mode
from codex_worker.config import FILE_NAME, Access, Config
from codex_worker.errors import SetupError
from codex_worker.gates.environment import variables
from codex_worker.gates.environment.checkout import Checkout
from codex_worker.repo.worktree import Worktree
from codex_worker.toolchains.site import Provided

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")


class Sandboxes:
    def __init__(self, checkout: Checkout, config: Config) -> None:
        self._checkout = checkout
        self._confinement = Confinement(checkout.root / checkout.top, config)
        self.toolchain = variables.toolchain(browsers=not config.setup)
        for access in (*(config.gates or ()), *config.roles.values()):
            for path in access.writable:
                self._writable(path)

    def make(self, worktree: Worktree, provided: Provided, access: Access, mode: Mode, *own: Path) -> Sandbox:
        home, tmp = worktree.private / "home", worktree.private / "tmp"
        env = self.toolchain | {"HOME": str(home), "TMPDIR": str(tmp), "MISE_TRUSTED_CONFIG_PATHS": str(worktree.path)}
        env |= (
            variables.QUIET
            | provided.env
            | ({} if access.network else provided.offline)
            | variables.requested(access.env)
        )
        for name in _SEARCH_PATHS:
            entries = [entry for entry in env.get(name, "").split(os.pathsep) if entry]
            entries = [place for entry in entries for place in self._moved(entry, worktree)]
            if entries := provided.search.get(name, []) + entries:
                env[name] = os.pathsep.join(entries)
        extra = map(self._writable, access.writable)
        network = access.network if isinstance(access.network, bool) else tuple(access.network) or False
        writable = (home, tmp, *own, *map(Path, provided.shared), *extra)
        return self._confinement.apply(Sandbox(worktree.path, env, writable, network, mode), access)

    def _writable(self, path: str) -> Path:
        folder = self._checkout.root / self._checkout.top / re.sub(r"^~(?=/|$)", lambda _: str(Path.home()), path)
        if not folder.is_dir() or set(path).intersection("*?[]"):
            raise SetupError(
                f"{FILE_NAME}: `writable` names {path!r}, which is no folder. Make it, or name one that exists."
            )
        return folder.resolve()

    def _moved(self, entry: str, worktree: Worktree) -> list[str]:
        """A search path's entry, with the worktree in place of the checkout. Tools kept there stay within reach."""
        place = Path(entry).resolve()
        if not (Path(entry).is_absolute() and place.is_relative_to(self._checkout.root)):
            return [entry]
        moved = str(worktree.path / place.relative_to(self._checkout.root))
        return [moved] if self._checkout.tracks(place) else [moved, entry]


def caches(worktree: Worktree) -> Path:
    """What worktrees of one kind share. Workers' caches are never those of gates."""
    return worktree.folder.parent / "caches" / kind(worktree)


def kind(worktree: Worktree) -> str:
    return worktree.folder.name.partition("-")[0]


def share(folder: Path) -> None:
    """Make a folder that several sandboxes may write in at once.

    Codex guards these names in each writable folder. It makes the ones that are missing and removes them afterwards,
    which would pull them from under a sandbox that is just starting.
    """
    for name in (".agents", ".aws", ".codex", ".git"):
        if not os.path.lexists(folder / name):
            (folder / name / "keep").mkdir(parents=True, exist_ok=True)
