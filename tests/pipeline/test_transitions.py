"""The state machine of a task's record."""

import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codex_worker.pipeline.checks.changes import Change, Target
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.steps import Progress, ScreenedChange, Situation, Standing
from codex_worker.pipeline.task.transitions import IllegalTransition, Limits, is_legal, transition, untold_findings
from codex_worker.records import RetryCause, TaskRecord, Thread, Work
from codex_worker.values import Finding, State, Usage

WORK = Work(base="base", commit="work")
SKIP = Finding(layer="structural", rule="skip", message="A test is skipped.", path="test_a.py", line=1)
REPLAY = Finding(layer="replay", rule="replay", message="`test` fails.", path="test_a.py")
NEW = TaskRecord(key="k", id="T1", title="Make it", brief="one")
TURN = (
    on.TurnBegan(WORK, "codex", ""),
    on.WorkerReady("folder"),
    on.ThreadOpened(Thread(id="thread", agents_hash="0")),
    on.WorkSaved(WORK),
    on.Answered("I did it."),
)
ACCEPTED = (*TURN, on.Accepted("done"))
REWORDED = on.Described("T1", "Make it", "two", (), (), ())
EVENTS = [
    *ACCEPTED,
    *(on.Entered(1), REWORDED, on.DependencyRevised(), on.Spent(Usage(input=1)), on.Interrupted(), on.Proved("ok")),
    *(on.Waiting(), on.Checking(), on.Held("why", (SKIP,)), on.Blocked("base_red", ""), on.Failed("gave_up", "")),
    *(on.Finished("landed"), on.Screened((SKIP,)), on.GatesPassed(()), on.Replayed((REPLAY,), True), on.Cleared()),
    *(on.Approved(), on.Retried("", "", None), on.Cancelled(), on.ReviewTightened()),
    *(on.SentBack("gate_failed", "test failed", cause=cause) for cause in get_args(RetryCause)),
]


def after(*events, record=NEW, limits=None):
    for event in events:
        record = transition(record, event, limits or Limits())
    return record


def test_the_examples_cover_every_event():
    assert {type(event) for event in EVENTS} == set(get_args(on.TaskEvent))


def test_the_docs_name_every_state_and_event():
    table = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    names = {*get_args(State), *(event.__name__ for event in get_args(on.TaskEvent))}
    assert names <= set(re.findall(r"`(\w+)`", table))


@settings(max_examples=300)
@given(st.lists(st.sampled_from(EVENTS), max_size=40))
def test_whatever_happens(events):
    record = after(*TURN)
    for event in events:
        if not is_legal(record.state, event) or (isinstance(event, on.Proved) and not record.thread):
            with pytest.raises(IllegalTransition):
                after(event, record=record)
            continue
        before, record = record, after(event, record=record)
        assert record.work, "work is never dropped"
        assert before.state != "done" or record.state == "done"
        assert record.state != "done" or before.state == "done" or isinstance(event, on.Finished)
        assert before.work.approved or not record.work.approved or isinstance(event, on.Cleared | on.Approved)
        assert record.attempts <= before.attempts or event.cause == "attempt"
        if before.state in ("failed", "cancelled") and record.state != before.state:
            assert isinstance(event, on.DecisionEvent | on.Finished)


@pytest.mark.parametrize(
    ("cause", "turns"), [("attempt", 3), ("partial", 9), ("install", 4), ("conflict", 11), ("new_thread", 6)]
)
def test_each_cause_of_another_turn_has_its_limit(cause, turns):
    record = NEW
    for _ in range(turns):
        assert record.state == "pending"
        record = after(*TURN, on.SentBack("conflict", "", cause=cause), record=record)
    assert (record.state, record.attempts) == ("failed", 3 if cause == "attempt" else 0)


def test_only_outages_in_a_row_count():
    outage, limits = (TURN[0], on.SentBack("codex_failed", "", cause="outage")), Limits(max_outages=1)
    assert after(*outage, *outage, limits=limits).state == "failed"
    assert after(*outage, *TURN, on.SentBack("no_change", ""), *outage, limits=limits).state == "pending"


@pytest.mark.parametrize(("second", "escalated"), [("test failed: a", True), ("test failed: b", False)])
def test_the_same_failure_twice_gives_the_last_attempt_a_new_thread(second, escalated):
    record = after(*TURN, on.SentBack("gate_failed", "test failed: a"), *TURN, on.SentBack("gate_failed", second))
    assert (record.escalated, record.thread is None) == (escalated, escalated)


def test_work_is_not_accepted_for_a_text_that_its_worker_has_not_heard():
    during = after(*TURN[:3], REWORDED, *TURN[3:], on.Accepted("done"))
    later = after(*ACCEPTED, on.Cleared(), REWORDED)
    for record in (during, later):
        assert (record.state, record.work.accepted, record.thread.briefed) == ("pending", False, False)


def test_an_approval_covers_the_findings_that_were_seen_and_no_others():
    approved = after(*ACCEPTED, on.Screened((SKIP,)), on.Held("", (SKIP,)), on.Approved())
    assert after(on.Screened((SKIP.model_copy(update={"line": 9}),)), record=approved).work.approved
    assert not after(on.Replayed((REPLAY,), True), record=approved).work.approved
    assert not after(on.SentBack("conflict", "", cause="conflict"), record=approved).work.approved


@pytest.mark.parametrize(("reason", "overruled"), [("rejected", True), ("proof_mismatch", False)])
def test_approving_a_failure_overrules_a_reviewer_and_nobody_else(reason, overruled):
    record = after(*ACCEPTED, on.SentBack(reason, ""), on.Approved(), limits=Limits(max_attempts=1))
    assert (record.work.accepted, record.work.approved) == (True, overruled)


@pytest.mark.parametrize(("work", "keeps_review"), [(WORK, True), (replace(WORK, commit="base"), False)])
def test_a_revised_dependency_voids_the_gates_and_the_review_of_no_change(work, keeps_review):
    judged = (on.WorkSaved(work), on.Accepted("done"), on.GatesPassed(()), on.Cleared())
    record = after(*TURN, *judged, on.DependencyRevised())
    assert (record.work.checked, record.work.approved) == (False, keeps_review)


def test_a_worker_hears_of_a_finding_once():
    record = after(*ACCEPTED, on.SentBack("suspect", "", cause="findings", findings=(SKIP,)))
    assert (untold_findings(record, [SKIP, REPLAY]), record.attempts) == ((REPLAY,), 0)


def test_an_account_keeps_finished_turns_and_drops_interim_ones():
    answers = (on.Answered("Half is left.", is_interim=True), on.Answered("Built."), on.Answered("Fixed a typo."))
    assert after(*TURN[:3], *answers).account == "Built.\n\nFixed a typo."


def test_a_change_that_has_come_to_conflict_is_gated_again_before_any_review():
    assert not after(*ACCEPTED, on.GatesPassed(()), on.Screened((), conflicts=True)).work.checked


def test_an_approved_change_is_not_ready_to_land_until_its_replay_has_settled_something():
    change = Change(key="k", base="base", commit="work")
    screened = ScreenedChange(change=change, parent=Target("base"), target=Target("work"), replay_paths=("test_a.py",))

    def is_ready(conclusive):
        record = after(*ACCEPTED, on.GatesPassed(()), on.Replayed((), conclusive), on.Cleared())
        return Situation(record, Progress(screened=screened, replay_tried=True), Standing()).offer().ready

    assert (is_ready(conclusive=False), is_ready(conclusive=True)) == (False, True)
