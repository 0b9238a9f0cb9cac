import re
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from codex_worker.cli.views.dashboard import draw
from codex_worker.events import QueueChanged, Resumed, UsageWindowChanged
from codex_worker.values import State, UsageWindow
from tests.views.samples import HOSTILE, acts, fold, gate_begins, moved, paused, started, turn_begins, uses

JAPANESE = "注文APIにページネーションと絞り込み検索を追加する"


def frame(run, now=100, width=79, height=23):
    return "\n".join(line.plain for line in draw(run, now, width, height))


def test_a_row_has_state_attempt_time_tokens_quiet_and_activity():
    events = [*turn_begins("T1", 2), uses("T1", 12_600, 2), acts("T1", "make test", time=130)]
    screen = frame(fold(started(token_budget=1_000_000), *events), now=205)
    assert re.search(r"T1 +working +A title +2/3 +1m45s +12.6k +1m15s\n +\$ make test\n", screen)
    assert "0/1 done  1m45s  12.6k of 1.0M tokens" in screen


def test_a_command_that_has_ended_is_not_shown_as_running():
    run = fold(started(), *turn_begins("T1"), acts("T1", "sleep 5"), acts("T1", "", "output"))
    assert "thinking after $ sleep 5" in frame(run)


def test_the_queue_and_the_gate_slots_are_below():
    queue = QueueChanged(line=["T1", "T2"], waiting=["T3"])
    screen = frame(fold(started(3), moved("T1", "checking"), queue, gate_begins(1, ["T1", "T2"])), now=104)
    assert screen.endswith("Queue   T1, T2  waiting: T3\nGate 1  test for 4s on T1, T2\nGate 2  idle")
    assert "gate test is running" in screen


def test_a_pause_is_shown_until_the_run_resumes():
    run = fold(started(), paused())
    assert re.search(r"Paused  waiting for the model \(next try at \S+:40, gives up at \d\d:\d\d\)", frame(run))
    run.apply(paused(resets_at=7200))
    assert re.search(r"Paused  waiting for the model until \d\d:\d\d\n", frame(run))
    run.apply(Resumed(cause="model"))
    assert "Paused" not in frame(run)


def test_the_usage_window_is_shown_until_it_resets():
    run = fold(started(), UsageWindowChanged(window=UsageWindow(used_percent=62.4, resets_at=7200)))
    assert "Usage   62% of the usage window is spent; it resets at " in frame(run)
    assert "Usage" not in frame(run, now=7201)


def test_a_row_says_what_its_task_was_built_on_or_waits_for():
    ahead = [*turn_begins("T2", built_on=["T1"]), moved("T2", "pending", detail="waits for T1", waits_for=["T1"])]
    screen = frame(fold(started(3), *ahead, moved("T3", "pending", detail="waits for T2", waits_for=["T2"])))
    assert re.search(r"T2 +pending +A title \(on T1\) .*\n +waits for T1\nT3 +pending +A title \(after T2\)", screen)


def test_of_200_tasks_those_at_work_and_in_trouble_get_the_rows():
    done = [moved(f"T{n}", "done") for n in range(1, 150)]
    failure = moved("T150", "failed", reason="timeout")
    screen = frame(fold(started(200), *done, failure, *turn_begins("T199"), acts("T199", "cargo build")))
    assert all(text in screen for text in ("149/200 done", "T150  failed", "timeout", "$ cargo build", "149 done"))


def test_with_many_workers_each_has_its_activity_on_one_line():
    events = [event for n in range(1, 14) for event in (*turn_begins(f"T{n}"), acts(f"T{n}", f"make part{n}"))]
    screen = frame(fold(started(200), *events))
    assert all(re.search(rf"T{n} +working +\$ make part{n} ", screen) for n in range(1, 14))


def test_columns_line_up_after_japanese_and_a_long_command_keeps_its_end():
    run = fold(started(title=JAPANESE * 2), *turn_begins("T1"), acts("T1", f"echo {JAPANESE * 3} && make test"))
    heading, row, activity = frame(run).split("\n")[3:6]
    assert cell_len(heading) == cell_len(row) == 79
    assert activity.endswith("make test")


def test_markup_and_escape_codes_stay_text():
    screen = frame(fold(started(title=HOSTILE), *turn_begins("T1"), acts("T1", HOSTILE)), width=140)
    assert screen.count("[bold red]x[/] [/oops]") == 2
    assert not set("\x1b\x07\x9b\r\u202e") & set(screen)


@given(
    st.lists(st.sampled_from(get_args(State)), max_size=40),
    st.text(),
    st.integers(1, 200),
    st.integers(1, 60),
    st.integers(1, 40),
)
def test_a_frame_fits_any_screen_and_accounts_for_every_task(states, text, width, height, slots):
    run = fold(started(len(states), text + JAPANESE, gate_jobs=slots), gate_begins(1, [], text))
    for number, state in enumerate(states, 1):
        for event in (*turn_begins(f"T{number}"), acts(f"T{number}", text), moved(f"T{number}", state, detail=text)):
            run.apply(event)
    lines = frame(run, width=width, height=height).split("\n")
    assert len(lines) <= height
    assert max(map(cell_len, lines)) <= width
    if width >= 60 and height >= 12:
        hidden = sum(int(found[1]) for line in lines if (found := re.match(r" +and (\d+) more: ", line)))
        assert sum(bool(re.match(r"T\d+ ", line)) for line in lines) + hidden == len(states)
