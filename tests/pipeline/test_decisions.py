"""approve, retry, steer, cancel, open and clean."""

import os
import re
import signal
import threading
from pathlib import Path

import pytest

from codex_worker import SetupError
from codex_worker.records import Decision
from codex_worker.testing import Turn
from tests.pipeline.support import outside_gate
from tests.project import makes
from tests.support import until

pytestmark = pytest.mark.slow


def test_a_live_run_takes_decisions_while_other_tasks_go_on(project):
    go_on = threading.Event()
    script = {
        "Held": [makes("held"), makes("more")],
        "Next": [Turn("cp held next")],
        "Slow": [makes("slow", before=lambda: go_on.wait(120))],
        "Stuck": [Turn("touch stuck; sleep 600")],
    }
    project.create(script, config="parallel = 4", tags={"Next": "depends:Held"})
    project.cw("run", "--review", "pm", "--detach")
    assert "already live" in project.cw("run", "--detach", expect=2).stderr

    until(lambda: project.outcome("Held") == ("review", None) and project.turns("Slow"))
    assert "not held" in project.cw("approve", "Slow", expect=2).stderr
    project.cw("steer", "Slow", "mind the edge case")
    project.cw("retry", "Held", "--feedback", "add $more too")
    until(lambda: project.outcome("Held") == ("review", None) and project.turn_counts("Held") == [2])
    assert "add $more too" in project.turns("Held")[1].prompt

    until(lambda: project.is_in_worktree("Stuck", "stuck"))
    project.cw("cancel", "Stuck")
    until(lambda: project.saved("stuck"))
    project.cw("approve", "Held")
    go_on.set()
    with project.store() as store:
        until(lambda: not store.is_live())
    assert project.turns("Slow")[0].steered == ("mind the edge case",)

    project.cw("approve", "Next", "Slow", expect=1)
    assert (project.ticked(), project.outcome("Stuck")) == (["Held", "Next", "Slow"], ("cancelled", None))


def test_an_approval_is_for_the_commit_that_was_seen(project):
    project.create({"A": [makes("a"), makes("b")]})
    project.run(review="pm", expect=3)
    seen = project.record("A")
    named = f"A@{seen.work.commit[:7]}"
    assert named in project.cw("show", "A").stdout and named in project.cw("wait").stdout
    project.retry("A", expect=3)
    assert "has changed since" in project.cw("approve", named, expect=2).stderr
    with project.store() as store:
        late = store.post(Decision(kind="approve", key=seen.key, commit=seen.work.commit))
        project.run(expect=3)
        assert "has changed since" in store.take_refusal(late)
    assert not project.landed("a")

    project.approve(f"A@{project.record('A').work.commit[:7]}")
    assert project.landed("b")


def test_a_decision_that_misses_a_retiring_run_is_still_carried_out(project):
    project.create({"A": [makes("a")]})
    project.run(review="pm", expect=3)
    with project.store() as store:
        with store.lock():  # a run that has looked for decisions for the last time
            approval = project.start("approve", "A")
            until(store.decisions)
        assert approval.wait(60) == 0
    assert project.landed("a")


def test_cancelling_the_run_leaves_tasks_that_had_not_begun(project):
    project.create({"A": [Turn("sleep 600")], "B": [makes("b")]}, config="parallel = 1")
    run = project.start("run")
    until(lambda: project.turns("A"))
    project.cw("cancel")
    assert run.wait(60) == 1
    assert [project.outcome(name) for name in "AB"] == [("cancelled", None), ("pending", None)]
    until(lambda: not project.processes())


def test_a_persons_edits_survive_clean_and_go_back_to_the_worker(project):
    project.create({"A": [makes("a", proof="none"), Turn("cp by-hand seen")]})
    project.run(expect=1)
    folder, resume, _ = project.cw("open", "A").stdout.splitlines()
    assert project.turns("A")[0].thread in resume
    assert Path(folder, "a").exists()
    Path(folder, "by-hand").write_text("mine\n")

    assert "Kept the unlanded work of A" in project.cw("clean").stdout
    project.git("gc", "-q", "--prune=now")
    assert "has edits" in project.cw("approve", "A", expect=2).stderr
    project.retry("A")
    assert (project.read("seen"), project.landed("a")) == ("mine\n", True)

    project.cw("clean")
    assert (project.git("for-each-ref", "refs/codex-worker"), project.git("worktree", "list").count("\n")) == ("", 0)


def test_unlanded_work_is_dropped_only_when_asked(project):
    project.create({"A": [makes("a", proof="none")]})
    project.run(expect=1)
    project.cw("clean")
    assert project.saved("a")
    project.cw("clean", "--unlanded")
    assert (project.saved("a"), project.record("A")) == (False, None)


def test_work_begun_under_review_does_not_land_unseen_in_a_plain_run(project):
    project.create({"A": [makes("a", proof="wrong"), Turn()]})
    project.run(review="pm", token_budget=1, expect=1)
    project.run(expect=3)
    assert (project.outcome("A"), project.landed("a")) == (("review", None), False)


def test_a_blocked_task_can_be_sent_back_with_feedback(project):
    project.create({"A": [makes("mine"), Turn("mv mine a")]})
    project.write({"mine": "untracked\n"})
    project.run(expect=1)
    project.retry("A", feedback="Call it a.")
    assert (project.read("mine"), project.read("a")) == ("untracked\n", "made\n")


def test_a_task_cancelled_in_its_gate_never_lands(project, tmp_path):
    gate = f"test ! -e a || {{ touch x; until test -e {tmp_path}/go; do sleep 0.05; done; }}"
    released = threading.Event()
    project.create({"A": [makes("a")], "B": [makes("b", before=lambda: released.wait(120))]}, gate=gate)
    run = project.start("run")
    until(lambda: list(tmp_path.glob("home/codex-worker-cache/*/gate-*/*/x")))
    project.cw("cancel", "A")
    (tmp_path / "go").touch()
    released.set()
    assert run.wait(120) == 1
    assert (project.outcome("A"), project.landed("a"), project.landed("b")) == (("cancelled", None), False, True)


def test_a_retry_brings_the_new_text_and_the_users_new_commits(project):
    first = Turn("touch a; echo more >> AGENTS.md", say="Built the whole thing.")
    last = Turn("cp theirs b; git show HEAD~:AGENTS.md > AGENTS.md", say="Took that back.")
    project.create({"A": [first, Turn(say=first.say), last]})
    project.write({os.fsdecode(b"caf\xe9"): "an untracked file whose name is not UTF-8"})
    project.run(expect=3)
    plan = project.read("Plans.md")
    project.write({"Plans.md": plan.replace("Make A", "Another title")})
    assert "no longer open" in project.cw("approve", "A", "--detach", expect=2).stderr

    project.write({"Plans.md": plan + "  - and a new criterion\n", "theirs": "x\n"})
    project.git("add", "theirs")
    project.git("commit", "-qm", "theirs")
    project.retry("A")
    assert "a new criterion" in project.turns("A")[2].prompt
    assert project.git("show", "--format=", "--name-only").split() == ["a", "b"]
    assert "> Built the whole thing.\n>\n> Took that back." in project.git("log", "-1", "--format=%b")


def test_approve_overrules_a_models_rejection(project):
    project.create({"A": [makes("a", review="reject")]}, config='review = "codex"\nmax_attempts = 1')
    project.run(expect=1)
    assert project.outcome("A") == ("failed", "rejected")
    project.approve("A")
    assert (project.ticked(), len(project.reviews("A")), len(project.turns("A"))) == (["A"], 1, 1)


def test_approve_excuses_no_red_gate(project):
    project.create({"A": [makes("bug")]}, gate=outside_gate("! test -e bug"), config="max_attempts = 1")
    project.run(expect=1)
    project.approve("A", expect=1)
    assert (project.outcome("A"), project.landed("bug")) == (("failed", "gate_failed"), False)


def test_after_ctrl_c_in_approve_the_same_command_goes_on(project, tmp_path, latch):
    project.create({"A": [makes("a")]}, gate=outside_gate(f"! test -e new || {{ touch {tmp_path}/x; {latch.shell}; }}"))
    project.run(review="pm", expect=3)
    project.commit({"new": "so that the change is gated again"})
    named = f"A@{project.record('A').work.commit[:12]}"
    approval = project.start("approve", named)
    until((tmp_path / "x").exists)
    approval.send_signal(signal.SIGINT)
    assert approval.wait(60) == 130

    latch.open()
    project.cw("approve", named)
    assert (project.ticked(), len(project.turns("A"))) == (["A"], 1)


def test_retry_takes_a_range_or_all_that_failed(project):
    fails = Turn(say="GAVE_UP: not today")
    script = {name: [fails, makes(name)] for name in ("T1", "T3", "T4", "T5")}
    script = dict(sorted((script | {"T2": [makes("T2")], "T6": [makes("T6")]}).items()))
    project.create(script, tags={"T6": "depends:T4"})
    project.run(expect=1)
    project.retry("T1-T3", expect=1)
    assert project.ticked() == ["T1", "T2", "T3"]
    with pytest.raises(SetupError, match="No task of 'T1-T3' is"):
        project.retry("T1-T3")

    project.write({"Plans.md": re.sub(r".*T5.*\n", "", project.read("Plans.md"))})
    project.cw("retry", "--failed")
    assert project.turn_counts(*script) == [2, 1, 2, 2, 1, 1]
    assert project.ticked() == ["T1", "T2", "T3", "T4", "T6"]
    with pytest.raises(SetupError, match="No open task has failed"):
        project.retry(failed=True)


def test_a_range_approves_the_held_tasks_in_it(project):
    project.create({name: [makes(name)] for name in ("T1", "T2", "T3")})
    project.run(review="pm", expect=3)
    project.approve("T1-T2", expect=3)
    assert project.ticked() == ["T1", "T2"]
