"""Gates: choosing them, giving a worktree what they need, and running them on a commit."""

from codex_worker.gates.advice import sandbox_advice
from codex_worker.gates.dependencies import Dependencies, Locked, update_commands
from codex_worker.gates.detection import Detected, choose_gates, detect_in, in_project
from codex_worker.gates.environment import Environment
from codex_worker.gates.local import LocalGates
from codex_worker.gates.runner import GateJob, GateReport, GateResult, GateRunner, GateWatcher, TestResults

__all__ = [
    "Dependencies",
    "Detected",
    "Environment",
    "GateJob",
    "GateReport",
    "GateResult",
    "GateRunner",
    "GateWatcher",
    "LocalGates",
    "Locked",
    "TestResults",
    "choose_gates",
    "detect_in",
    "in_project",
    "sandbox_advice",
    "update_commands",
]
