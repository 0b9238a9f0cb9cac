"""Judging a turn by its final event, its report and its files. Pure."""

from dataclasses import dataclass

from codex_worker.briefing.prompts import Prompts
from codex_worker.briefing.proof import Proof
from codex_worker.briefing.report import Report
from codex_worker.codex import Fault
from codex_worker.pipeline.checks.failures import listed
from codex_worker.pipeline.task.events import Accepted, Failed, SentBack
from codex_worker.records import RetryCause

Verdict = Accepted | SentBack | Failed


@dataclass(frozen=True, kw_only=True)
class TurnOutcome:
    """A turn that ran to its end."""

    report: Report
    proof: Proof
    read_only: bool = False
    has_change: bool = False
    """The files differ from the task's base."""
    made_progress: bool = False
    """They differ from how this turn found them."""
    left_out: tuple[str, ...] = ()
    """Files that the worker wrote and that no commit can hold."""
    packages: tuple[str, ...] = ()
    lock_failure: str | None = None


def judge_fault(fault: Fault, prompts: Prompts) -> SentBack:
    """For a fault that is not the provider's."""
    if fault.kind in ("context_full", "thread_lost"):
        return SentBack("codex_failed", fault.message, cause="new_thread")
    if fault.kind == "timeout":
        return SentBack("timeout", fault.message, prompts.feedback("timeout", message=fault.message))
    return SentBack("codex_failed", fault.message, prompts.feedback("codex_failed", message=fault.message))


def judge(turn: TurnOutcome, prompts: Prompts) -> Verdict:
    report = turn.report
    if report.status == "gave-up":
        return Failed("gave_up", report.note or report.text or "no reason given")
    if turn.read_only and turn.has_change:
        return Failed("suspect", "a read-only worker changed files")
    if report.status in (None, "partial"):
        return _unfinished(turn, prompts)
    if report.status == "needs-install":
        return _installed(turn, prompts, "install")
    if turn.proof.status == "missing":
        return Failed("proof_missing", "the worker gave no AGENTS_SUMMARY line")
    if turn.proof.status == "mismatch":
        return SentBack("proof_mismatch", "its hash is not that of AGENTS.md", prompts.feedback("proof_mismatch"))
    return _judge_files(turn, prompts)


def _judge_files(turn: TurnOutcome, prompts: Prompts) -> Verdict:
    status = turn.report.status
    if turn.read_only:
        if not (turn.report.text or turn.report.note):
            return SentBack("no_change", "the worker gave no answer", prompts.feedback("no_answer"))
        return Accepted("done")
    if turn.left_out:
        detail = f"{listed(turn.left_out)} cannot be committed"
        return SentBack("files_left_out", detail, prompts.feedback("left_out", paths=turn.left_out))
    if turn.lock_failure:
        return _installed(turn, prompts, "attempt")
    if turn.has_change:
        return Accepted("expected-red" if status == "expected-red" else "done")
    if status == "already-done":
        return Accepted("already-done")
    return SentBack("no_change", "the worker changed nothing", prompts.feedback("no_change"))


def _unfinished(turn: TurnOutcome, prompts: Prompts) -> SentBack:
    cause: RetryCause = "partial" if turn.made_progress else "attempt"
    if turn.report.status is None:
        return SentBack("unfinished", "the turn ended without a STATUS line", prompts.feedback("no_status"), cause)
    return SentBack("unfinished", turn.report.note or "some of it is left", prompts.feedback("partial"), cause)


def _installed(turn: TurnOutcome, prompts: Prompts, cause: RetryCause) -> SentBack:
    if turn.lock_failure:
        feedback = prompts.feedback("install_failed", output=turn.lock_failure)
        return SentBack("gate_failed", "its packages could not be resolved", feedback, cause)
    feedback = prompts.feedback("installed", packages=turn.packages)
    return SentBack("unfinished", "it needs packages installed", feedback, cause)
