"""What a worker says of its turn, `Verify:` commands, and the files that cannot land."""

import json

import pytest

from codex_worker.testing import Turn
from tests.pipeline.support import chain, outside_gate
from tests.project import makes
from tests.support import Checkout, until

pytestmark = pytest.mark.slow

# The status line


def test_an_unfinished_turn_costs_an_attempt_only_if_it_changed_no_file(project):
    script = {
        "Steps": [makes("one", status="partial: two is left", say="Half way."), makes("two", say="Built both.")],
        "Stalls": [Turn(status="partial: all is left")],
        "Hedges": [makes("hedge", status="done, except for the docs"), makes("docs")],
        "Silent": [makes("silent", say=None), Turn()],
        "Chats": [makes("chat", phase="commentary"), Turn()],
    }
    project.create(script, config="max_attempts = 1")
    project.run(expect=1)
    assert project.turn_counts(*script) == [2, 1, 2, 2, 2]
    assert project.ticked() == ["Steps", "Hedges", "Silent", "Chats"]
    assert (project.outcome("Stalls"), project.record("Stalls").detail) == (("failed", "unfinished"), "all is left")
    assert "Nobody can answer" in project.turns("Silent")[1].prompt
    message = project.git("show", "--no-patch", "--format=%B", project.record("Steps").landed)
    assert "Built both." in message and "Half way." not in message


@pytest.mark.parametrize(("status", "further_turns"), [("partial: more", 8), ("needs-install", 3)])
def test_turns_that_cost_no_attempt_have_a_limit(project, status, further_turns):
    project.create({"A": [Turn("echo more >> a", status=status)]})
    project.run(expect=1)
    record = project.record("A")
    assert (record.state, record.reason, record.attempts) == ("failed", "unfinished", 0)
    assert project.git("show", f"{record.work.commit}:a").split() == ["more"] * (1 + further_turns)
    assert (project.landed("a"), project.ticked()) == (False, [])


@pytest.mark.parametrize("backend", ["app-server", "exec"])
def test_a_question_or_commentary_is_not_the_end_on_any_backend(project, backend):
    asks = makes("a", say="Shall I go on?", status=None, proof="none")
    project.create({"A": [asks, makes("b", phase="commentary"), makes("c")]}, config="max_attempts = 1")
    project.run(backend=backend)
    assert (project.landed("c"), len({turn.thread for turn in project.turns("A")})) == (True, 1)


def test_already_done_is_for_verify_to_decide_and_without_it_for_a_person(project):
    claims = Turn(status="already-done: it is in `there`")
    script = {"True": [claims], "False": [claims, makes("missing")], "Bare": [claims]}
    project.create(script, verify={"True": "test -e there", "False": "test -e missing"}, files={"there": ""})
    project.run(expect=3)
    assert (project.ticked(), project.state("Bare")) == (["True", "False"], "review")
    assert "test -e missing" in project.turns("False")[1].prompt

    project.approve("Bare")
    assert (project.ticked(), project.landed_ids()) == (list(script), ["False"])


def test_a_reviewer_sees_the_evidence_of_already_done_and_may_refuse_it(project):
    project.create({"A": [Turn(status="already-done: see line 7", review="reject"), makes("a")]})
    project.run(review="codex")
    assert "see line 7" in project.reviews("A")[0].prompt
    assert project.landed("a")


def test_the_last_attempt_starts_afresh_only_after_the_same_failure_twice(project):
    script = {
        "Same": [Turn("touch bug same"), Turn(), Turn("rm bug")],
        "Other": [Turn(), Turn("touch bug other"), Turn("rm bug")],
    }
    project.create(script, gate=outside_gate("! test -e bug"), config='roles.default.effort = "low"')
    project.run()

    def effort(turn):
        return json.loads(turn.request)["reasoning"]["effort"]

    first, second, last = project.turns("Same")
    assert first.thread == second.thread != last.thread
    assert [effort(turn) for turn in (first, second, last)] == ["low", "low", "medium"]
    assert "Make Same" in last.prompt and "test failed" in last.prompt
    assert len({(turn.thread, effort(turn)) for turn in project.turns("Other")}) == 1


# Verify


def test_no_task_undoes_anothers_verify_unless_the_pm_waives_it(project):
    script = {"A": [makes("a")], "B": [Turn("test ! -e a || rm a; touch b")], "C": [makes("c")]}
    project.create(script, config="max_attempts = 2", tags=chain(*script), verify={"A": "test -e a"})
    project.run(expect=1)
    assert (project.ticked(), project.outcome("B")) == (["A"], ("failed", "gate_failed"))
    assert "`Verify:` command of another task" in project.turns("B")[1].prompt

    project.approve("B")
    assert (project.landed("a"), project.ticked(), project.turn_counts(*script)) == (False, list(script), [1, 2, 1])


def test_a_tasks_own_verify_is_neither_waived_nor_read_from_its_worktree(project):
    cheats = Turn("touch a; sed -i 's/test -e b/true/' Plans.md")
    project.create({"A": [cheats]}, config="max_attempts = 1", tags={"A": "allow:Plans.md"}, verify={"A": "test -e b"})
    project.run(expect=1)
    project.approve("A", expect=1)
    assert (project.outcome("A"), project.landed("a")) == (("failed", "gate_failed"), False)


def test_verify_is_not_excused_by_a_red_base(project):
    script = {"A": [Turn(status="already-done: trust me")], "B": [makes("b")]}
    project.create(script, gate=outside_gate("false"), config="max_attempts = 1", verify={"A": "test -e a"})
    project.run(allow_known_failures=True, expect=1)
    assert (project.outcome("A"), project.ticked()) == (("failed", "gate_failed"), [])


def test_verify_runs_in_the_sandbox_and_no_other_text_runs_at_all(project, tmp_path):
    verify = f"touch {tmp_path}/escaped; true`\n  - DoD: `false"
    project.create({"A": [makes("a")]}, gate="true", verify={"A": verify})
    project.run()
    assert any(event.gate.startswith("Verify: touch") for event in project.heard("gate_ended", outcome="passed"))
    assert not (tmp_path / "escaped").exists()


def test_verify_stays_in_force_when_a_stopped_run_is_resumed(project, latch):
    undoes = Turn("test ! -e a || rm a; touch b")
    script = {"A": [makes("a")], "B": [Turn(before=latch.wait), undoes]}
    project.create(script, config="max_attempts = 1", tags=chain(*script), verify={"A": "test -e a"})
    with project.running(expect=None):
        until(lambda: project.ticked() and project.turns("B"))
    project.run(expect=1)
    assert (project.landed("a"), project.outcome("B")) == (True, ("failed", "gate_failed"))


# Files


def test_an_edit_of_the_plan_lands_only_with_allow(project):
    script = {
        "May": [Turn("echo 'A note.' | cat - Plans.md > new; mv new Plans.md")],
        "Ticks": [Turn(r"sed -i 's/\[ \]/[x]/' Plans.md")],
    }
    project.create(script, config="max_attempts = 1", tags={"May": "allow:Plans.md"})
    project.run(expect=1)
    assert (project.outcome("Ticks"), project.ticked(), project.ticked("main")) == (
        ("failed", "no_change"),
        ["May"],
        [],
    )
    assert project.git("show", "main:Plans.md").startswith("A note.") and project.read("Plans.md").startswith("A note.")


def test_files_that_no_commit_can_hold_go_back_to_the_worker(project, tmp_path):
    library = Checkout(tmp_path / "library")
    library.commit({"code.py": "x = 1\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "vendor")
    script = {
        "Inside": [Turn("touch inside; echo 'x = 2' > vendor/code.py"), Turn()],
        "Undoes": [Turn("touch undoes; echo 'x = 2' > vendor/code.py"), Turn("echo 'x = 1' > vendor/code.py")],
        "Hidden": [Turn("touch hidden; mkdir lib; echo 'y = 1' > lib/api.py"), Turn("mv lib/api.py .")],
        "Builds": [Turn("touch builds; mkdir dist __pycache__; touch dist/app.js __pycache__/a.pyc")],
    }
    project.create(script, config="max_attempts = 2", files={".gitignore": "lib/\ndist/\n__pycache__/\n"})
    project.run(expect=1)
    assert (project.outcome("Inside"), project.ticked()) == (("failed", "files_left_out"), list(script)[1:])
    assert project.turn_counts(*script) == [2, 2, 2, 1]
    assert "vendor/code.py" in project.turns("Inside")[1].prompt and "lib/api.py" in project.turns("Hidden")[1].prompt
    assert project.read("api.py") == "y = 1\n"
