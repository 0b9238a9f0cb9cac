"""Gates: choosing them, giving a worktree what they need, and running them on a commit."""

from codex_worker.gates.advice import sandbox_advice
from codex_worker.gates.detect import choose_gates
from codex_worker.gates.environment import Environment
from codex_worker.gates.local import LocalGates
from codex_worker.gates.runner import GateJob, GateReport, GateResult, GateRunner, GateWatcher, TestResults

__all__ = [
    "Environment",
    "GateJob",
    "GateReport",
    "GateResult",
    "GateRunner",
    "GateWatcher",
    "LocalGates",
    "TestResults",
    "choose_gates",
    "sandbox_advice",
]
