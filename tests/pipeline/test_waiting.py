"""What is no task's fault pauses the run, and fails nobody."""

import json
import signal
import time
from contextlib import suppress

import psutil
import pytest

from codex_worker.codex import Codex
from codex_worker.pipeline import notify, pauses, provider
from codex_worker.pipeline.worker import turns
from codex_worker.testing import Turn
from tests.pipeline.support import DOWN, SPENT, after, chain, outside_gate, sign_with
from tests.project import makes
from tests.support import until

DENIED = 401, "Unauthorized"
TWO = {"A": [makes("a")], "B": [makes("b")]}


def refuse(project, refusal):
    project.model.refusal = lambda: refusal


def is_paused(project):
    with project.store() as store:
        run = store.run()
    return bool(run and run.pauses)


# The model


def test_probes_come_at_growing_intervals_and_take_turns_until_the_outage_is_over(project):
    project.create(TWO, config="max_attempts = 1\nmax_outages = 1")
    refuse(project, DOWN)
    with project.running():
        until(lambda: len(project.heard("paused")) >= 5)
        until(lambda: all(len(project.heard("turn_ended", task=name)) >= 2 for name in TWO))
        refuse(project, None)
    first, *_, fifth = (event.pause.next_try - event.time for event in project.heard("paused")[:5])
    assert fifth > 10 * first
    assert min(project.record(name).turns for name in TWO) >= 3
    assert [project.record(name).attempts for name in TWO] == [0, 0]


def test_after_max_wait_the_run_stops_with_its_tasks_pending_and_the_next_goes_on(project):
    project.create(TWO, config="max_attempts = 1\nmax_wait = 0.5")
    refuse(project, SPENT)
    result = project.run(expect=1)
    assert "max_wait" in result.stopped and "usage limit" in result.stopped
    assert ([project.state(name) for name in TWO], result.run.pauses) == (["pending"] * 2, ())
    refuse(project, None)
    project.run()


def test_a_turn_in_progress_finishes_and_lands_after_the_run_has_stopped_waiting(project):
    script = {
        "Refused": [Turn(refuse=SPENT, before=after(lambda: project.turns("Slow")))],
        "Slow": [makes("slow", before=after(lambda: "Stopped waiting" in project.warnings()))],
        "Next": [makes("next")],
    }
    project.create(script, config="max_wait = 0", tags=chain("Slow", "Next"))
    project.run(expect=1)
    assert ([project.state(name) for name in script], project.turns("Next")) == (["pending", "done", "pending"], [])


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ((429, {"type": "insufficient_quota", "code": "insufficient_quota", "message": "Quota exceeded."}), "credit"),
        ((404, {"code": "model_not_found", "message": "The model `x` does not exist."}), "refused"),
        (DENIED, "codex login"),
    ],
    ids=["no credit", "no model", "no login"],
)
def test_what_waiting_cannot_cure_stops_the_run_at_once(project, refusal, advice):
    project.create(TWO)
    refuse(project, refusal)
    assert advice in project.run(parallel=1, expect=1).stopped
    assert ([project.state(name) for name in TWO], len(project.heard("turn_started"))) == (["pending"] * 2, 1)


def test_a_login_that_works_at_a_second_look_stops_nothing(project, monkeypatch):
    async def works(_):
        return True

    monkeypatch.setattr(Codex, "is_logged_in", works)  # as it does after another worker has renewed the token
    project.create({"A": [Turn(refuse=DENIED), makes("a")]}, config="max_attempts = 1")
    project.run()


def test_an_error_that_only_one_task_gets_is_backed_off_from_and_fails_only_that_one(project, monkeypatch):
    delays = []
    monkeypatch.setattr(turns, "backoff", lambda outages: delays.append(provider.backoff(outages)) or 0)
    script = {"Cursed": [Turn(refuse=DOWN)], "A": [makes("a")]}
    project.create(script, config="max_outages = 3")
    project.run(parallel=1, expect=1)
    assert (project.outcome("Cursed"), project.record("Cursed").attempts) == (("failed", "codex_failed"), 0)
    assert (project.ticked(), delays) == (["A"], [1, 2, 4])


def test_a_reviewer_waits_too_and_holds_nothing_for_it(project):
    project.create({"A": [makes("a", before=lambda: refuse(project, SPENT))]}, config="max_attempts = 1")
    with project.running(review="codex"):
        until(lambda: len(project.heard("paused")) >= 2)
        refuse(project, None)
    assert (len(project.turns("A")), len(project.reviews("A")), project.heard("task_changed", state="review")) == (
        1,
        1,
        [],
    )


def test_a_review_that_was_waited_for_in_vain_is_the_next_runs_first_step(project):
    project.create({"A": [makes("a", before=lambda: refuse(project, SPENT))]}, config='max_wait = 0\nreview = "codex"')
    project.run(expect=1)
    assert (project.state("A"), project.landed("a")) == ("pending", False)
    refuse(project, None)
    project.run()
    assert (len(project.turns("A")), len(project.reviews("A"))) == (1, 1)


def test_an_approval_lands_during_a_pause_and_cancel_ends_the_pause(project, monkeypatch):
    project.create(TWO)
    project.run("A", review="pm", expect=3)
    monkeypatch.setattr(pauses, "FIRST_INTERVAL", 600)
    refuse(project, SPENT)
    with project.running(expect=1):
        until(lambda: project.heard("paused"))
        project.approve("A")
        until(project.ticked)
        project.cancel()
    assert (project.ticked(), project.state("B"), project.record("B").turns) == (["A"], "pending", 1)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name)
def test_a_signal_ends_a_pause_that_the_views_have_shown(project, ending):
    project.create({"A": [makes("a")]})
    refuse(project, SPENT)
    run = project.start("run")
    until(lambda: is_paused(project))
    assert "usage limit" in project.cw("status").stdout
    run.send_signal(ending)
    assert run.wait(60) == (130 if ending == signal.SIGINT else -ending)
    until(lambda: not project.processes())
    refuse(project, None)
    project.run()
    assert project.record("A").attempts == 0


# The checkout and the signer


def test_a_file_that_the_user_puts_back_is_waited_for_while_other_work_goes_on(project, latch):
    script = {"A": [makes("mine")], "Slow": [makes("slow", before=latch.wait)]}
    project.create(script, files={"mine": "old\n"})
    project.write({"mine": "typing\n"})
    with project.running():
        until(lambda: project.outcome("A") == ("pending", "checkout_dirty"))
        assert project.read("mine") == "typing\n"
        project.write({"mine": "old\n"})
        until(project.ticked)
        latch.open()
    assert (project.read("mine"), project.turn_counts(*script)) == ("made\n", [1, 1])


def test_a_lock_that_outlasts_max_wait_loses_nothing(project):
    lock = project.root / ".git/index.lock"
    project.create({"A": [makes("a", before=lock.touch)]}, config="max_wait = 0")
    assert "lock" in project.run(expect=1).stopped
    assert (project.state("A"), lock.exists()) == ("pending", True)
    lock.unlink()
    project.run()
    assert len(project.turns("A")) == 1


def test_a_signer_that_fails_is_waited_for(project, tmp_path):
    project.create({"A": [makes("a")]}, config="max_attempts = 1")
    sign_with(project, tmp_path, f"test -e {tmp_path}/unlocked || exit 1")
    with project.running():
        until(lambda: project.heard("paused"))
        (tmp_path / "unlocked").touch()
    assert project.heard("resumed", cause="signing")
    assert "gpgsig A-SIGNATURE" in project.git("cat-file", "commit", "main")


@pytest.mark.parametrize("way", ["cancel the task", "cancel the run", "Ctrl-C"])
def test_race_the_run_is_ended_during_a_signing_prompt(project, tmp_path, way):
    project.create({"A": [makes("a")]})
    sign_with(project, tmp_path, f"touch {tmp_path}/asked; exec sleep 600")
    run = project.start("run")
    until((tmp_path / "asked").exists)
    if way == "Ctrl-C":
        run.send_signal(signal.SIGINT)
    else:
        project.cancel(*(["A"] if way == "cancel the task" else []))
    assert run.wait(60) == (130 if way == "Ctrl-C" else 1)
    assert (project.landed("a"), project.saved("a")) == (False, True)
    until(lambda: not project.processes())


# A machine that sleeps


def test_a_stop_longer_than_every_time_limit_costs_no_attempt_and_calls_no_base_red(project, tmp_path, latch):
    limit = 12
    gate = outside_gate(f"touch {tmp_path}/gating; {latch.shell}") | {"timeout": limit}
    config = f"max_attempts = 1\nturn_timeout = {limit}\nstall_timeout = {limit}"
    project.create({"A": [makes("a", before=latch.wait)]}, gate=gate, config=config)
    run = psutil.Process(project.start("run").pid)
    until(lambda: project.turns("A") and (tmp_path / "gating").exists())

    def signal_all(number):
        for process in (run, *run.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    signal_all(signal.SIGSTOP)
    time.sleep(limit + 1)  # the stop itself
    signal_all(signal.SIGCONT)
    latch.open()
    until(project.ticked)
    with project.store() as store:
        assert (store.run().base_failures, store.run().flaky, len(project.turns("A"))) == ((), (), 1)


# Telling people


def notify_with(script):
    return f"notify = {json.dumps(['sh', '-c', script])}"


def test_notify_hears_once_of_a_long_pause_the_first_hold_and_the_end(project, tmp_path, monkeypatch):
    monkeypatch.setattr(notify, "LONG_PAUSE", 0.15)
    script = {name: [makes(name, "CONTENT")] for name in "ab"}
    project.create(script, config=notify_with(f"cat >> {tmp_path}/told"))
    refuse(project, SPENT)
    with project.running(review="pm", expect=3):
        until(lambda: len(project.heard("paused")) >= 3)
        refuse(project, None)
    told = (tmp_path / "told").read_text()
    assert [json.loads(line)["type"] for line in told.splitlines()] == ["paused", "task_changed", "run_ended"]
    assert "CONTENT" not in told


@pytest.mark.parametrize("config", [notify_with("sleep 600"), 'notify = ["no-such-program"]'], ids=["hangs", "missing"])
def test_notify_cannot_fail_a_run(project, monkeypatch, config):
    monkeypatch.setattr(notify, "TIMEOUT", 0.2)
    project.create({"A": [makes("a")]}, config=config)
    project.run()
    until(lambda: not project.processes())


@pytest.mark.parametrize("backend", ["app-server", "exec"])
def test_a_finished_thread_is_archived_and_retry_still_resumes_it(project, home, backend):
    project.create({"A": [Turn(say="GAVE_UP: not today"), makes("a")]})
    project.run(backend=backend, expect=1)
    thread = project.turns("A")[0].thread

    def places():
        return [path.relative_to(home / ".codex").parts[0] for path in home.glob(f".codex/**/rollout-*{thread}*")]

    assert places() == ["archived_sessions"]
    project.retry("A")
    assert (project.turns("A")[1].thread, places()) == (thread, ["archived_sessions"])
