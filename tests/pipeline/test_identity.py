"""When an open task is one that has been done before, and when it is new work."""

from codex_worker.testing import Turn
from tests.project import makes, plan_entry

ADDS_A_LINE = [Turn("echo more >> a")]


def test_the_same_task_in_another_section_or_plan_is_new_work(project):
    project.create({"A": ADDS_A_LINE}, files={"Plans.md": f"# Shop\n\n## Week 1\n\n{plan_entry('A')}"})
    project.run()
    project.commit({"Plans.md": f"# Shop\n\n## Week 2\n\n{plan_entry('A')}"})
    project.run()
    project.commit({"Other.md": f"# Shop\n\n## Week 2\n\n{plan_entry('A')}"})
    project.run(plan="Other.md")
    assert project.read("a") == "more\n" * 3


def test_a_held_task_survives_being_moved_within_its_plan(project):
    plan = f"## Now\n\n{plan_entry('A')}\n## Later\n\n{plan_entry('B')}"
    project.create({"A": [makes("a")], "B": [makes("b")]}, files={"Plans.md": plan})
    project.run("A", review="pm", expect=3)
    project.write({"Plans.md": f"## Now\n\n{plan_entry('B')}\n## Later\n\n{plan_entry('A')}"})
    project.approve("A")
    assert (project.ticked(), len(project.turns("A"))) == (["A"], 1)


def test_work_on_another_branch_neither_ticks_a_task_nor_lands_for_it(project):
    project.create(
        {"A": [makes("first"), makes("second")], "Check": [Turn(status="already-done: so it is")]},
        verify={"Check": "test -e AGENTS.md"},
    )
    project.git("switch", "-qc", "other")
    project.run()
    project.commit(message="ticks")
    project.git("switch", "-q", "main")
    project.run()
    assert (project.landed("first"), project.landed("second"), project.turn_counts("A", "Check")) == (
        False,
        True,
        [2, 2],
    )


def test_a_repeated_task_runs_again_once_the_branch_has_moved_but_never_to_be_added(project):
    project.create({"A": [makes("unused")]})
    project.model.script["<X>"] = ADDS_A_LINE

    def turns_after_run(**options):
        project.run(task="Log <X>", **options)
        return len(project.turns("X"))

    assert [turns_after_run(), turns_after_run()] == [1, 1]
    project.commit()
    assert turns_after_run() == 2
    project.commit()
    assert turns_after_run(add_to_plan=True) == 2
    assert (project.read("a"), project.read("Plans.md").count("[x]")) == ("more\n" * 2, 1)
