"""Branches that go through pull requests, ticks in commits, and taking work back."""

import pytest

from codex_worker import CodexWorkerError, SetupError
from codex_worker.testing import Turn
from tests.pipeline.support import chain, outside_gate
from tests.project import makes
from tests.support import until

pytestmark = pytest.mark.slow

TWO = {"A": [makes("a")], "B": [makes("b")]}


def files_of(project, commit):
    return project.git("show", "--format=", "--name-only", commit).split()


# Ticks in commits


def test_each_commit_of_a_branch_carries_its_own_tick_and_a_later_run_goes_on_from_them(project):
    script = {"A": [makes("a")], "Check": [Turn(status="already-done: a is there")], "B": [Turn("cp a b")]}
    project.create(script, tags=chain(*script), verify={"Check": "test -e a"})
    project.run("A", "Check", branch="feature")
    assert [project.ticked(commit) for commit in ("feature~", "feature")] == [["A"], ["A", "Check"]]
    assert files_of(project, "feature") == ["Plans.md"]

    project.run(branch="feature")
    assert (project.ticked("feature"), project.turn_counts(*script)) == (list(script), [1, 1, 1])
    assert (project.git("status", "--porcelain"), project.landed_ids()) == ("", [])


def test_a_held_task_is_not_ticked_in_the_branch_until_it_is_approved(project):
    project.create(TWO)
    project.run(branch="feature", review="pm", expect=3)
    project.approve("B", expect=3)
    assert (project.ticked("feature"), project.git("status", "--porcelain")) == (["B"], "")


def test_a_closed_pull_request_leaves_its_tasks_open(project):
    project.create({"A": [makes("first"), makes("second")]})
    project.run(branch="feature")
    project.git("branch", "-D", "feature")
    project.run(branch="feature")
    assert files_of(project, "feature") == ["Plans.md", "second"]


def test_commit_ticks_leaves_a_clean_checkout_and_the_users_own_edits_uncommitted(project):
    project.create(TWO, config="commit_ticks = true")
    project.run("A")
    assert (project.ticked("main"), project.git("status", "--porcelain")) == (["A"], "")

    project.write({"Plans.md": "My note.\n\n" + project.read("Plans.md")})
    project.run()
    assert project.ticked("main") == project.ticked() == ["A", "B"]
    assert project.git("diff", "--numstat", "HEAD") == "2\t0\tPlans.md"
    assert project.git("diff", "--cached") == ""


# After a merge or a revert


@pytest.mark.parametrize("merge", ["squash", "rebase"])
def test_merged_work_is_ticked_with_no_turn_and_no_commit(project, merge):
    project.create(TWO)
    project.run(branch="feature", update_plan=False)
    project.commit({"theirs": ""})
    if merge == "squash":
        project.git("merge", "--squash", "feature")
        project.commit(message="Squashed")
    else:
        project.git("cherry-pick", "main..feature")
    project.git("branch", "-D", "feature")
    tip = project.git("rev-parse", "main")
    project.run()
    assert (project.ticked(), project.turn_counts(*TWO), project.git("rev-parse", "main")) == (["A", "B"], [1, 1], tip)


@pytest.mark.parametrize("git", [("revert", "--no-edit", "HEAD"), ("reset", "--keep", "HEAD~")], ids=lambda git: git[0])
def test_a_ticked_task_whose_commit_is_taken_back_is_open_again(project, git):
    script = {"A": [makes("a")], "B": [makes("first"), makes("second")]}
    project.create(script, tags=chain(*script))
    project.run()
    project.git(*git)
    project.run()
    assert "B is open again" in project.warnings()
    assert (project.turn_counts(*script), project.landed("first"), project.landed("second")) == ([1, 2], False, True)


# Undo


def test_undo_refuses_what_others_build_on_and_takes_them_back_together(project):
    script = {"A": [makes("a")], "B": [Turn("cp a b")], "Stays": [makes("stays")]}
    project.create(script, tags=chain("A", "B"))
    project.run()
    tip = project.git("rev-parse", "main")
    with pytest.raises(SetupError, match="B built on A"):
        project.undo("A")
    assert (project.git("rev-parse", "main"), project.ticked()) == (tip, list(script))

    assert len(project.undo("A", "B")) == 2
    assert (project.ticked(), project.git("diff", "--name-only", tip, "main").split()) == (["Stays"], ["a", "b"])
    project.run()
    assert (project.turn_counts(*script), project.landed("b")) == ([2, 2, 1], True)


def test_undo_changes_nothing_when_it_cannot_be_done(project):
    script = {name: [makes(name)] for name in ("Needed", "Edited", "Dirty")} | {"Open": [Turn(say="GAVE_UP: no")]}
    project.create(script, gate=outside_gate("test -e Needed -o ! -e user"))
    project.run(expect=1)
    tip = project.commit({"user": "needs it\n", "Edited": "by a person\n"}, "A person's edit")
    project.write({"Dirty": "typing\n"})
    refusals = {"Needed": "test failed", "Edited": "A person's edit", "Dirty": "Dirty", "Open": "nothing to undo"}
    for name, why in refusals.items():
        with pytest.raises(CodexWorkerError, match=why):
            project.undo(name)
        assert (project.git("rev-parse", "main"), project.ticked()) == (tip, ["Needed", "Edited", "Dirty"])
    assert project.read("Dirty") == "typing\n"


def test_undo_on_a_branch_takes_the_tick_out_of_the_branch(project):
    project.create(TWO)
    project.run(branch="feature")
    project.undo("A")
    assert (project.ticked("feature"), files_of(project, "feature")) == (["B"], ["Plans.md", "a"])
    assert project.git("status", "--porcelain") == ""


def test_undo_takes_only_its_own_part_of_a_squash(project):
    project.create(TWO)
    start = project.git("rev-parse", "main")
    project.run()
    project.git("reset", "--soft", start)
    project.commit(message="Squashed")
    project.undo("A")
    assert (project.landed("a"), project.landed("b"), project.ticked()) == (False, True, ["B"])


def test_race_undo_while_a_run_is_live(project, latch):
    project.create({"A": [makes("a")], "B": [makes("b", before=latch.wait)]})
    with project.running():
        until(project.ticked)
        with pytest.raises(SetupError, match="already live"):
            project.undo("A")
        latch.open()
    assert project.ticked() == ["A", "B"]
