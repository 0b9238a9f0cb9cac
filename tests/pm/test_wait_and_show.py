"""What the PM reads. The states are put straight into a real store; test_detached.py gets there by running."""

import re
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codex_worker.api.report import read_report
from codex_worker.cli.briefs import LEGEND, clip
from codex_worker.cli.show import show_task
from codex_worker.cli.wait import print_news
from codex_worker.errors import SetupError
from codex_worker.events import Notice
from codex_worker.options import RunOptions
from codex_worker.plan import PlanFile
from codex_worker.records import ReviewRound, TaskRecord, Work
from codex_worker.store import Store
from codex_worker.values import Finding, Pause
from tests.pm.manager import held

REPLAY = Finding(
    layer="replay",
    rule="replay",
    message="`test` passes only with this change's edits.",
    path="test_a.py",
    line=7,
    evidence="FAILED test_total\n\n--- test_a.py:7\n-assert total == 1\n+assert total == 2",
)


def _frozen(value):
    return tuple(value) if isinstance(value, list) else value


class Desk:
    def __init__(self, checkout, store, capsys):
        self.root, self.store, self._capsys = checkout.root, store, capsys
        base = checkout.commit({"a.py": "x = 1\n", "Plans.md": "- [ ] T1: Count\n  - up to two\n"})
        self.work = Work(base=base, commit=checkout.commit({"a.py": "x = 2\n++ y\n"}))

    def run(self, tasks, options=None, **ending):
        """Store a run of `tasks`, each given by its id, as the fields of its record and its work."""
        run = self.store.begin_run(options or RunOptions(review="pm"), "main")
        keys = {name: f"{run.id:04}{number:08}" for number, name in enumerate(tasks)}
        keys |= {task.id: task.key for task in PlanFile(self.root / "Plans.md").read().tasks if task.id in tasks}
        for name, fields in tasks.items():
            of_work = {key: value for key, value in fields.items() if hasattr(self.work, key)}
            own = {"title": "Count"} | {key: value for key, value in fields.items() if key not in of_work}
            work = replace(self.work, **{key: _frozen(value) for key, value in of_work.items()})
            self.store.save(TaskRecord(**own, key=keys[name], id=name, runs=(run.id,), work=work))
        return self.store.save_run(replace(run, **{"keys": tuple(keys.values()), "ended": 1.0} | ending))

    def wait(self, timeout=60):
        print_news(self.root, timeout)
        return self._printed()

    def show(self, name="T1"):
        show_task(self.root, name)
        return self._printed()

    def _printed(self):
        text = self._capsys.readouterr().out
        assert len(text.encode()) < 2000 and text.split("\n")[1].startswith("Next: ")
        return text


@pytest.fixture
def desk(checkout, capsys):
    with Store(checkout.root / ".git/codex-worker", create=True) as store:
        yield Desk(checkout, store, capsys)


def file_of(text):
    return Path(re.search(r"^File \(.*?\): (.*)", text, re.MULTILINE)[1]).read_text()


def test_with_no_run_wait_returns_and_leaves_no_state(checkout, capsys):
    print_news(checkout.root, 60)
    assert capsys.readouterr().out.startswith("IDLE: ") and not (checkout.root / ".git/codex-worker").exists()
    with pytest.raises(SetupError, match="No run has had"):
        show_task(checkout.root, "T1")


def test_wait_names_all_that_a_decision_needs(desk):
    desk.run({"T1": {"state": "review", "findings": [REPLAY], "answer": "Trust me."}, "T2": {"state": "working"}})
    with desk.store.lock():
        news = desk.wait()
    assert news.startswith("REVIEW: 1 change") and "diff of 1 file, +2 -1" in news and "> replay: test_a.py:7:" in news
    for part in ("up to two", ">   FAILED test_total", "> Trust me.", "-x = 1\n+x = 2\n"):
        assert part in file_of(news)


def test_wait_gives_up_in_time_and_passes_on_warnings(desk):
    run = desk.run({"T1": {"state": "working"}, "T2": {"state": "failed", "reason": "gave_up", "detail": "no API"}})
    desk.store.append(run.id, Notice(level="warning", text="The base is red."))
    with desk.store.lock():
        news = desk.wait(0)
    assert news.startswith("RUNNING: ") and "T2 failed (gave_up)\n> no API\n" in news and "The base is red." in news


def test_wait_outlasts_a_live_run_whatever_an_earlier_run_left_in_review(desk):
    desk.run({"T1": {"state": "review"}})
    desk.run({"T2": {"state": "done", "landed": "abc"}})
    with ExitStack() as live:
        live.enter_context(desk.store.lock())
        assert desk.wait(0).startswith("RUNNING: ")
        threading.Timer(0.3, live.close).start()
        news = desk.wait()
    assert news.startswith("DONE: ") and "T1 is still held from an earlier run" in news


@pytest.mark.parametrize(("ended", "word"), [(None, "died"), (1.0, "ended early")])
def test_a_run_that_stopped_resumes_with_its_own_options(desk, ended, word):
    desk.run({"T1": {"state": "checking"}}, RunOptions(tasks=("Phase 1",), review="pm", branch="x"), ended=ended)
    for text in (desk.wait(), desk.show()):
        assert "`codex-worker run 'Phase 1' --review pm --branch x --detach`" in text
    assert desk.wait().startswith(f"STOPPED: the run {word}")


def test_after_a_run_with_nothing_to_do_wait_does_not_ask_for_another(desk):
    desk.run({"T1": {"state": "pending"}, "T2": {"state": "review"}, "T3": {"state": "done", "answer": "42"}})
    desk.run({}, exit_status=0)
    news = desk.wait()
    assert news.startswith("DONE: the run found no open task") and "T2 is still held" in news and "T3 has an" in news


def pause(*, since=0, resets_in=None):
    now = time.time()
    resets_at = resets_in and now + resets_in
    return Pause(
        cause="model", why="Spent.", since=now - since, next_try=now + 2, gives_up=now + 43200, resets_at=resets_at
    )


def test_a_long_pause_ends_one_wait_and_no_more(desk):
    desk.run({"T1": {"state": "pending"}}, ended=None, pauses=(pause(resets_in=7200),))
    with ExitStack() as live:
        live.enter_context(desk.store.lock())
        told = desk.wait(600)
        threading.Timer(0.5, live.close).start()
        assert desk.wait(600).startswith("STOPPED: ")
    assert told.startswith("PAUSED: ") and "do not poll" in told
    assert re.search(r"waiting for the model until \d\d:\d\d:\n> Spent.\n", told)


@pytest.mark.parametrize(
    ("since", "word", "step"),
    [(1, "RUNNING", "`codex-worker wait`"), (60, "PAUSED", "then `codex-worker wait`"), (900, "PAUSED", "do not poll")],
)
def test_the_longer_a_pause_has_lasted_the_less_the_pm_is_to_poll(desk, since, word, step):
    desk.run({"T1": {"state": "pending"}}, ended=None, pauses=(pause(since=since),))
    with desk.store.lock():
        verdict, following, *rest = desk.wait(0).splitlines()
    assert verdict.startswith(word) and step in following and "next try at" in rest[0]


def test_a_pause_that_a_review_has_hidden_is_still_told(desk):
    run = desk.run({"T1": {"state": "review"}}, ended=None, pauses=(pause(resets_in=7200),))
    with desk.store.lock():
        assert desk.wait().startswith("REVIEW: ")
        desk.store.save(replace(desk.store.task(run.keys[0]), state="pending"))
        assert desk.wait(600).startswith("PAUSED: ")


def test_an_approval_releases_only_what_waits_for_no_other(desk):
    behind = {"T3": ("T1",), "T4": ("T1",), "T5": ("T1", "T2")}
    waiting = {name: {"behind_holds": holds, "built_on": holds} for name, holds in behind.items()}
    desk.run({"T1": {"state": "review"}, "T2": {"state": "review"}, **waiting})
    assert re.findall(r"releases .*", desk.wait()) == ["releases 2 tasks: T3, T4)"]
    shown = desk.show("T5")
    assert "built on T1, T2; waits for the approval of T1, T2" in shown and "Next: `codex-worker show T1`" in shown


def test_a_hold_of_an_earlier_run_is_news_when_this_run_is_built_on_it(desk):
    desk.run({"T1": {"state": "review"}})
    desk.run({"T2": {"behind_holds": ("T1",)}})
    assert [ref.partition("@")[0] for ref in held(desk.wait())] == ["T1"]


def test_a_change_that_comes_back_unchanged_says_so(desk):
    earlier = ReviewRound(base=desk.work.base, commit=desk.work.commit, feedback="Count to three.")
    desk.run({"T1": {"state": "review", "rounds": (earlier,), "gates": ["test: 12 passed"]}})
    news = desk.wait()
    assert "(round 2, with nothing changed)" in news
    for part in ("ROUND 1\n> Count to three.\n", "SINCE ROUND 1\nNothing.\n", "GATES\n> test: 12 passed\n"):
        assert part in file_of(news)


def test_of_an_oversized_change_only_the_files_are_listed(desk):
    desk.run({"T1": {"state": "review", "oversized": True}})
    news = desk.wait()
    assert "too large to show" in news and "> M\ta.py" in file_of(news) and "x = 2" not in file_of(news)


def test_done_lists_all_that_the_user_should_hear(desk):
    landed = {"state": "done", "landed": "a" * 40, "screened": [REPLAY], "packages": ["left-pad"]}
    about = {"flaky": ("test_race",), "base_failures": ("test_old",), "update_commands": ("npm ci",)}
    desk.run({"T1": landed}, review="none", pull_request="https://example.invalid/pull/7", **about)
    news = desk.wait()
    assert news.startswith("DONE: ")
    for part in (
        *("Commits: T1 aaaaaaa", "1 finding cleared:\n> T1: test_a.py:7", "packages:\n> left-pad", "> npm ci"),
        *("> test_race", "1 known failure:\n> test_old", "/pull/7", "nobody checked"),
    ):
        assert part in news


@pytest.mark.parametrize("ending", [{"stopped": "The push failed."}, {"ended": None}])
def test_a_run_whose_pull_request_is_still_due_is_not_done(desk, ending):
    desk.run({"T1": {"state": "done", "landed": "a" * 40}}, RunOptions(pr=True), **ending)
    assert re.match(r"STOPPED: .*\nNext: `codex-worker run --pr --detach`", desk.wait())


def test_show_offers_to_overrule_a_reviewer(desk):
    desk.run({"T1": {"state": "failed", "reason": "rejected"}})
    assert f"`codex-worker approve T1@{desk.work.commit[:10]} --detach`" in desk.show()


def test_known_failures_are_offered_only_through_the_user(desk):
    desk.run({"T1": {"state": "blocked", "reason": "base_red"}}, base_failures=("test_old",))
    step = desk.wait().splitlines()[1]
    assert step.startswith("Next: ask the user") and "run --review pm --allow-known-failures --detach" in step


def test_show_has_what_the_worker_said_before_its_retry(desk):
    desk.run({"T1": {"state": "review", "answer": "Fixed a typo.", "earlier_answers": "Added the cart."}})
    shown = desk.show()
    assert "said:\n> Fixed a typo.\nIn earlier turns:\n> Added the cart.\n" in shown
    assert "> Added the cart.\n>\n> Fixed a typo." in file_of(shown)


def test_a_command_too_long_to_print_is_not_cut(desk):
    desk.run({"X": {"state": "pending"}}, RunOptions(task="長い" * 1000, review="pm"))
    assert "Next: the command that started the run" in desk.wait()


def test_wait_points_to_failures_and_answers(desk):
    desk.run({"T1": {"state": "done", "answer": "42"}, "T2": {"state": "failed", "reason": "timeout"}})
    news = desk.wait()
    assert news.startswith("ENDED: ") and "Next: `codex-worker show T2`" in news and "T1 has an answer" in news
    assert "The worker said:\n> 42\n" in desk.show()


@pytest.mark.parametrize("state", ["review", "failed", "working", "done"])
def test_200_tasks_in_japanese_stay_short(desk, state):
    long = "長い文章です。" * 300
    finding = Finding(layer="structural", rule="r", message=long, path=long, evidence=f"{long}\n" * 5)
    fields = {"state": state, "title": long, "detail": long[1:], "answer": long}
    desk.run({f"課題{n}": fields | {"findings": [finding] * 30 * (n < 8)} for n in range(200)}, stopped=long)
    news = desk.wait()
    assert f"200 {state}" in news.replace("in review", "review")
    if state == "review":
        assert held(news) and f"{200 - len(held(news))} more are held" in news
    shown = desk.show("課題7")
    assert "The rest is in the file." in shown and file_of(shown).count("> structural: ") == 30


def test_show_puts_the_failing_tests_beside_their_diff(desk):
    desk.run({"T1": {"state": "review", "reason": "suspect", "detail": REPLAY.message, "findings": [REPLAY]}})
    shown = desk.show("t1")
    ref = f"T1@{desk.work.commit[:10]}"
    assert shown.startswith(f"REVIEW (suspect) {ref}: Count\n") and f"`codex-worker approve {ref} --detach`" in shown
    assert ">   FAILED test_total\n>\n>   --- test_a.py:7\n>   -assert total == 1\n>   +assert total == 2\n" in shown
    assert shown.count(REPLAY.message) == 1


def test_long_evidence_does_not_crowd_out_other_findings(desk):
    wordy = REPLAY.model_copy(update={"evidence": "FAILED test_something_or_other\n" * 500})
    secret = Finding(layer="secret", rule="key", message="A key.", path="env.py", line=2)
    desk.run({"T1": {"state": "review", "findings": [wordy, secret]}})
    assert "> secret: env.py:2: A key. [key]" in (shown := desk.show()) and "cut short" in shown


def test_show_gives_the_cause_of_a_failure(desk):
    failed = {"state": "failed", "reason": "gate_failed", "detail": "test failed", "feedback": "E  assert 1 == 2"}
    desk.run({"T1": failed})
    shown = desk.show()
    assert "Cause:\n> test failed\n> E  assert 1 == 2\n" in shown and "codex-worker retry T1 --feedback" in shown


def test_a_long_line_is_folded_whole_and_stays_quoted(desk):
    desk.run({"T1": {"state": "review", "answer": "z" * 5000}})
    lines = [line for line in file_of(desk.show()).splitlines() if "zz" in line]
    assert all(line.startswith("> ") and len(line) < 1000 for line in lines) and "".join(lines).count("z") == 5000


def test_show_works_while_the_plan_is_gone(desk):
    desk.run({"T1": {"state": "review"}})
    (desk.root / "Plans.md").unlink()
    assert "+x = 2" in file_of(desk.show())


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["\n", "\r", "\x1b[2K", "\u2028", "\x85", "\x0c", "Next: FORGED", "語"]), max_size=12))
def test_no_word_of_a_worker_stands_outside_a_quotation(desk, pieces):
    words = "".join(pieces) + "FORGED"
    finding = Finding(layer="protected", rule="r", message=f"m{words}", path=words, evidence=words)
    earlier = ReviewRound(base=desk.work.base, commit=desk.work.base, feedback=words)
    task = {"state": "review", "detail": words, "answer": words, "feedback": words, "rounds": (earlier,)}
    desk.run({"T1": task | {"findings": [finding], "gates": [words], "packages": [words]}}, flaky=(words,))
    shown = desk.show()
    for text in (desk.wait(), shown, file_of(shown)):
        assert all(line.startswith("> ") for line in text.splitlines() if "FORGED" in line)
        assert LEGEND in text and "\x1b" not in text


@given(st.text(), st.integers(4, 40))
def test_clipping_counts_bytes_and_splits_no_character(text, limit):
    clipped = clip(text, limit)
    assert len(clipped.encode()) <= limit and text.startswith(clipped.removesuffix("…"))
    assert clipped == text or len(text.encode()) > limit


def test_the_report_gives_each_task_its_own_diff(desk, checkout, monkeypatch):
    monkeypatch.setattr("codex_worker.api.report.DIFFS_AT_ONCE", 3)
    landed = checkout.commit({"ids": f"{desk.work.commit}\n"})
    long = checkout.commit({"long": "line\n" * 30_000})
    tasks = {
        "held": {},
        "gone": {"state": "done", "landed": "1" * 40},
        "landed": {"state": "done", "landed": landed},
        "empty": {"commit": desk.work.base},
        "long": {"base": desk.work.commit, "commit": long},
        "huge": {"oversized": True},
    }
    desk.run(tasks)
    diffs = anyio.run(read_report, desk.root).diffs
    assert diffs["held"] == checkout.git("diff", desk.work.base, desk.work.commit) + "\n"
    assert diffs["landed"] == checkout.git("diff", f"{landed}^", landed) + "\n"
    assert (diffs["gone"], diffs["empty"]) == ("git no longer has this change.", "")
    assert "b/ids" in diffs["long"] and diffs["long"].endswith(f"git diff {desk.work.commit} {long}]")
    assert diffs["huge"].startswith("The change is too large")
