"""Codex: the ways into it, the roles of its workers, and the sandbox policy."""

from codex_worker.codex.account import UsageWindow
from codex_worker.codex.backends import open_backend
from codex_worker.codex.binary import INSIDE_VARIABLE, Codex
from codex_worker.codex.confinement import Confinement
from codex_worker.codex.faults import Fault, FaultKind
from codex_worker.codex.history import archive_threads, resume_command
from codex_worker.codex.project_secrets import hidden_git_config_warnings
from codex_worker.codex.roles import ResolvedRole, Roles
from codex_worker.codex.sandbox import Sandbox, require_sandbox, run_sandboxed
from codex_worker.codex.status import CodexStatus, check_settings
from codex_worker.codex.turns import (
    Activity,
    Backend,
    Progress,
    Session,
    Signal,
    Spent,
    ThreadKnown,
    TurnResult,
    Worker,
    take_turn,
)

__all__ = [
    "INSIDE_VARIABLE",
    "Activity",
    "Backend",
    "Codex",
    "CodexStatus",
    "Confinement",
    "Fault",
    "FaultKind",
    "Progress",
    "ResolvedRole",
    "Roles",
    "Sandbox",
    "Session",
    "Signal",
    "Spent",
    "ThreadKnown",
    "TurnResult",
    "UsageWindow",
    "Worker",
    "archive_threads",
    "check_settings",
    "hidden_git_config_warnings",
    "open_backend",
    "require_sandbox",
    "resume_command",
    "run_sandboxed",
    "take_turn",
]
