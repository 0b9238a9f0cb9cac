"""How a worktree was set up, noted where no sandboxed code can write."""

import json
from contextlib import suppress
from typing import Any, Self

from codex_worker.gates.environment.seal import seal, sweep
from codex_worker.repo.worktree import Worktree
from codex_worker.toolchains.site import Provided
from codex_worker.values import Value

PRIVATE_FOLDERS = ("home", "tmp", "lib")
"""Under `worktree.private`: HOME, TMPDIR, and what is installed outside the tree."""


class Record(Value):
    key: str = ""
    """Stands for all that the set-up depends on. Empty until one has succeeded."""
    provided: Provided = Provided()
    trouble: str = ""
    """What an automatic install said as it failed, where the gates may yet pass without it."""
    included: list[str] = []

    @classmethod
    def read(cls, worktree: Worktree) -> Self:
        with suppress(FileNotFoundError, ValueError):
            return cls.model_validate(json.loads((worktree.folder / "environment.json").read_bytes()))
        return cls()

    def write(self, worktree: Worktree) -> None:
        (worktree.folder / "environment.json").write_text(json.dumps(self.model_dump()))
        worktree.keep([*self.provided.installed, *self.provided.builds, *self.included])

    def seal(self, worktree: Worktree) -> None:
        """Write this record, with the state of all that has been installed."""
        paths = [worktree.path / name for name in self.provided.installed]
        paths += [worktree.private / name for name in PRIVATE_FOLDERS]
        seals = {str(path.relative_to(worktree.folder)): seal(path) for path in paths}
        (worktree.folder / "seals.json").write_text(json.dumps(seals))
        self.write(worktree)

    def sweep(self, worktree: Worktree) -> bool:
        """Remove what was added among the installed files, and tell whether they are otherwise as sealed."""
        if not self.key:
            return False
        seals: dict[str, Any] = json.loads((worktree.folder / "seals.json").read_bytes())
        return all(sweep(worktree.folder / name, sealed) for name, sealed in seals.items())
