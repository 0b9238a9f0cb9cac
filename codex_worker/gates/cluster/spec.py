"""All that a node is told of a project, besides its commits."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from anyio.to_thread import run_sync

from codex_worker.config import Config, Gate
from codex_worker.errors import SetupError
from codex_worker.gates.environment import INCLUDE_FILE, Checkout, digest
from codex_worker.repo.repository import Repository


@dataclass(frozen=True)
class ProjectSpec:
    mirror: str
    """The name of the project's folder on the node."""
    object_format: str
    subfolder: Path
    config: Config
    variables: list[str]
    """The names that the config passes through. Their values are the node's own."""
    registries: str
    """A digest of the checkout's registry settings. Only a commit that has the same gets the node's logins."""
    git_config: bytes
    included: dict[str, tuple[int, bytes]]
    """The mode and the contents of each file."""

    @classmethod
    async def of(cls, repo: Repository, config: Config, gates: Sequence[Gate]) -> Self:
        await _refuse_filtered_files(repo)
        checkout = Checkout(repo.root)
        passed = (env for env in (config.setup_env, *(gate.env for gate in gates)) if isinstance(env, list))
        return cls(
            mirror=digest(socket.gethostname(), str(repo.git_dir))[:12],
            object_format=await repo.git("rev-parse", "--show-object-format"),
            subfolder=repo.subfolder,
            # Roles and `notify` may hold tokens.
            config=config.model_copy(update={"gates": list(gates), "gate_jobs": None, "roles": {}, "notify": []}),
            variables=[name for names in passed for name in names if name in os.environ],
            registries=await run_sync(lambda: checkout.registries),
            git_config=await run_sync(lambda: checkout.home_files[".gitconfig"]),
            included=await run_sync(_included_files, checkout) if config.cluster_sends_included else {},
        )


async def _refuse_filtered_files(repo: Repository) -> None:
    for tool in ("lfs", "git-crypt"):
        if kept := await repo.git.fields("ls-files", "-z", "--", f":(attr:filter={tool})"):
            raise SetupError(f"Nodes cannot get {kept[0]}, which the {tool} filter keeps. Run without a cluster.")


def _included_files(checkout: Checkout) -> dict[str, tuple[int, bytes]]:
    names = [INCLUDE_FILE, *checkout.included] if checkout.included else []
    return {name: ((checkout.root / name).stat().st_mode, (checkout.root / name).read_bytes()) for name in names}
