"""What `approve`, `retry` and `cancel` mean for a task. Pure; a refusal is a `SetupError`."""

from codex_worker.briefing.prompts import Prompts
from codex_worker.errors import SetupError
from codex_worker.pipeline.task import events as on
from codex_worker.records import Decision, TaskRecord

_STOPPED = ("review", "failed", "cancelled")


def decide(record: TaskRecord, decision: Decision, prompts: Prompts) -> on.DecisionEvent | None:
    """None if the record stays as it is. A decision may be given again, as it is after Ctrl-C."""
    if _is_repeated(record, decision):
        return None
    if record.state == "done":
        raise SetupError(f"{record.id} is done. For more work on it, add a task.")
    match decision.kind:
        case "approve":
            return _approve(record, decision)
        case "retry":
            return _retry(record, decision, prompts)
        case "cancel":
            return on.Cancelled()
        case "steer":
            if record.state != "working":
                raise SetupError(f"No worker is on {record.id} now. Use `retry {record.id} --feedback` instead.")
            return None


def _is_repeated(record: TaskRecord, decision: Decision) -> bool:
    if record.state in _STOPPED or not record.work:
        return False
    if decision.kind == "approve":
        is_same_commit = record.approval == record.work.commit and record.work.commit.startswith(decision.commit or "")
        return is_same_commit and record.work.accepted and record.work.held is None
    is_same_retry = decision.kind == "retry" and record.retry_text == decision.text and not decision.edits
    return is_same_retry and record.state != "blocked"


def _approve(record: TaskRecord, decision: Decision) -> on.Approved:
    name, work = record.id, record.work
    if record.state not in _STOPPED:
        _require_hold(record)
    if not work or (work.is_empty and not work.accepted and record.reason != "rejected"):
        raise SetupError(f"{name} has no change to approve. Use `codex-worker retry {name}`.")
    if not (decision.commit and work.commit.startswith(decision.commit)):
        raise SetupError(f"{name} has changed since. Look again: `codex-worker show {name}`.")
    if work.refusal:
        raise SetupError(f"{name} cannot land. {work.refusal}")
    return on.Approved()


def _require_hold(record: TaskRecord) -> None:
    """A held change is gated again after a dependency is revised, and can be approved all the while."""
    if record.reworded:
        raise SetupError(f"The text of {record.id} has changed, so its worker hears that first. Then look again.")
    if not record.work or record.work.held is None or record.state == "blocked":
        raise SetupError(f"{record.id} is {record.state}, not held. `codex-worker wait` returns when one is.")


def _retry(record: TaskRecord, decision: Decision, prompts: Prompts) -> on.Retried:
    is_waiting = record.state == "pending" and record.work and record.work.accepted
    has_new_text = record.state == "pending" and record.reworded
    if record.state not in (*_STOPPED, "blocked") and not (is_waiting or has_new_text):
        raise SetupError(f"{record.id} is {record.state}. Use `steer` while it works, or `run` to resume it.")
    earlier = prompts.feedback("proof_missing") if record.reason == "proof_missing" else record.feedback
    feedback = prompts.feedback("retry", text=decision.text, earlier=earlier, edited=bool(decision.edits))
    return on.Retried(decision.text, feedback if record.turns or decision.text else "", decision.edits)
