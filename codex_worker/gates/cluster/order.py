"""All that a node is told of a project, besides its commits."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from anyio.to_thread import run_sync

from codex_worker.config import Config, Gate
from codex_worker.errors import SetupError
from codex_worker.gates.environment import INCLUDE_FILE, Checkout, digest
from codex_worker.repo.repository import Repository


@dataclass(frozen=True)
class Order:
    mirror: str
    object_format: str
    config: Config
    variables: list[str]
    """The names that the config passes through. Their values are the node's own."""
    git_config: bytes
    included: dict[str, tuple[int, bytes]]
    """The mode and the contents of each file."""

    @classmethod
    async def of(cls, repo: Repository, config: Config, gates: Sequence[Gate]) -> Self:
        for tool in ("lfs", "git-crypt"):
            if kept := await repo.git.fields("ls-files", "-z", "--", f":(attr:filter={tool})"):
                raise SetupError(f"Nodes cannot get {kept[0]}, which the {tool} filter keeps. Run without a cluster.")
        checkout = Checkout(repo.root)

        def included() -> dict[str, tuple[int, bytes]]:
            names = [INCLUDE_FILE, *checkout.included] if config.cluster_sends_included and checkout.included else []
            return {name: ((repo.root / name).stat().st_mode, (repo.root / name).read_bytes()) for name in names}

        passed = (env for env in (config.setup_env, *(gate.env for gate in gates)) if isinstance(env, list))
        return cls(
            mirror=digest(socket.gethostname(), str(repo.git_dir))[:12],
            object_format=await repo.git("rev-parse", "--show-object-format"),
            # Roles hold tokens.
            config=config.model_copy(update={"gates": list(gates), "gate_jobs": None, "roles": {}}),
            variables=[name for names in passed for name in names if name in os.environ],
            git_config=await run_sync(lambda: checkout.home_files[".gitconfig"]),
            included=await run_sync(included),
        )
