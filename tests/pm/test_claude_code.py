"""The real Claude Code as the PM, with real Codex workers. Only the two models are scripted."""

import json
import shutil
from pathlib import Path

import pytest

from codex_worker.onboarding.skills import claude_checks, install_skills
from tests.pm.claude import Call, bash, cli, read
from tests.pm.manager import manage, ultrawork
from tests.project import makes

pytestmark = pytest.mark.claude

REPOSITORY = Path(__file__).parents[2]


def test_ultrawork_sends_one_change_back_and_ticks_the_plan(project, claude):
    script = {"T1": [makes("a")], "T2": [makes("b", "sloppy"), makes("b", "tidy")], "T3": [makes("c")]}
    project.create(script, gate="true", tags={"T3": "depends:T1"})
    install_skills(project.root)
    feedback = "b says `sloppy`; it's $(wrong). 直してください"
    claude.script = lambda prompt: ultrawork(prompt, lambda file: feedback if "+sloppy" in file else None)

    result = claude.run(project.root, "/ultrawork --codex --parallel 3")

    assert result["permission_denials"] == []
    assert [call for call in claude.calls if call.failed] == []
    assert "DONE: " in result["result"]
    assert project.ticked() == ["T1", "T2", "T3"]
    assert project.git("show", "main:b") == "tidy"
    first, second = project.turns("T2")
    assert feedback in second.prompt and first.thread == second.thread


def test_one_task_by_request_from_a_linked_worktree_leaves_the_plan_alone(project, claude, tmp_path):
    project.create({"T1": [makes("a")]})
    install_skills(project.root)
    project.commit()
    project.git("worktree", "add", "-q", "-b", "side", str(linked := tmp_path / "linked"))

    def script(_):
        assert "Codex に実装させて" in json.dumps(claude.requests[-1], ensure_ascii=False)
        yield Call("Skill", {"skill": "codex-worker"})
        yield bash("codex-worker plan")
        return (yield from manage("--task 'a を作る\n\nscript <T1>' --no-plan-update"))

    claude.script = script
    result = claude.run(linked, "Have Codex make a.", "--allowedTools", "Skill(codex-worker)")

    assert result["permission_denials"] == []
    assert project.landed("a", "side") and (linked / "Plans.md").read_text() == project.read("Plans.md")


def test_the_skills_may_write_the_plan_and_nothing_else(project, claude):
    project.create({}, files={"app.py": "x = 1\n"})
    (project.root / "Plans.md").unlink()
    install_skills(project.root)

    def script(_):
        yield Call("Write", {"file_path": str(project.root / "Plans.md"), "content": "- [ ] T1: Begin\n"})
        yield read(project.root / "app.py")
        yield Call("Write", {"file_path": str(project.root / "app.py"), "content": "x = 2\n"})

    claude.script = script
    result = claude.run(project.root, "/ultrawork a shop")

    assert [Path(denial["tool_input"]["file_path"]).name for denial in result["permission_denials"]] == ["app.py"]
    assert project.read("Plans.md") == "- [ ] T1: Begin\n"


@pytest.mark.parametrize("path", [".", ".claude-plugin/plugin.json", "skills"])
def test_the_plugin_is_valid(claude, path):
    done = cli(REPOSITORY, "plugin", "validate", "--strict", path)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("command", ["/ultrawork", "/codex-worker:ultrawork"])
def test_the_plugin_installs_from_the_marketplace(project, claude, tmp_path, command):
    for name in (".claude-plugin", "skills"):
        shutil.copytree(REPOSITORY / name, tmp_path / "market" / name)
    project.create({"T1": [makes("a")]})
    assert cli(tmp_path, "plugin", "marketplace", "add", "./market").returncode == 0
    assert cli(tmp_path, "plugin", "install", "codex-worker@codex-worker").returncode == 0
    assert [problem for _, problem in claude_checks(project.root)] == [None, None, None]
    claude.script = ultrawork

    assert claude.run(project.root, f"{command} --codex")["permission_denials"] == []
    assert project.ticked() == ["T1"]
