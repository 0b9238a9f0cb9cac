"""A run is killed at each of its steps, and the next one goes on."""

import shutil
import signal
import threading
from pathlib import Path

import pytest

import codex_worker
from codex_worker.testing import Turn
from tests.project import makes
from tests.support import shim_git, until

BEFORE, AFTER = "kill -9 $PPID; exit 1", '$real "$@"; kill -9 $PPID; exit'


@pytest.mark.parametrize(
    ("command", "kill", "turns"),
    [
        pytest.param("checkout --quiet", BEFORE, 1, id="making a worktree"),
        pytest.param("write-tree", BEFORE, 2, id="saving the turn"),
        pytest.param("commit-tree -p", AFTER, 1, id="merging"),
        pytest.param("read-tree -m", BEFORE, 1, id="before the checkout is written"),
        pytest.param("read-tree -m", AFTER, 1, id="before the branch moves"),
        pytest.param("land --stdin", AFTER, 1, id="before the tick"),
    ],
)
def test_a_kill_at_this_step_loses_and_repeats_nothing(project, tmp_path, monkeypatch, command, kill, turns):
    project.create({"A": [Turn("echo once >> a"), Turn()]})
    with monkeypatch.context() as patch:
        shim_git(patch, tmp_path, f'*"{command}"*) {kill};;')
        project.cw("run", expect=-signal.SIGKILL)
    assert project.ticked() == []

    assert codex_worker.run(project.root).ok
    assert (project.read("a"), project.ticked(), len(project.turns("A"))) == ("once\n", ["A"], turns)
    assert (project.git("rev-list", "--count", "main"), project.git("status", "--porcelain")) == ("2", "M Plans.md")
    until(lambda: not project.processes())


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=lambda ending: ending.name)
def test_half_done_work_goes_back_to_its_thread(project, home, ending):
    project.create({"A": [Turn("echo half > a; sleep 600"), Turn("echo rest >> a")]}, config="max_attempts = 1")
    run = project.start("run")
    until(lambda: list(home.glob("codex-worker-cache/*/worker-*/*/a")))
    if ending == signal.SIGKILL:
        assert "already live" in project.cw("run", expect=2).stderr
    run.send_signal(ending)
    assert run.wait(60) == (-ending if ending == signal.SIGKILL else 130)
    until(lambda: not project.processes())
    assert project.saved("a") == (ending != signal.SIGKILL)

    assert codex_worker.run(project.root).ok
    first, second = project.turns("A")
    assert (project.read("a"), second.thread) == ("half\nrest\n", first.thread)


def test_a_kill_during_a_gate_ends_the_gate_and_costs_no_turn(project, tmp_path):
    project.create({"A": [makes("a")]}, gate=f"test ! -e a -o -e {tmp_path}/go || {{ touch x; sleep 600; }}")
    run = project.start("run")
    until(lambda: list(tmp_path.glob("home/codex-worker-cache/*/gate-*/*/x")))
    run.kill()
    until(lambda: not project.processes())
    (tmp_path / "go").touch()
    assert (codex_worker.run(project.root).ok, len(project.turns("A"))) == (True, 1)


def test_an_open_task_that_has_landed_before_is_judged_by_the_branch(project):
    project.create({"A": [makes("a")]})
    codex_worker.run(project.root)

    def run_after(*git):
        project.git("checkout", "Plans.md")
        project.git(*git)
        assert codex_worker.run(project.root).ok
        assert (project.landed("a"), project.ticked()) == (True, ["A"])
        return len(project.turns("A")), int(project.git("rev-list", "--count", "main"))

    assert run_after("commit", "--amend", "--no-edit", "--date=2020-01-01") == (1, 2)
    assert run_after("reset", "--hard", "HEAD~") == (2, 2)
    assert run_after("revert", "--no-edit", "HEAD") == (3, 4)


def test_faults_that_are_not_the_workers_cost_no_attempt(project):
    script = {
        "Limit": [Turn(refuse=(429, "slow down")), makes("limit")],
        "Down": [Turn(refuse=(500, "oops")), makes("down")],
        "Full": [makes("full", proof="wrong"), Turn(fail="context_length_exceeded"), Turn()],
    }
    project.create(script, config="max_attempts = 2")
    project.run()
    assert project.ticked() == ["Limit", "Down", "Full"]
    assert [project.record(name).attempts for name in script] == [0, 0, 1]
    old, _, new = project.turns("Full")
    assert new.thread != old.thread
    assert "has begun" in new.prompt


def test_a_stall_costs_an_attempt(project):
    never = threading.Event()
    project.create({"A": [Turn(before=lambda: never.wait(60))]}, config="stall_timeout = 1\nmax_attempts = 1")
    codex_worker.run(project.root)
    assert project.outcome("A") == ("failed", "timeout")


def test_the_token_budget_stops_the_run_and_tokens_are_counted_once(project):
    project.create({"A": [makes("a", proof="wrong"), Turn()]})
    first = codex_worker.run(project.root, token_budget=1)
    assert (first.exit_status, "budget" in first.stopped) == (1, True)
    second = codex_worker.run(project.root)
    assert (second.ok, second.usage.total) == (True, project.record("A").thread.usage.total - first.usage.total)
    assert second.tasks[0].usage.total == first.usage.total + second.usage.total


def killed_in_mid_turn(project, home):
    project.create({"A": [Turn("echo half > a; sleep 600"), Turn("echo rest >> a")]})
    run = project.start("run")
    until(lambda: [path for path in home.glob("codex-worker-cache/*/worker-*/*/a") if path.read_text()])
    run.kill()
    until(lambda: not project.processes())


def test_a_copy_of_a_killed_run_resumes_and_so_does_the_original(project, home, tmp_path):
    killed_in_mid_turn(project, home)
    copy = shutil.copytree(project.root, tmp_path / "copy", symlinks=True)
    for root in (copy, project.root):
        assert codex_worker.run(root).ok
        assert (root / "a").read_text() == "half\nrest\n"


def test_a_moved_repository_keeps_its_half_done_turn_and_clean_frees_its_old_worktrees(project, home, tmp_path):
    killed_in_mid_turn(project, home)
    project.root = project.root.rename(tmp_path / "moved")
    project.run()
    assert project.read("a") == "half\nrest\n"
    project.cw("clean")
    assert list(home.glob("codex-worker-cache/*/worker-*/")) == []


def test_work_that_git_cannot_store_is_moved_to_safety(project):
    project.create({"A": [Turn("echo precious > a; mkdir GIT~1; touch GIT~1/x")], "B": [makes("b")]})
    project.run(parallel=1, expect=1)
    folder = project.record("A").detail.removeprefix("its files are in ").partition(", as ")[0]
    project.cw("clean")
    assert (project.state("A"), Path(folder, "a").read_text(), project.ticked()) == ("failed", "precious\n", ["B"])


def test_a_task_that_fills_every_new_thread_fails_in_the_end(project):
    project.create({"A": [Turn(fail="context_length_exceeded")]})
    project.run(expect=1)
    assert (project.outcome("A"), len({turn.thread for turn in project.turns("A")})) == (("failed", "codex_failed"), 6)
