import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.cli.views import words
from codex_worker.cli.views.listing import list_tasks
from codex_worker.cli.views.model import MAX_STEPS
from codex_worker.cli.views.timeline import MAX_TICKS, Timeline
from codex_worker.events import Reviewed, TaskJoined, TaskLeft
from codex_worker.records import TaskRecord, Work
from codex_worker.values import Usage
from tests.views.samples import acts, fold, gate_begins, gate_ends, moved, started, turn_begins, turn_ends, uses


def test_tokens_add_up_over_turns_reviews_and_tasks():
    review = Reviewed(task="T1", action="land", text="", findings=[], usage=Usage(input=7))
    first = [*turn_begins("T1"), uses("T1", 100), uses("T1", 250), turn_ends("T1", 250)]
    second = [*turn_begins("T1", 2), uses("T1", 40, 2), turn_ends("T1", 50, 2), review]
    run = fold(started(2), *first, *second, *turn_begins("T2"), uses("T2", 1000))
    assert [turn.usage.total for turn in run.tasks["T1"].turns] == [250, 50]
    assert (run.tasks["T1"].usage.total, run.usage.total) == (307, 1307)


def test_a_tasks_time_leaves_out_its_waits():
    run = fold(started(), *turn_begins("T1", time=110), moved("T1", "checking", 115), moved("T1", "review", 118))
    assert run.tasks["T1"].seconds(now=500) == 8


def test_a_turn_that_was_accepted_keeps_the_failure_that_came_later():
    failure = moved("T1", "pending", reason="gate_failed", detail="test failed")
    run = fold(started(), *turn_begins("T1"), turn_ends("T1", 1), failure, *turn_begins("T1", 2))
    assert [turn.retry and turn.retry.reason for turn in run.tasks["T1"].turns] == ["gate_failed", None]


def test_a_gate_takes_the_first_free_slot():
    run = fold(started(), gate_begins(1, []), gate_begins(2, ["T1"]), gate_ends(1, []), gate_begins(3, ["T1"]))
    assert [gate.slot for gate in run.gates] == [0, 1, 0]
    assert list(run.running) == [2, 3]


def test_tasks_join_and_leave_a_live_run():
    joined = TaskJoined(task="late", title="Its title", state="pending")
    run = fold(started(), joined, moved("late", "working"), TaskLeft(task="T1"), acts("T1", "a last word"))
    assert [(task.id, task.now.state, task.title) for task in run.tasks.values()] == [("late", "working", "Its title")]


def test_a_task_behind_a_hold_says_so_and_has_no_command_of_its_own():
    work = Work(base="a", commit="b", built_on=("T1",))
    record = TaskRecord(key="k", id="T2", title="Title", work=work, behind_holds=("T1",))
    _, note = list_tasks([record], lambda _: "codex-worker run")
    assert note.strip() == "built on T1; waits for the approval of T1"


def test_a_listing_lines_up_japanese_ids():
    records = [TaskRecord(key=name, id=name, title="Title", state="done") for name in ("課題1", "T2")]
    assert list_tasks(records, lambda _: None) == ["課題1  done  Title", "T2     done  Title"]


def test_a_chatty_worker_takes_bounded_memory():
    run = fold(started(), *turn_begins("T1"), *(acts("T1", f"{'x' * 50_000} {n}") for n in range(MAX_STEPS * 2)))
    steps = run.tasks["T1"].turn.steps
    assert sum(len(step.text) for step in steps) < 100_000
    assert steps[-1].text.endswith(f" {MAX_STEPS * 2 - 1}")


@given(st.lists(st.tuples(st.sampled_from(["pending", "working", "checking", "review"]), st.floats(0, 1e7))))
def test_bars_stay_on_the_timeline_even_when_the_clock_is_set_back(moves):
    run = fold(started(), *(moved("T1", state, time) for state, time in moves))
    timeline = Timeline(run, run.time)
    for bar in (bar for lane in timeline.tasks() for bar in lane.bars):
        assert 0 <= bar.left <= bar.left + bar.width <= 100.01
    assert 1 <= len(timeline.ticks()) <= MAX_TICKS


@pytest.mark.parametrize(
    ("count", "shown"), [(999, "999"), (1000, "1.0k"), (99_949, "99.9k"), (99_950, "100k"), (999_500, "1.0M")]
)
def test_tokens_are_rounded_into_five_characters(count, shown):
    assert words.tokens(count) == shown


@given(st.text(), st.integers(4, 40))
def test_a_gist_is_one_short_line(text, limit):
    gist = words.gist(text * 30, limit)
    assert len(gist) <= limit
    assert not {"\n", "\r", "\x1b"} & set(gist)
