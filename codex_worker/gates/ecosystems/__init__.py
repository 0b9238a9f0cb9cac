"""One module for each language: which gates its projects declare, and how a worktree gets their dependencies."""

from codex_worker.gates.ecosystems.base import Ecosystem

ECOSYSTEMS: tuple[type[Ecosystem], ...] = ()
