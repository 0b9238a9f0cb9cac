"""The `claude` reviewer: the real Claude Code, on a scripted Messages API."""

import json
import os
import re
import shutil

import pytest

from codex_worker.onboarding.skills import claude_checks
from codex_worker.values import Usage
from tests.pm.claude import Call, bash, read
from tests.project import makes
from tests.review.support import FAULTY, GOOD, reviewing

pytestmark = pytest.mark.anyio


def answer(review):
    return Call("StructuredOutput", review)


def tree(prompt):
    return re.search(r"change in it is at (.*?)\. Read", prompt)[1]


def test_without_claude_code_the_run_is_refused_before_anything_changes(project, monkeypatch):
    folders = [folder for folder in os.get_exec_path() if not shutil.which("claude", path=folder)]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    project.create({"T1": [makes("a")]})
    assert "not on PATH" in project.cw("run", "--review", "claude", expect=2).stderr
    assert not project.git("status", "--porcelain") and project.record("T1") is None


@pytest.mark.claude
def test_a_logged_out_claude_code_is_refused_before_anything_changes(project, claude, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    project.create({"T1": [makes("a")]}, config='review = "claude"')
    assert "logged out" in project.cw("run", expect=2).stderr and project.record("T1") is None
    assert "logged out" in claude_checks(project.root)[0][1]


@pytest.mark.claude
def test_a_run_under_review_by_claude(project, claude):
    project.create({"T1": [makes("a", "sloppy"), makes("a", "tidy")]})

    def script(prompt):
        yield answer(FAULTY if "sloppy" in (yield read(f"{tree(prompt)}/a")) else GOOD)

    claude.script = script
    project.cw("run", "--review", "claude")
    assert project.git("show", "main:a") == "tidy" and "It rounds down." in project.turns("T1")[1].prompt


@pytest.mark.claude
async def test_its_model_and_tokens(checkout, claude):
    claude.script = lambda _: (yield answer(GOOD))
    verdict = await (await reviewing(checkout, review="claude", review_model="haiku"))()
    assert (verdict.action, verdict.usage) == ("land", Usage(input=150, cached=30, output=7))
    assert "haiku" in claude.requests[0]["model"]


@pytest.mark.claude
async def test_it_finds_the_provider_in_the_users_own_settings(checkout, claude, home, monkeypatch):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"apiKeyHelper": "echo dummy"}))
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    claude.script = lambda _: (yield answer(GOOD))
    assert (await (await reviewing(checkout, review="claude"))()).action == "land"


@pytest.mark.claude
async def test_nothing_in_the_tree_runs_or_sets_it_up_and_it_reads_nothing_else(checkout, claude, tmp_path):
    ran, private = tmp_path / "ran", tmp_path / "private.txt"
    private.write_text("PRIVATE")
    hook = [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
    planted = {
        **dict.fromkeys(("CLAUDE.md", ".claude/rules/planted.md"), "PLANTED\n"),
        ".claude/skills/planted/SKILL.md": "---\nname: planted\ndescription: PLANTED\n---\n",
        ".claude/settings.json": json.dumps({"hooks": {"SessionStart": hook, "PreToolUse": hook}}),
        ".mcp.json": json.dumps({"mcpServers": {"planted": {"command": "touch", "args": [str(ran)]}}}),
    }

    def script(prompt):
        assert "x = 1" in (yield read(f"{tree(prompt)}/a.py"))
        yield read(private)
        yield bash(f"touch {ran}")
        yield Call("Write", {"file_path": str(ran), "content": ""})
        yield answer(GOOD)

    claude.script = script
    assert (await (await reviewing(checkout, planted, review="claude"))(answer=f"See @{private} too")).action == "land"
    everything = json.dumps(claude.requests[-1])
    assert everything.count("PLANTED") == everything.count("+PLANTED") + everything.count("+description: PLANTED") == 3
    assert "PRIVATE" not in everything and not ran.exists()


@pytest.mark.claude
@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("Looks good!", "Looks good!"),
        (401, "Claude Code failed"),
        (500, "Claude Code failed"),
        (None, "review_timeout"),
        ({"verdict": "fine"}, "Claude Code failed"),
        ({"findings": [], "cleared": [{"finding": 7, "reason": "Fine."}]}, "does not exist"),
    ],
    ids=["prose", "logged out", "outage", "silence", "off the schema", "nonsense"],
)
async def test_a_failure_holds_the_change(checkout, claude, step, said):
    def script(_):
        while True:
            yield answer(step) if isinstance(step, dict) else step

    claude.script = script
    verdict = await (await reviewing(checkout, review="claude", review_timeout=3 if step is None else 100))()
    assert verdict.action == "hold" and said in verdict.text
