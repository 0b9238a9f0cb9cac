"""Run the tasks of Plans.md through parallel Codex workers, and land only what passes the gates.

Names are imported on first use, so that the proof functions and the short commands do not pay for the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from codex_worker.api.details import TaskDetails
    from codex_worker.api.news import News
    from codex_worker.api.orchestrator import Orchestrator, run
    from codex_worker.briefing.instructions import build_instructions
    from codex_worker.briefing.proof import Proof, agents_hash, verify_proof
    from codex_worker.errors import CodexWorkerError, SetupError
    from codex_worker.pipeline.result import RunResult
    from codex_worker.records import TaskRecord
    from codex_worker.review.answers import Clearance, Remark, Review, ReviewRequest
    from codex_worker.values import Finding

__all__ = [
    "Clearance",
    "CodexWorkerError",
    "Finding",
    "News",
    "Orchestrator",
    "Proof",
    "Remark",
    "Review",
    "ReviewRequest",
    "RunResult",
    "SetupError",
    "TaskDetails",
    "TaskRecord",
    "agents_hash",
    "build_instructions",
    "run",
    "verify_proof",
]

_MODULES = {
    "api.details": ["TaskDetails"],
    "api.news": ["News"],
    "api.orchestrator": ["Orchestrator", "run"],
    "briefing.instructions": ["build_instructions"],
    "briefing.proof": ["Proof", "agents_hash", "verify_proof"],
    "errors": ["CodexWorkerError", "SetupError"],
    "pipeline.result": ["RunResult"],
    "records": ["TaskRecord"],
    "review.answers": ["Clearance", "Remark", "Review", "ReviewRequest"],
    "values": ["Finding"],
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
