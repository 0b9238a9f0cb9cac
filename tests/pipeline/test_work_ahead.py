"""Dependants start from accepted work, whatever then becomes of it."""

import anyio
import pytest

from codex_worker.testing import Turn
from tests.pipeline.support import after, chain, needs_approval, outside_gate, suite, writes_test
from tests.project import makes
from tests.support import until

pytestmark = pytest.mark.slow

READ_ONLY = 'roles.reader.sandbox = "read-only"'


def is_accepted(project, name):
    record = project.record(name)
    return bool(record and record.work and record.work.accepted)


def gate_behind(latch, command="true"):
    return outside_gate(f"{latch.shell}; {command}")


# Behind a hold


def test_work_behind_a_hold_is_gated_and_reviewed_and_one_approval_lands_it_with_no_model(project):
    script = {"A": [needs_approval("touch a")], "B": [Turn("cp a b")], "C": [Turn("cp b c"), Turn("cp b c2")]}
    project.create(script, gate=outside_gate("test ! -e c -o -e c2"), tags=chain(*script))
    project.run(review="codex", expect=3)
    assert [(project.state(name), project.record(name).waits_for) for name in "BC"] == [("pending", ("A",))] * 2
    assert (project.turn_counts(*script), project.landed_ids()) == ([2, 1, 2], [])
    assert "b/a" not in project.reviews("B")[0].prompt, "a review is of the change's own diff"

    project.model.refusal = lambda: (400, "no such model")
    project.approve("A")
    assert (project.landed_ids(), project.ticked()) == (["A", "B", "C"], list(script))


def test_under_pm_review_each_change_needs_its_own_approval_in_any_order(project):
    script = {"A": [makes("a")], "B": [Turn("cp a b")], "C": [Turn("cp b c")]}
    project.create(script, tags=chain(*script))
    project.run(review="pm", expect=3)
    assert [project.state(name) for name in script] == ["review"] * 3

    project.approve("C", expect=3)
    assert project.landed_ids() == []
    project.approve("A", expect=3)
    assert (project.landed_ids(), project.state("B"), project.state("C")) == (["A"], "review", "pending")
    project.approve("B")
    assert (project.ticked(), project.turn_counts(*script)) == (list(script), [1, 1, 1])


def test_an_approval_survives_a_revision_below_it_but_the_gates_run_again(project):
    script = {"A": [makes("a", "1"), makes("a", "2")], "B": [makes("b")], "C": [makes("c"), Turn("mv c c2")]}
    gate = outside_gate("! { test -e c && grep 2 a; }")
    project.create(script, gate=gate, tags={"B": "depends:A", "C": "depends:A"})
    project.run(review="pm", expect=3)
    seen = f"B@{project.record('B').work.commit[:8]}"
    project.approve("C", expect=3)
    project.retry("A", feedback="Make it 2.", expect=3)

    project.approve(seen, "A", expect=3)
    assert (project.ticked(), project.state("C"), project.turn_counts(*script)) == (["A", "B"], "review", [2, 1, 2])


def test_work_behind_a_hold_is_gated_without_other_held_work(project):
    script = {"A": [makes("a")], "Other": [makes("other")], "B": [makes("b")]}
    project.create(script, gate=outside_gate("! test -e b -a -e other"), tags={"B": "depends:A"})
    project.run(review="pm", expect=3)
    assert ([project.state(name) for name in script], project.turn_counts(*script)) == (["review"] * 3, [1, 1, 1])


def test_a_task_that_can_land_goes_before_one_that_would_wait(project):
    script = {"A": [makes("a")], "B": [makes("b")], "C": [makes("c")], "Free": [makes("free")]}
    project.create(script, tags=chain("A", "B", "C"))
    project.run("A", review="pm", expect=3)
    project.run(parallel=1, review="none", expect=3)
    assert [event.task for event in project.heard("turn_started")] == ["A", "Free", "B", "C"]


@pytest.mark.parametrize("order", ["named", "inferred"])
def test_a_change_does_not_land_without_its_dependency_in_a_run_of_its_own(project, order):
    project.create({"A": [makes("a")], "B": [makes("b")]}, tags=chain("A", "B") if order == "named" else {})
    if order == "inferred":
        project.edit("Plans.md", "- [ ] A", "## Phase 1\n\n- [ ] A")
        project.edit("Plans.md", "- [ ] B", "\n## Phase 2\n\n- [ ] B")
    project.run(review="pm", expect=3)
    assert project.record("B").work.built_on == ("A",)
    project.approve("B", expect=3)
    project.run("B", expect=3)
    assert project.landed_ids() == []


# A dependency is revised, fails or is cancelled


def test_a_revision_costs_a_dependant_a_turn_only_for_a_conflict(project, latch):
    script = {
        "A": [Turn("touch bug; echo 1 > a"), Turn("rm bug; echo 2 > a")],
        "Clean": [makes("clean")],
        "Clash": [makes("a", "1 and more"), makes("a", "2 and more")],
    }
    project.create(
        script, gate=gate_behind(latch, "! test -e bug"), tags=dict.fromkeys(("Clean", "Clash"), "depends:A")
    )
    with project.running():
        until(lambda: is_accepted(project, "Clean") and is_accepted(project, "Clash"))
        latch.open()
    assert (project.turn_counts(*script), project.read("a")) == ([2, 1, 2], "2 and more\n")
    assert [project.record(name).attempts for name in script] == [1, 0, 0]
    assert "conflict" in project.turns("Clash")[1].prompt
    assert not project.git("log", "--format=%h", "main", "--", "bug")


def test_race_a_dependency_is_revised_and_lands_in_the_middle_of_a_dependants_turn(project, latch):
    def until_a_has_landed():
        latch.open()
        after(project.ticked)()

    script = {"A": [Turn("touch bug a"), Turn("rm bug")], "B": [Turn("cp bug saw-it", before=until_a_has_landed)]}
    project.create(script, gate=gate_behind(latch, "! test -e bug"), tags=chain(*script))
    project.run()
    assert (project.turn_counts(*script), project.landed("saw-it"), project.landed("bug")) == ([2, 1], True, False)


def test_race_a_dependency_is_sent_back_in_the_middle_of_a_dependants_review(project):
    reviewed = []

    def reviewer(request):
        reviewed.append(request.task.id)
        if reviewed.count("A") == 1 and request.task.id == "A":
            until(lambda: "B" in reviewed)
            return [{"severity": "major", "message": "Make it 2."}]
        until(lambda: len(project.turns("A")) == 2)
        return []

    project.create({"A": [makes("a", "1"), makes("a", "2")], "B": [makes("b")]}, tags=chain("A", "B"))
    project.run(reviewer=reviewer)
    assert (sorted(reviewed), project.turn_counts("A", "B"), project.read("a")) == (["A", "A", "B"], [2, 1], "2\n")


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_dependants_keep_their_work_when_a_dependency_ends_and_land_once_it_is_mended(project, latch, ending):
    script = {"A": [Turn("touch bug a"), Turn("rm bug")], "B": [Turn("cp a b")], "C": [Turn("cp b c")]}
    project.create(script, gate=gate_behind(latch, "! test -e bug"), config="max_attempts = 1", tags=chain(*script))
    with project.running(expect=1):
        until(lambda: is_accepted(project, "C"))
        if ending == "cancelled":
            project.cancel("A")
        latch.open()
    assert (project.state("A"), project.landed_ids()) == (ending, [])
    assert [project.outcome(name) for name in "BC"] == [("blocked", "dependency")] * 2

    project.retry("A")
    assert (project.ticked(), project.turn_counts(*script)) == (list(script), [2, 1, 1])


def test_a_kill_in_a_dependencys_revision_costs_its_dependant_nothing(project, latch):
    script = {"A": [Turn("touch bug a"), Turn("rm bug; sleep 600"), Turn()], "B": [Turn("cp a b")]}
    project.create(script, gate=gate_behind(latch, "! test -e bug"), tags=chain(*script))
    run = project.start("run")
    until(lambda: is_accepted(project, "B"))
    latch.open()
    until(lambda: len(project.turns("A")) == 2 and not project.is_in_worktree("A", "bug"))
    run.kill()
    until(lambda: not project.processes())
    project.run()
    assert (project.landed_ids(), project.turn_counts(*script), project.landed("bug")) == (
        ["A", "B"],
        [3, 1],
        False,
    )


def test_a_task_does_not_start_while_two_of_its_dependencies_conflict(project):
    resolves = makes("list", "both")
    script = {"A": [makes("list", "a"), resolves], "B": [makes("list", "b"), resolves], "C": [Turn("cp list seen")]}
    project.create(script, tags={"C": "depends:A,B"}, files={"list": "none\n"})
    project.run(review="pm", expect=3)
    assert (project.turns("C"), "conflict" in project.record("C").detail) == ([], True)
    project.approve("A", expect=3)
    project.approve("B", "C")
    assert (project.read("seen"), project.turn_counts(*script)) == ("both\n", [1, 2, 1])


# Tasks with no change of their own


def test_tasks_with_no_change_wait_for_their_dependency_and_are_judged_again_after_its_revision(project):
    script = {
        "A": [needs_approval("echo 1 > a"), Turn(), makes("a", "2")],
        "Check": [Turn(status="already-done: a holds 1"), makes("also", "1")],
        "Read": [Turn(say="It holds 1."), Turn(say="It holds 2.")],
    }
    tags = {"Check": "depends:A", "Read": "depends:A role:reader"}
    project.create(script, config=READ_ONLY, tags=tags, verify={"Check": "grep -qs 1 a also"})

    def reviewer(request):
        is_stale = request.task.id == "Read" and "holds 2" not in request.answer
        return [{"severity": "major", "message": "It holds 2."}] if is_stale else []

    project.run(reviewer=reviewer, expect=3)
    assert (project.ticked(), project.state("Check"), project.state("Read")) == ([], "pending", "pending")

    orchestrator = project.orchestrator(reviewer=reviewer)
    anyio.run(orchestrator.retry, "A")
    assert anyio.run(orchestrator.approve, "A").ok
    assert (project.ticked(), project.turn_counts(*script)) == (list(script), [3, 2, 2])


def test_a_revision_in_a_run_without_the_dependant_also_undoes_its_verdict(project):
    script = {"A": [makes("a", "1"), makes("a", "2")], "Check": [Turn(status="already-done: a holds 1")]}
    project.create(script, tags=chain(*script))
    project.run(review="pm", expect=3)
    project.approve("Check", expect=3)
    project.run("A", review="pm", expect=3)
    project.retry("A", expect=3)
    anyio.run(project.orchestrator().approve, "A")
    project.run(review="pm", expect=3)
    assert (project.ticked(), project.state("Check")) == (["A"], "review")


# Tests first


def plan_tests_first(project, b):
    script = {
        "Tests": [writes_test("a", "test -e a", "echo 'test -e b' > tests/b_test.sh", status="expected-red")],
        "A": [makes("a")],
        "B": b,
        "Free": [makes("free")],
    }
    project.create(script, tags=dict.fromkeys("AB", "depends:Tests"), **suite(old="true"))
    return script


def test_tests_land_with_all_that_turn_them_green_and_hold_up_nobody_else(project):
    script = plan_tests_first(project, [makes("b", before=after(lambda: project.landed("free")))])
    project.run()
    assert [sorted(event.tasks) for event in project.heard("landed")] == [["Free"], ["A", "B", "Tests"]]
    assert project.turn_counts(*script) == [1, 1, 1, 1]


def test_the_last_dependant_is_retried_with_the_tests_that_still_fail(project):
    comes_last = after(lambda: any("A" in event.line for event in project.heard("queue_changed")))
    script = plan_tests_first(project, [makes("wrong", before=comes_last), Turn("cp a b")])
    project.run()
    assert project.turn_counts(*script) == [1, 1, 2, 1]
    assert "b fails" in project.turns("B")[1].prompt and "a fails" not in project.turns("B")[1].prompt


def test_red_tests_do_not_land_when_a_dependant_fails_and_do_once_it_is_mended(project):
    script = plan_tests_first(project, [Turn(say="GAVE_UP: not today"), makes("b")])
    project.run(expect=1)
    assert (project.landed_ids(), project.state("Tests"), project.state("A")) == (["Free"], "blocked", "blocked")
    project.retry("B")
    assert (project.ticked(), project.turn_counts(*script)) == (list(script), [1, 1, 2, 1])


def test_expected_red_excuses_nothing_but_new_tests_that_have_dependants(project):
    script = {
        "Alone": [writes_test("alone", "false", status="expected-red")],
        "Mixed": [writes_test("mixed", "false", "touch code", status="expected-red")],
        "Next": [makes("next")],
    }
    project.create(script, config="max_attempts = 1", tags=chain("Mixed", "Next"), **suite(old="true"))
    project.run(expect=1)
    assert [project.outcome(name) for name in ("Alone", "Mixed")] == [("failed", "gate_failed")] * 2


# Findings


def test_a_finding_goes_to_the_worker_once_at_no_cost_and_the_reviewer_hears_of_it_either_way(project):
    script = {"Keeps": [needs_approval("touch keeps")], "Drops": [needs_approval("touch drops"), Turn("rm .mcp.json")]}
    project.create(script, config="max_attempts = 1")
    requests = {}

    def lenient(request):
        requests[request.task.id] = request
        return {"findings": [], "cleared": [{"finding": n, "reason": "Fine."} for n in range(len(request.findings))]}

    project.run(reviewer=lenient, expect=3)
    assert (project.outcome("Keeps"), project.ticked()) == (("review", "suspect"), ["Drops"])
    assert project.turn_counts(*script) == [2, 2]
    assert [finding.path for finding in (*requests["Keeps"].findings, *requests["Drops"].removed)] == [".mcp.json"] * 2


def test_no_reviewer_clears_the_rewriting_of_a_test_that_was_already_red(project):
    project.create({"A": [writes_test("red", "test -e a", "touch a", review="clear")]}, **suite(red="test -e b"))
    project.run(review="codex", expect=3)
    assert [(each.layer, each.clearable) for each in project.record("A").work.findings] == [("replay", False)]


def test_each_tree_is_gated_once(project):
    base_is_gated = after(lambda: project.heard("gate_ended", purpose="base"))
    script = {"A": [makes("a", before=base_is_gated)], "B": [Turn("cp a b")], "C": [Turn("cp b c")]}
    project.create(script, gate=outside_gate("true"), tags=chain(*script))
    project.run(reviewer=lambda _: [])
    passed = {event.job for event in project.heard("gate_ended", outcome="passed")}
    commits = [event.commit for event in project.heard("gate_started") if event.job in passed]
    trees = project.git("rev-parse", *(f"{commit}^{{tree}}" for commit in commits)).split()
    assert len(trees) == len(set(trees))
    assert project.git("rev-parse", "main^{tree}") in trees
