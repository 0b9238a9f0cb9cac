"""A task's state machine: from its record and what happened to its next record. Pure.

Every `match` here ends in `assert_never`, so mypy fails wherever a new state or event is not handled.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import assert_never

from codex_worker.pipeline.task import events as on
from codex_worker.records import RetryCause, ReviewRound, TaskRecord, Thread, Work
from codex_worker.text import one_line, valid_unicode
from codex_worker.values import Finding, Reason, State

MAX_EARLIER_ANSWERS_CHARACTERS = 20_000
MAX_ROUNDS_KEPT = 10
MAX_FINDING_ROUNDS = 3


@dataclass(frozen=True)
class Limits:
    max_attempts: int = 3
    max_outages: int = 20

    def retries(self, cause: RetryCause) -> float:
        """How many further turns a task may take for this cause."""
        match cause:
            case "attempt":
                return self.max_attempts - 1
            case "outage":
                return self.max_outages
            case "conflict":
                return 10
            case "partial":
                return 8
            case "new_thread":
                return 5
            case "install":
                return 3
            case "findings" | "pause":  # `untold_findings` and `max_wait` bound these
                return float("inf")
        assert_never(cause)


class IllegalTransition(Exception):
    """A bug: this cannot happen to a task in that state."""


def transition(record: TaskRecord, event: on.TaskEvent, limits: Limits) -> TaskRecord:
    if not is_legal(record.state, event):
        raise IllegalTransition(f"{type(event).__name__} cannot happen to {record.id}, which is {record.state}")
    if isinstance(event, on.RunEvent):
        return _in_run(record, event)
    if isinstance(event, on.StatusEvent):
        return _with_status(record, event)
    if isinstance(event, on.TurnEvent):
        return _in_turn(record, event)
    if isinstance(event, on.VerdictEvent):
        return _judged(record, event, limits)
    if isinstance(event, on.DecisionEvent):
        return _decided(record, event)
    assert_never(event)


def is_legal(state: State, event: on.TaskEvent) -> bool:
    # What is on the branch is done, whatever else has been said of it.
    if isinstance(event, on.RunEvent | on.Finished):
        return True
    match state:
        case "pending" | "checking":
            return isinstance(event, on.StatusEvent | on.TurnBegan | on.VerdictEvent | on.DecisionEvent)
        case "working":
            return isinstance(event, on.TurnEvent | on.Accepted | on.SentBack | on.Failed | on.Cancelled)
        case "review":
            return isinstance(event, on.StatusEvent | on.Screened | on.SentBack | on.DecisionEvent)
        case "blocked":
            return isinstance(event, on.StatusEvent | on.Retried | on.Cancelled)
        case "failed" | "cancelled":
            return isinstance(event, on.DecisionEvent)
        case "done":
            return False
    assert_never(state)


def untold_findings(record: TaskRecord, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Those that should go to the worker before anyone else is asked."""
    if record.retries.get("findings", 0) >= MAX_FINDING_ROUNDS:
        return ()
    return new_findings(findings, known=record.told)


def new_findings(findings: Iterable[Finding], *, known: Iterable[Finding]) -> tuple[Finding, ...]:
    """A finding stays the same one when its line moves."""
    seen = {(finding.rule, finding.path, finding.message) for finding in known}
    return tuple(finding for finding in findings if (finding.rule, finding.path, finding.message) not in seen)


def without_verdicts(work: Work) -> Work:
    """The same files, with a turn due. What was found stays on show until that turn."""
    return replace(work, accepted=False, checked=False, replayed=False, held=None, approved=False)


def _in_run(record: TaskRecord, event: on.RunEvent) -> TaskRecord:
    match event:
        case on.Entered(run):
            return record if run in record.runs else replace(record, runs=(*record.runs, run))
        case on.Described():
            return _described(record, event)
        case on.DependencyRevised():
            return _outdated(record)
        case on.ReviewTightened():
            return _unreviewed(record)
        case on.Spent(usage, thread_total):
            thread = replace(record.thread, usage=thread_total) if record.thread and thread_total else record.thread
            return replace(record, usage=record.usage + usage, thread=thread)
        case on.Interrupted():
            return _in_state(record, "pending") if record.state in ("working", "checking") else record
    assert_never(event)


def _described(record: TaskRecord, event: on.Described) -> TaskRecord:
    same_text = (event.title, event.brief) == (record.title, record.brief)
    record = replace(record, depends=tuple(dict.fromkeys((*record.depends, *event.depends))))
    record = replace(record, id=event.id, title=event.title, brief=event.brief, place=event.place, verify=event.verify)
    if same_text or not record.work or record.state == "done":
        return record
    # Whatever was done without the new text, its worker has to hear it.
    thread = record.thread and replace(record.thread, briefed=False)
    record = replace(record, thread=thread, work=without_verdicts(record.work), reworded=True)
    return _in_state(record, "pending") if record.state in ("checking", "review") else record


def _outdated(record: TaskRecord) -> TaskRecord:
    work = record.work
    if not work or record.state == "done":
        return record
    work = replace(work, checked=False, replayed=False)
    if work.is_empty:  # the verdict was on the dependencies' work, as it has no diff of its own
        work = replace(work, approved=False, held=None)
    return _reconsidered(replace(record, work=work, outdated=True))


def _reconsidered(record: TaskRecord) -> TaskRecord:
    """A worker may have given up because of unfinished work below it, so it gets to see the revision."""
    if record.reason == "gave_up" and record.outdated and _work(record).built_on:
        return _in_state(record, "pending")
    return record


def _unreviewed(record: TaskRecord) -> TaskRecord:
    work = record.work
    if not work or record.state == "done" or record.approval == work.commit:
        return record
    return replace(record, work=replace(work, approved=False))


def _with_status(record: TaskRecord, event: on.StatusEvent) -> TaskRecord:
    match event:
        case on.Waiting(detail, waits_for, behind_holds, reason):
            return replace(_in_state(record, "pending", reason, detail), waits_for=waits_for, behind_holds=behind_holds)
        case on.Checking(behind_holds):
            return replace(_in_state(record, "checking"), behind_holds=behind_holds)
        case on.Held(why, findings, behind_holds):
            suspect = any(finding.layer != "review" for finding in findings)
            record = _in_state(record, "review", "suspect" if suspect else None, why)
            work = replace(_work(record), held=why, findings=findings)
            return replace(record, work=work, behind_holds=behind_holds, retry_text=None)
        case on.Blocked(reason, detail):
            return _in_state(record, "blocked", reason, detail)
        case on.Failed(reason, detail):
            return _reconsidered(_failed(record, reason, detail))
        case on.Finished(commit):
            return replace(_in_state(record, "done"), landed=commit)
    assert_never(event)


def _in_turn(record: TaskRecord, event: on.TurnEvent) -> TaskRecord:
    match event:
        case on.TurnBegan(work, review, feedback):
            begun_under = record.begun_under if record.begun_under == "pm" or review == "none" else review
            record = replace(record, has_conflict=False, reworded=False, outdated=False)
            return replace(_in_state(record, "working"), work=work, feedback=feedback, begun_under=begun_under)
        case on.WorkerReady(folder):
            return replace(record, turns=record.turns + 1, folder=folder, unsaved=True)
        case on.ThreadOpened(thread):
            return replace(record, thread=thread)
        case on.WorkSaved(work):
            return replace(record, work=work, unsaved=False)
        case on.Proved(proof):
            return replace(record, thread=replace(_thread(record), proof=valid_unicode(proof)))
        case on.Answered(answer, is_interim):
            return _answered(record, valid_unicode(answer), is_interim)
    assert_never(event)


def _answered(record: TaskRecord, answer: str, is_interim: bool) -> TaskRecord:
    thread = record.thread and replace(record.thread, briefed=not record.reworded)
    retries = {**record.retries, "outage": 0}  # only outages in a row count
    record = replace(record, thread=thread, feedback="", retries=retries)
    if not answer:
        return record
    replaces_last = record.answer_is_interim or answer == record.answer
    earlier = record.earlier_answers if replaces_last else record.account[:MAX_EARLIER_ANSWERS_CHARACTERS]
    return replace(record, answer=answer, answer_is_interim=is_interim, earlier_answers=earlier)


def _judged(record: TaskRecord, event: on.VerdictEvent, limits: Limits) -> TaskRecord:
    work = _work(record)
    match event:
        case on.Accepted(claim):
            if record.reworded:
                return _in_state(record, "pending", None, "its text has changed")
            work = replace(work, accepted=True, claim=claim)
            return replace(_in_state(record, "checking"), work=work, breaks=(), has_conflict=False)
        case on.SentBack():
            return _sent_back(record, event, limits)
        case on.Screened(findings, conflicts, needs_replay):
            from_replay = _found(work, by_replay=True) if needs_replay else ()
            work = _with_findings(work, (*findings, *from_replay))
            work = replace(work, checked=work.checked and not conflicts)
        case on.GatesPassed(results):
            work = replace(work, checked=True, gates=results)
        case on.Replayed(findings, conclusive):
            work = replace(_with_findings(work, (*_found(work, by_replay=False), *findings)), replayed=conclusive)
        case on.Cleared(findings):
            work = replace(work, approved=True, findings=findings)
        case _:
            assert_never(event)
    return replace(record, work=work)


def _found(work: Work, *, by_replay: bool) -> tuple[Finding, ...]:
    return tuple(finding for finding in work.screened if (finding.layer == "replay") == by_replay)


def _with_findings(work: Work, screened: tuple[Finding, ...]) -> Work:
    """A decision covers the findings that it was taken on, and no others."""
    if new_findings(screened, known=work.screened):
        return replace(work, screened=screened, findings=screened, approved=False, held=None)
    if new_findings(work.screened, known=screened) and not work.approved:
        return replace(work, screened=screened, findings=screened, held=None)
    return work


def _sent_back(record: TaskRecord, event: on.SentBack, limits: Limits) -> TaskRecord:
    work = _work(record)
    record = replace(
        record,
        work=without_verdicts(work),
        feedback=event.feedback or record.feedback,
        merge_with=record.merge_with if event.merge_with is None else event.merge_with,
        has_conflict=event.cause == "conflict",
        breaks=event.breaks,
    )
    if event.cause == "findings":
        record = replace(record, told=(*record.told, *event.findings))
    if event.reason == "rejected":
        record = replace(record, work=replace(_work(record), findings=event.findings))
        record = _with_round(record, event.detail)
    if event.cause == "new_thread":
        record = _without_thread(record)

    if event.cause == "attempt":
        record = _after_attempt(record, f"{event.reason}: {one_line(event.detail, 500)}", limits)
        used = record.attempts
    else:
        used = record.retries.get(event.cause, 0) + 1
        record = replace(record, retries={**record.retries, event.cause: used})
    if used > limits.retries(event.cause):
        return _failed(record, event.reason, event.detail)
    return _in_state(record, "pending", event.reason, event.detail)


def _after_attempt(record: TaskRecord, failure: str, limits: Limits) -> TaskRecord:
    """A thread that has failed twice in the same way is unlikely to do better, so the last attempt starts afresh."""
    record = replace(record, attempts=record.attempts + 1, failures=(*record.failures, failure))
    repeated = len(set(record.failures)) < len(record.failures)
    if repeated and record.attempts == limits.max_attempts - 1:
        return replace(_without_thread(record), escalated=True)
    return record


def _decided(record: TaskRecord, event: on.DecisionEvent) -> TaskRecord:
    match event:
        case on.Approved():
            return _approved(record)
        case on.Retried():
            return _retried(record, event)
        case on.Cancelled():
            work = record.work and replace(record.work, held=None)
            return replace(_in_state(record, "cancelled"), work=work, retry_text=None)
    assert_never(event)


def _approved(record: TaskRecord) -> TaskRecord:
    """The PM overrules a hold or a reviewer. Any other failure is only forgiven, and the review is still to come."""
    work = _work(record)
    overrules = work.held is not None or work.approved or record.reason == "rejected"
    return replace(
        _in_state(record, "pending"),
        work=replace(work, accepted=True, approved=overrules, held=None),
        approval=work.commit,
        waived=(*record.waived, *record.breaks),
        breaks=(),
        reworded=False,
        retries={**record.retries, "findings": MAX_FINDING_ROUNDS},  # it takes the work as it stands
    )


def _retried(record: TaskRecord, event: on.Retried) -> TaskRecord:
    if record.work and event.text:
        record = _with_round(record, event.text)
    work = record.work and without_verdicts(record.work)
    if work and event.edits:
        work = replace(work, commit=event.edits.work)
    return replace(
        _in_state(record, "pending"),
        work=work,
        edits=event.edits or record.edits,
        feedback=event.feedback,
        retry_text=event.text,
        attempts=0,
        retries={},
        failures=(),
        escalated=False,
    )


def _failed(record: TaskRecord, reason: Reason, detail: str) -> TaskRecord:
    return replace(_in_state(record, "failed", reason, detail), unsaved=False, retry_text=None)


def _in_state(record: TaskRecord, state: State, reason: Reason | None = None, detail: str = "") -> TaskRecord:
    return replace(record, state=state, reason=reason, detail=one_line(detail, 500), waits_for=(), behind_holds=())


def _with_round(record: TaskRecord, feedback: str) -> TaskRecord:
    work = _work(record)
    latest = ReviewRound(base=work.base, commit=work.commit, feedback=feedback)
    return replace(record, rounds=(*record.rounds, latest)[-MAX_ROUNDS_KEPT:])


def _without_thread(record: TaskRecord) -> TaskRecord:
    if not record.thread:
        return record
    return replace(record, thread=None, old_threads=(*record.old_threads, record.thread.id))


def _work(record: TaskRecord) -> Work:
    if not record.work:
        raise IllegalTransition(f"{record.id} has no work yet")
    return record.work


def _thread(record: TaskRecord) -> Thread:
    if not record.thread:
        raise IllegalTransition(f"{record.id} has no thread yet")
    return record.thread
