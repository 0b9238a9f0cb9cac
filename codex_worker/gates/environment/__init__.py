"""Preparing a worktree for a worker or a gate: its variables, its dependencies and its sandbox."""

from codex_worker.gates.environment import variables
from codex_worker.gates.environment.checkout import INCLUDE_FILE, Checkout
from codex_worker.gates.environment.digests import digest
from codex_worker.gates.environment.environment import Environment
from codex_worker.gates.environment.record import Record

__all__ = ["INCLUDE_FILE", "Checkout", "Environment", "Record", "digest", "variables"]
