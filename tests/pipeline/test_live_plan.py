"""The user edits the plan while it runs."""

import re

import pytest

from codex_worker import CodexWorkerError
from codex_worker.testing import Turn
from tests.pipeline.support import outside_gate
from tests.project import makes, plan_entry
from tests.support import until

pytestmark = pytest.mark.slow


def is_begun(project, name):
    """Once its mark is in the plan, the run writes nothing more there until a task is done or begun."""
    return project.turns(name) and f"Make {name} `cc:WIP`" in project.read("Plans.md")


def delete(project, name):
    project.write({"Plans.md": re.sub(rf"- \[ \] {name}:.*\n.*\n", "", project.read("Plans.md"))})


def test_tasks_that_are_deleted_ticked_or_blocked_leave_the_run_and_added_ones_join_it(project, latch):
    script = {name: [makes(name)] for name in ("Deleted", "Ticked", "Blocked", "AfterTicked")}
    tags = dict.fromkeys(script, "depends:First") | {"AfterTicked": "depends:Ticked"}
    project.create({"First": [makes("first", before=latch.wait)], **script}, tags=tags)
    project.model.script["<Added>"] = [Turn("cp first added")]
    with project.running() as run:
        until(lambda: is_begun(project, "First"))
        delete(project, "Deleted")
        project.edit("Plans.md", "[ ] Ticked: Make Ticked `cc:TODO`", "[x] Ticked: Make Ticked `cc:done`")
        project.edit("Plans.md", "Make Blocked `cc:TODO`", "Make Blocked `cc:blocked`")
        project.write({"Plans.md": project.read("Plans.md") + plan_entry("Added", "depends:First")})
        until(lambda: project.heard("task_joined"))
        latch.open()
    assert project.turn_counts(*script) == [0, 0, 0, 1]
    assert [task.id for task in run.result().tasks] == ["First", "AfterTicked", "Added"]
    assert project.ticked() == ["First", "Ticked", "AfterTicked", "Added"]


def test_a_run_of_named_tasks_takes_no_added_one(project, latch):
    project.create({"A": [makes("a", before=latch.wait)]})
    with project.running("A") as run:
        until(lambda: is_begun(project, "A"))
        project.write({"Plans.md": project.read("Plans.md") + plan_entry("Added")})
        latch.open()
    assert ([task.id for task in run.result().tasks], project.ticked()) == (["A"], ["A"])


def test_a_plan_that_is_broken_for_a_while_stops_nothing(project, latch):
    project.create({"A": [makes("a", before=latch.wait)]})
    with project.running():
        until(lambda: is_begun(project, "A"))
        plan = project.read("Plans.md")
        project.write({"Plans.md": plan + plan_entry("X1", "depends:X2") + plan_entry("X2", "depends:X1")})
        until(lambda: "keeps to the plan as it was" in project.warnings())
        project.write({"Plans.md": plan})
        latch.open()
    assert (project.ticked(), len(project.turns("A"))) == (["A"], 1)


def test_race_a_task_is_deleted_in_its_turn_and_another_in_its_gate(project, latch):
    script = {"Working": [Turn("touch half; sleep 600")], "Gated": [makes("gated")], "Stays": [makes("stays")]}
    project.create(script, gate=outside_gate(latch.shell))
    with project.running():
        until(lambda: project.is_in_worktree("Working", "half"))
        until(lambda: any(len(event.line) == 2 for event in project.heard("queue_changed")))
        delete(project, "Working")
        delete(project, "Gated")
        until(lambda: len(project.heard("task_left")) == 2)
        latch.open()
    assert (project.landed_ids(), project.saved("half"), project.saved("gated")) == (["Stays"], True, True)


def test_race_a_task_is_reworded_in_its_turn_and_another_in_its_gate(project, latch):
    script = {"Working": [makes("w1", before=latch.wait), makes("w2")], "Gated": [makes("g1"), makes("g2")]}
    project.create(script, gate=outside_gate(latch.shell), config="max_attempts = 1")
    with project.running():
        until(lambda: is_begun(project, "Working") and project.state("Gated") == "checking")
        project.write({"Plans.md": project.read("Plans.md").replace(">\n", ">\n  - A new point.\n")})
        until(lambda: project.record("Working").reworded)
        latch.open()
    for name in script:
        first, second = project.turns(name)
        assert "A new point." in second.prompt and first.thread == second.thread
    assert project.git("ls-tree", "--name-only", "main", "g1", "g2", "w1", "w2").split() == ["g1", "g2", "w1", "w2"]


def test_race_a_task_is_reworded_just_as_it_is_ready_to_land(project):
    def reviewer(request):
        if "A new point." not in project.read("Plans.md"):
            project.edit("Plans.md", "<A>\n", "<A>\n  - A new point.\n")
        return []

    project.create({"A": [makes("a"), makes("b")]})
    project.run(reviewer=reviewer)
    assert (project.landed("b"), project.ticked()) == (True, ["A"])


def test_a_held_task_that_was_reworded_is_not_ticked_by_its_approval(project):
    project.create({"A": [makes("a"), makes("b")]})
    project.run(review="pm", expect=3)
    project.edit("Plans.md", "<A>\n", "<A>\n  - A new point.\n")
    with pytest.raises(CodexWorkerError, match="text of A has changed"):
        project.approve("A", expect=3)
    project.run(review="pm", expect=3)
    assert (project.ticked(), "A new point." in project.turns("A")[1].prompt) == ([], True)


def retitled_in_its_turn(project, latch, **options):
    project.create({"A": [Turn(f"touch a; {latch.shell}"), makes("b")]})
    with project.running(**options):
        until(lambda: is_begun(project, "A") and project.is_in_worktree("A", "a"))
        project.edit("Plans.md", "Make A", "Make more")
        until(lambda: project.record("A").title == "Make more")
        latch.open()


def test_a_retitled_task_keeps_its_work_and_can_be_undone(project, latch):
    retitled_in_its_turn(project, latch)
    assert "Make more" in project.turns("A")[1].prompt
    assert (project.landed_ids(), project.landed("a"), project.ticked()) == (["more"], True, ["A"])
    project.undo("A")
    assert (project.landed("a"), project.ticked()) == (False, [])


def test_a_retitled_task_can_be_approved_after_its_run(project, latch):
    retitled_in_its_turn(project, latch, review="pm", expect=3)
    project.approve("A")
    assert (project.ticked(), len(project.turns("A"))) == (["A"], 2)


def test_another_branchs_copy_of_the_plan_is_neither_followed_nor_ticked(project, latch):
    project.create({"A": [makes("a", before=latch.wait)]})
    project.git("switch", "-qc", "other")
    theirs = plan_entry("A") + plan_entry("Theirs")
    project.commit({"Plans.md": theirs})
    project.git("switch", "-q", "main")
    with project.running() as run:
        until(lambda: is_begun(project, "A"))
        project.git("switch", "-q", "--discard-changes", "other")
        latch.open()
    assert (project.read("Plans.md"), len(run.result().tasks), project.landed("a")) == (theirs, 1, True)
    assert "you have left main" in project.warnings()

    project.git("switch", "-q", "main")
    project.run()
    assert (project.ticked(), len(project.turns("A"))) == (["A"], 1)
