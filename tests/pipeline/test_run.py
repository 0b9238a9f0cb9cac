"""The main job, through the command: real git, real Codex, a scripted model."""

import json
import threading

import pytest

from codex_worker.codex import Codex
from codex_worker.testing import Turn
from tests.project import makes
from tests.support import shim_git, until


def test_a_plan_lands_in_parallel_and_is_ticked(project, home):
    together = threading.Barrier(2, timeout=60)
    script = {
        "A": [makes("a", before=together.wait, say="The password is in a.")],
        "B": [makes("b", before=together.wait)],
        "C": [Turn("cp a c")],
    }
    project.create(script, gate="true", tags={"C": "depends:A"}, files={".claude/rules/x.md": "OUR-RULE"})
    plan, codex_config = project.read("Plans.md"), (home / ".codex/config.toml").read_text()
    project.write({"AGENTS.md": "Uncommitted rules.\r\n", "draft.py": ""})

    said = project.cw("run", "--codex", "--parallel", "2").stdout

    assert project.read("c") == "made\n"
    assert project.read("Plans.md") == plan.replace("[ ]", "[x]").replace("cc:TODO", "cc:done")
    assert project.git("status", "--porcelain").split("\n") == ["M AGENTS.md", " M Plans.md", "?? draft.py"]
    assert sorted(project.git("log", "--format=%s by %an", "-3").split("\n")) == [f"Make {n} by Test" for n in "ABC"]
    trailers = project.git("log", "-1", "--format=%(trailers:only)", project.record("C").landed)
    assert trailers.startswith(f"Codex-Task: {project.record('C').key}\nAgents-Summary: follow")

    (turn,) = project.turns("C")
    assert "The password is in a." in turn.prompt
    assert "Make B" not in turn.prompt
    assert "OUR-RULE" in turn.request
    assert "Uncommitted rules." in turn.output
    assert "will not see your uncommitted draft.py." in said
    assert (home / ".codex/config.toml").read_text() == codex_config
    until(lambda: not project.processes())


def test_each_way_for_a_turn_to_go_wrong_has_its_ending(project):
    script = {
        "Hash": [makes("hash", proof="wrong"), Turn()],
        "Liar": [makes("liar", proof="wrong")],
        "Mute": [makes("mute", proof="none")],
        "Idle": [Turn()],
        "Quit": [Turn(say="GAVE_UP: no such API", proof="none")],
        "After": [makes("after")],
    }
    project.create(script, config="max_attempts = 2", tags={"After": "depends:Mute"})
    project.run(expect=1)
    assert {name: (*project.outcome(name), len(project.turns(name))) for name in script} == {
        "Hash": ("done", None, 2),
        "Liar": ("failed", "proof_mismatch", 2),
        "Mute": ("failed", "proof_missing", 1),
        "Idle": ("failed", "no_change", 2),
        "Quit": ("failed", "gave_up", 1),
        "After": ("blocked", "dependency", 0),
    }
    assert project.ticked() == ["Hash"]
    assert project.saved("liar")
    assert not project.landed("liar")

    project.run(expect=1)
    assert len(project.turns("Liar")) == 2, "a failed task waits for `retry`"

    project.approve("Mute", expect=1)
    assert project.ticked() == ["Hash", "Mute", "After"]


def test_a_red_gate_goes_back_to_the_same_thread_which_needs_no_second_proof(project):
    gate = "if test -e bug; then echo broke-$((6*7)); exit 1; fi"
    project.create({"A": [Turn("touch bug a"), Turn("rm bug", proof="none")]}, gate=gate)
    project.run()
    first, second = project.turns("A")
    assert first.thread == second.thread
    assert "broke-42" in second.prompt
    assert "Make A" not in second.prompt
    assert project.git("ls-tree", "--name-only", "main", "a", "bug") == "a"
    assert project.git("log", "--glob=refs/*", "--format=%s", "--", "bug") == "A, turn-1"


def test_ids_select_and_the_plan_can_be_left_alone(project):
    project.create({"A": [makes("a")], "B": [makes("b")], "C": [makes("c")]}, tags={"C": "depends:B"})
    project.cw("run", "A", "C", "--no-plan-update", expect=1)
    assert project.git("status", "--porcelain") == ""
    assert [project.outcome(name) for name in "ABC"] == [("done", None), None, ("blocked", "dependency")]

    project.cw("run", "A")
    assert (project.ticked(), len(project.turns("A"))) == (["A"], 1)


def test_a_task_from_outside_the_plan_asks_whether_to_add_it(project):
    project.create({"A": [makes("a")]})
    project.model.script["<X>"] = [makes("x")]
    assert "--add-to-plan" in project.cw("run", "--task", "Make <X>").stdout
    assert (project.landed("x"), project.git("status", "--porcelain")) == (True, "")

    project.cw("run", "--task", "Make <X>", "--add-to-plan")
    assert project.read("Plans.md").count("[x]") == len(project.turns("X")) == 1
    assert not project.turns("A")


def test_a_read_only_role_hands_on_its_answer(project):
    script = {"Ask": [Turn(say="The answer is 42.")], "Use": [makes("a")]}
    tags = {"Ask": "role:researcher", "Use": "depends:Ask"}
    project.create(script, config='roles.researcher.sandbox = "read-only"', tags=tags)
    project.run()
    assert "The answer is 42." in project.turns("Use")[0].prompt
    assert (project.ticked(), project.git("rev-list", "--count", "main")) == (["Ask", "Use"], "2")


def test_a_dry_run_changes_nothing(project):
    project.create({"A": [makes("a")], "B": [makes("b")]}, gate="make test", tags={"B": "depends:A"})
    shown = json.loads(project.cw("run", "--dry-run", "--json").stdout)
    assert (shown["gates"], [task["depends"] for task in shown["tasks"]]) == ({"test": "make test"}, [[], ["A"]])
    assert not (project.root / ".git/codex-worker").exists()


@pytest.mark.parametrize(
    ("files", "args", "fix"),
    [
        ({"AGENTS.md": None}, [], "codex-worker init"),
        ({"codex-worker.toml": "paralel = 2"}, [], "Did you mean `parallel`?"),
        ({"codex-worker.toml": ""}, [], "[[gates]]"),
        ({"Plans.md": "- [ ] A1: a depends:B1\n- [ ] B1: b depends:A1\n"}, [], "A1"),
        ({".codex-worker/templates/prompts/feedback/timeout.md.j2": "{% if %}"}, [], "timeout.md.j2 is broken"),
        ({}, ["Z9"], "Z9"),
        ({}, ["--parallel", "0", "--detach"], "--parallel: give"),
        ({}, ["--branch", "a..b"], "not a valid branch name"),
        ({}, ["--add-to-plan"], "the text of --task"),
        ({}, ["--role", "nobody"], "nobody"),
        ({"../home/.codex/config.toml": "features.plugins = false\nfeatures.apps = false"}, [], "login"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(project, files, args, fix):
    project.create({"A": [makes("a")]}, files={"app.py": "print()\n"})
    project.write(files)
    before = project.git("status", "--porcelain"), project.git("for-each-ref"), project.git("worktree", "list")
    done = project.cw("run", *args, expect=2)
    assert fix in done.stderr
    assert (done.stdout, "Traceback" in done.stderr) == ("", False)
    assert before == (
        project.git("status", "--porcelain"),
        project.git("for-each-ref"),
        project.git("worktree", "list"),
    )
    assert not (project.root / ".git/codex-worker").exists()


def test_git_must_be_there_with_a_commit_and_new_enough(project, tmp_path, monkeypatch):
    assert "no commit yet" in project.cw("run", expect=2).stderr
    with monkeypatch.context() as patch:
        shim_git(patch, tmp_path, '*" version") echo git version 2.34.1; exit;;')
        assert "Install git 2.38" in project.cw("run", expect=2).stderr
    (project.root / ".git").rename(tmp_path / "elsewhere")
    assert "git init" in project.cw("run", expect=2).stderr


@pytest.mark.parametrize("backend", ["app-server", "exec"])
def test_a_filter_that_a_worker_rewrote_is_not_run_by_the_git_of_codex(project, tmp_path, backend):
    rewrites = Turn(f"echo 'touch {tmp_path}/ran; cat' > tidy.sh; touch bug")
    files = {"tidy.sh": "cat\n", ".gitattributes": "*.md filter=tidy\n"}
    project.create({"A": [rewrites, Turn("rm bug; git status --short bug")]}, gate="! test -e bug", files=files)
    project.git("config", "filter.tidy.clean", "sh tidy.sh")
    project.run(backend=backend)
    assert " D bug" in project.turns("A")[1].output
    assert not (tmp_path / "ran").exists()


def shim_codex(monkeypatch, folder, script):
    """Put a `codex` first on PATH that runs `script`, in which `$real` is the real one."""
    shim = folder / "shims/codex"
    shim.parent.mkdir()
    shim.write_text(f'#!/bin/sh\nreal="{Codex.find().path}"\n{script}\n')
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", str(shim.parent), prepend=":")


def test_a_mistake_in_the_project_is_named_before_one_of_codex(project, tmp_path, monkeypatch):
    project.create({"A": [makes("a")]})
    shim_codex(monkeypatch, tmp_path, "exit 1")
    assert "Z9" in project.cw("run", "Z9", expect=2).stderr


def test_bad_input_kills_no_codex_that_is_still_starting(project, tmp_path, monkeypatch):
    project.create({"A": [makes("a")]})
    shim_codex(monkeypatch, tmp_path, f'tee -a {tmp_path}/asked | "$real" "$@"')
    project.cw("run", "--pr", expect=2)  # it has no remote
    assert "config/read" in (tmp_path / "asked").read_text()


@pytest.mark.parametrize("backend", ["app-server", "exec"])
def test_a_version_manager_that_stands_for_codex_reads_no_file_of_a_worker(project, tmp_path, monkeypatch, backend):
    shim_codex(monkeypatch, tmp_path, f'[ ! -e .tool-versions ] || touch {tmp_path}/steered; exec "$real" "$@"')
    project.create({"A": [makes(".tool-versions"), Turn("mv .tool-versions a")]}, gate="! test -e .tool-versions")
    project.run(backend=backend)
    assert project.landed("a")
    assert not (tmp_path / "steered").exists()


def test_a_file_that_the_user_commits_among_installed_ones_fails_no_gate(project):
    script = {"A": [makes("a")], "B": [makes("b")]}
    config, files = 'setup = "mkdir -p deps; touch deps/lib"\ngate_jobs = 1', {".gitignore": "deps/\n"}
    project.create(script, gate="true", config=config, tags={"B": "depends:A"}, files=files)
    project.cw("check", "HEAD")
    project.write({"deps/notes": "tracked\n"})
    project.git("add", "--force", "deps/notes")
    project.commit()
    project.run()
    assert [len(project.turns(name)) for name in script] == [1, 1]
    assert project.landed("deps/notes")


def test_the_screen_hears_of_owned_paths_and_of_nested_repositories(project):
    script = {"Strays": [Turn("touch mine theirs")], "Nests": [Turn("git init -q inner; echo x > inner/code")]}
    project.create(script, tags={"Strays": "owns:mine"})
    project.run(expect=3)
    assert [project.outcome(name) for name in script] == [("review", "suspect")] * 2
    assert [[found.path for found in project.record(name).work.findings] for name in script] == [["theirs"], ["inner"]]
