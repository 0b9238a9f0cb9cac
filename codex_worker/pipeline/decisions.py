"""What `approve`, `retry` and `cancel` do to a task's record. Pure; a refusal is a `SetupError`."""

from codex_worker.briefing.prompts import Prompts
from codex_worker.errors import SetupError
from codex_worker.records import Decision, TaskRecord


def decide(record: TaskRecord, decision: Decision, prompts: Prompts) -> TaskRecord:
    if record.state == "done":
        raise SetupError(f"{record.id} is done. For more work on it, add a task.")
    match decision.kind:
        case "approve":
            changes = _approve(record, decision)
        case "retry":
            changes = _retry(record, decision, prompts)
        case "cancel":
            changes = {"state": "cancelled"}
        case "steer":
            if record.state != "working":
                raise SetupError(f"No worker is on {record.id} now. Use `retry {record.id} --feedback` instead.")
            return record
    return record.model_copy(update={"reason": None, "detail": "", **changes})


def _approve(record: TaskRecord, decision: Decision) -> dict[str, object]:
    work = record.work
    if record.state not in ("review", "failed", "cancelled"):
        raise SetupError(f"{record.id} is {record.state}, not held. `codex-worker wait` returns when one is.")
    if not work or work.commit == work.base:
        raise SetupError(f"{record.id} has no change to approve. Use `codex-worker retry {record.id}`.")
    if work.commit != decision.commit:
        raise SetupError(f"{record.id} has changed since. Look again: `codex-worker show {record.id}`.")
    # Approving a failed task forgives its turn, such as a missing proof. The screen and the gates still have their say.
    return {
        "state": "pending",
        "work": work.model_copy(update={"accepted": True, "approved": record.state == "review"}),
    }


def _retry(record: TaskRecord, decision: Decision, prompts: Prompts) -> dict[str, object]:
    if record.state not in ("review", "failed", "cancelled", "blocked"):
        raise SetupError(f"{record.id} is {record.state}. Use `steer` while it works, or `run` to go on with it.")
    work, edits = record.work, decision.edits
    earlier = prompts.feedback("proof_missing") if record.reason == "proof_missing" else record.feedback
    feedback = prompts.feedback("retry", text=decision.text, earlier=earlier, edited=bool(edits))
    return {
        "state": "pending",
        "attempts": 0,
        "setbacks": {},
        "work": work and work.afresh(commit=edits.work if edits else work.commit),
        "edits": edits or record.edits,
        "feedback": feedback if record.turns or decision.text else "",
    }
