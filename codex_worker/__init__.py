"""Run the tasks of Plans.md through parallel Codex workers, and land only what passes the gates.

Names are imported on first use, so that the proof functions and the short commands do not pay for the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from codex_worker.briefing.instructions import build_instructions
    from codex_worker.briefing.proof import Proof, agents_hash, verify_proof
    from codex_worker.errors import CodexWorkerError, SetupError
    from codex_worker.pipeline.conduct import RunResult
    from codex_worker.pipeline.orchestrator import Orchestrator, run

__all__ = [
    "CodexWorkerError",
    "Orchestrator",
    "Proof",
    "RunResult",
    "SetupError",
    "agents_hash",
    "build_instructions",
    "run",
    "verify_proof",
]

_HOMES = {
    "CodexWorkerError": "errors",
    "Orchestrator": "pipeline.orchestrator",
    "Proof": "briefing.proof",
    "RunResult": "pipeline.conduct",
    "SetupError": "errors",
    "agents_hash": "briefing.proof",
    "build_instructions": "briefing.instructions",
    "run": "pipeline.orchestrator",
    "verify_proof": "briefing.proof",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
