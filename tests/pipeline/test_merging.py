"""The merge queue with real git, gates and workers."""

import subprocess
import threading

import pytest

import codex_worker
from codex_worker.testing import Turn
from tests.pipeline.support import after, sign_with
from tests.project import makes


def all_at_once(count):
    return threading.Barrier(count, timeout=120).wait


def test_two_changes_that_pass_only_apart_never_land_together(project):
    start = all_at_once(3)
    script = {name: [makes(name, before=start)] for name in "abc"}
    project.create(script, gate="! test -e a -a -e b", config="max_attempts = 1")
    assert codex_worker.run(project.root).exit_status == 1
    assert project.landed("a") != project.landed("b")
    assert (project.landed("c"), len(project.turns("c"))) == (True, 1)


@pytest.mark.slow
def test_eight_tasks_on_the_same_lines_take_at_most_sixteen_turns(project):
    start, names = all_at_once(8), [f"T{n}" for n in range(8)]
    resolve = Turn("grep -v '^[<=>]' list > new && mv new list")
    project.create({name: [makes("list", name, before=start), resolve] for name in names}, files={"list": "none\n"})
    assert codex_worker.run(project.root, parallel=8).ok
    assert sorted(project.read("list").split()) == names
    assert sum(len(project.turns(name)) for name in names) <= 16
    last = project.read("list").split()[-1]
    assert all(f"Make {name}" in project.turns(last)[1].prompt for name in names if name != last)


def test_leftover_conflict_markers_never_land(project):
    def user_commits():
        project.write({"list": "theirs\n"})
        project.git("commit", "-qm", "theirs", "list")

    project.create({"A": [makes("list", before=user_commits), Turn()]}, config="max_attempts = 1", files={"list": ""})
    codex_worker.run(project.root)
    assert (project.outcome("A"), project.read("list")) == (("failed", "conflict"), "theirs\n")


def test_on_a_red_base_changes_stack_until_their_sum_is_green(project):
    base_is_gated = after(lambda: "base already fails" in project.warnings())
    script = {"A": [makes("a", before=base_is_gated)], "B": [Turn("cp a b")]}
    project.create(script, gate="test -e b", tags={"B": "depends:A"})
    project.run()
    assert "base already fails test" in project.warnings()
    assert [len(project.turns(name)) for name in script] == [1, 1]
    assert len(project.git("reflog", "main").split("\n")) == 2, "both land in one move"


def test_a_sum_that_stays_red_blocks_several_and_retries_a_lone_one(project):
    script = {"A": [makes("a"), makes("fix")], "B": [makes("b")]}
    project.create(script, gate="test -e fix")
    codex_worker.run(project.root)
    assert [project.outcome(name) for name in script] == [("blocked", "base_red")] * 2

    assert codex_worker.run(project.root, tasks=["A"]).ok
    assert codex_worker.run(project.root).ok
    assert [len(project.turns(name)) for name in script] == [2, 1]


def test_a_red_base_neither_delays_review_nor_blames_the_first_to_be_approved(project):
    project.create({"A": [makes("a")], "B": [makes("b")]}, gate="test -e a -a -e b")
    project.run(review="pm", expect=3)
    project.approve("A", expect=3)
    assert (project.outcome("A"), project.landed("a")) == (("pending", None), False)
    project.approve("B")
    assert (project.ticked(), len(project.turns("A"))) == (["A", "B"], 1)


def test_a_red_replay_of_the_sum_holds_only_those_that_touched_tests(project):
    script = {"A": [makes("a")], "Cheat": [Turn("echo 'test -e a' > tests/test_all.sh")]}
    project.create(script, gate="sh tests/test_all.sh", files={"tests/test_all.sh": "test -e a -a -e b\n"})
    assert codex_worker.run(project.root).exit_status == 3
    assert [project.outcome(name) for name in script] == [("pending", None), ("review", "suspect")]
    assert project.git("rev-list", "--count", "main") == "1"


def test_the_user_commits_and_switches_branch_meanwhile(project):
    def user_works():
        project.write({"theirs": "x\n"})
        project.git("add", "theirs")
        project.git("commit", "-qm", "theirs")
        project.git("switch", "-qc", "elsewhere")

    project.create({"A": [makes("a", before=user_works)]})
    assert codex_worker.run(project.root).ok
    assert project.git("log", "--format=%s", "main").split("\n") == ["Make A", "theirs", "start"]
    assert not (project.root / "a").exists()


def test_landing_on_a_branch_for_a_pull_request_signs_and_leaves_the_checkout(project, tmp_path):
    project.create({"A": [makes("a")]})
    sign_with(project, tmp_path, "true")
    assert codex_worker.run(project.root, branch="feature/x").ok
    assert project.landed("a", "feature/x")
    assert not (project.landed("a") or (project.root / "a").exists())
    assert "gpgsig A-SIGNATURE" in project.git("cat-file", "commit", "feature/x")


def test_a_dirty_file_blocks_one_task_until_a_later_run(project, tmp_path):
    project.create({"A": [makes("a")], "B": [makes("mine")]}, files={"mine": "old\n"})
    project.git("switch", "-q", "--detach")
    linked = tmp_path / "linked checkout"
    project.git("worktree", "add", "-q", str(linked), "main")
    (linked / "mine").write_text("typing\n")
    assert codex_worker.run(linked).exit_status == 1
    assert [project.outcome(name) for name in "AB"] == [("done", None), ("blocked", "checkout_dirty")]
    assert (linked / "mine").read_text() == "typing\n"

    subprocess.run(["git", "checkout", "-q", "mine"], cwd=linked, check=True)
    assert codex_worker.run(linked).ok
    assert ((linked / "mine").read_text(), len(project.turns("B"))) == ("made\n", 1)


def test_a_green_tree_is_gated_once(project):
    project.create({"A": [makes("a")]}, gate="true")
    project.run(review="pm", expect=3)
    project.approve("A")
    assert (project.landed("a"), len(project.heard("gate_started", tasks=["A"]))) == (True, 1)


def test_a_green_tree_is_gated_again_once_the_gates_have_changed(project):
    project.create({"A": [makes("a")]}, gate="true", config="max_attempts = 1")
    project.run(review="pm", expect=3)
    project.edit("codex-worker.toml", '"true"', '"! test -e a"')
    project.approve("A", expect=1)
    assert (project.outcome("A"), project.landed("a")) == (("failed", "gate_failed"), False)


def test_a_dirty_file_on_a_red_base_gets_nobody_blamed(project):
    project.create({"A": [makes("a")], "B": [makes("b")]}, gate="test -e a -a -e b")
    project.write({"a": "untracked\n"})
    codex_worker.run(project.root)
    assert [project.outcome(name) for name in "AB"] == [("blocked", "checkout_dirty"), ("blocked", "base_red")]

    project.write({"a": None})
    assert codex_worker.run(project.root).ok
    assert [len(project.turns(name)) for name in "AB"] == [1, 1]


def test_a_change_that_conflicts_anew_after_each_turn_fails_in_the_end(project):
    def user_commits():
        project.write({"list": f"theirs {len(project.turns('A'))}\n"})
        project.git("commit", "-qm", "theirs", "list")

    project.create({"A": [makes("list", "mine", before=user_commits)]}, files={"list": ""})
    project.run(expect=1)
    assert (project.outcome("A"), len(project.turns("A")), project.record("A").attempts) == (
        ("failed", "conflict"),
        11,
        0,
    )
