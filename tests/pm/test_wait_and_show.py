"""What the PM reads. The states are put straight into a real store; test_detached.py gets there by running."""

import re
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codex_worker.cli.briefs import LEGEND, clip
from codex_worker.cli.show import show_task
from codex_worker.cli.wait import wait_for_news
from codex_worker.errors import SetupError
from codex_worker.events import Notice
from codex_worker.options import RunOptions
from codex_worker.plan import PlanFile
from codex_worker.records import TaskRecord, Work
from codex_worker.store import Store
from codex_worker.values import Finding
from tests.pm.manager import held

REPLAY = Finding(
    layer="replay",
    rule="replay",
    message="`test` passes only with this change's edits.",
    path="test_a.py",
    line=7,
    evidence="FAILED test_total\n\n--- test_a.py:7\n-assert total == 1\n+assert total == 2",
)


class Desk:
    def __init__(self, checkout, store, capsys):
        self.root, self.store, self._capsys = checkout.root, store, capsys
        base = checkout.commit({"a.py": "x = 1\n", "Plans.md": "- [ ] T1: Count\n  - up to two\n"})
        self.work = Work(base=base, commit=checkout.commit({"a.py": "x = 2\n++ y\n"}))

    def run(self, tasks, options=None, **ending):
        """Store a run of `tasks`, each given as its fields by its id."""
        run = self.store.begin_run(options or RunOptions(review="pm"), "main")
        keys = {name: f"{run.id:04}{number:08}" for number, name in enumerate(tasks)}
        keys |= {task.id: task.key for task in PlanFile(self.root / "Plans.md").read().tasks if task.id in tasks}
        for name, fields in tasks.items():
            work = self.work.model_copy(update={"findings": tuple(fields.get("findings", ()))})
            self.store.save(
                TaskRecord(**{"title": "Count", **fields}, key=keys[name], id=name, runs=(run.id,), work=work)
            )
        return self.store.save_run(run.model_copy(update={"keys": tuple(keys.values()), "ended": 1.0} | ending))

    def wait(self, timeout=60):
        wait_for_news(self.root, timeout)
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
    wait_for_news(checkout.root, 60)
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
def test_a_run_that_stopped_goes_on_with_its_own_options(desk, ended, word):
    desk.run({"T1": {"state": "checking"}}, RunOptions(tasks=("Phase 1",), review="pm", branch="x"), ended=ended)
    for text in (desk.wait(), desk.show()):
        assert "`codex-worker run 'Phase 1' --review pm --branch x --detach`" in text
    assert desk.wait().startswith(f"STOPPED: the run {word}")


def test_after_a_run_with_nothing_to_do_wait_does_not_ask_for_another(desk):
    desk.run({"T1": {"state": "pending"}, "T2": {"state": "review"}, "T3": {"state": "done", "answer": "42"}})
    desk.run({}, exit_status=0)
    news = desk.wait()
    assert news.startswith("DONE: the run found no open task") and "T2 is still held" in news and "T3 has an" in news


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
    assert shown.startswith("REVIEW (suspect) T1: Count\n") and "`codex-worker approve T1 --detach`" in shown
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
    desk.run({"T1": {"state": "review", "detail": words, "answer": words, "feedback": words, "findings": [finding]}})
    shown = desk.show()
    for text in (desk.wait(), shown, file_of(shown)):
        assert all(line.startswith("> ") for line in text.splitlines() if "FORGED" in line)
        assert LEGEND in text and "\x1b" not in text


@given(st.text(), st.integers(4, 40))
def test_clipping_counts_bytes_and_splits_no_character(text, limit):
    clipped = clip(text, limit)
    assert len(clipped.encode()) <= limit and text.startswith(clipped.removesuffix("…"))
    assert clipped == text or len(text.encode()) > limit
