"""Judging a turn by its final event, its messages and its diff. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from codex_worker.briefing.proof import Proof, gave_up, without_proof
from codex_worker.codex import TurnResult
from codex_worker.values import Reason, State

Excuse = Literal["outage", "rate_limit", "new_thread", "conflict"]


@dataclass(frozen=True)
class Setback:
    """The task needs another turn. It costs an attempt unless it has an `excuse`, which has a cap of its own."""

    reason: Reason
    detail: str
    feedback: str | None = None
    """The template of what the worker is told. Without one, it hears again what it was told last."""
    values: Mapping[str, object] = field(default_factory=dict)
    excuse: Excuse | None = None


@dataclass(frozen=True)
class Ending:
    """As far as this run goes with the task, unless the PM decides otherwise."""

    state: State
    reason: Reason | None = None
    detail: str = ""


@dataclass(frozen=True)
class Halt:
    """No worker can go on until a person acts."""

    why: str


def judge(result: TurnResult, proof: Proof, *, changed: bool, read_only: bool) -> Setback | Ending | Halt | None:
    """What is wrong with a turn, if anything. `changed` compares with the task's base, not with the last attempt."""
    if fault := result.fault:
        said = fault.message
        match fault.kind:
            case "quota":
                return Halt(f"Codex's quota is spent ({said}). When it is renewed, the same command goes on.")
            case "login":
                return Halt(f"Codex has lost its login ({said}). After `codex login`, the same command goes on.")
            case "rate_limit":
                return Setback("codex_failed", said, excuse="rate_limit")
            case "outage" | "interrupted":
                return Setback("codex_failed", said, excuse="outage")
            case "context_full" | "thread_lost":
                return Setback("codex_failed", said, excuse="new_thread")
            case "timeout":
                return Setback("timeout", said, "timeout", {"message": said})
            case "failed":
                return Setback("codex_failed", said, "codex_failed", {"message": said})
    final = result.messages[-1] if result.messages else ""
    if why := gave_up(final):
        return Ending("failed", "gave_up", why)
    if proof.status == "missing":
        return Ending("failed", "proof_missing", "the worker gave no AGENTS_SUMMARY line")
    if proof.status == "mismatch":
        return Setback("proof_mismatch", f"{proof.hash} is not the hash of AGENTS.md", "proof_mismatch")
    if read_only and changed:
        return Ending("failed", "suspect", "a read-only worker changed files")
    if read_only and not final_answer(result):
        return Setback("no_change", "the worker gave no answer", "no_answer")
    if not read_only and not changed:
        return Setback("no_change", "the worker changed nothing", "no_change")
    return None


def final_answer(result: TurnResult) -> str:
    return without_proof(result.messages[-1]) if result.messages else ""
