import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pm.claude import Call
from tests.project import makes

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(project, name, *args, expect=0):
    done = subprocess.run([sys.executable, EXAMPLES / name, *args], cwd=project.root, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout


def test_the_skill_script(project):
    project.create({"T1": [makes("a")]})
    assert "empty" in json.loads(example(project, "skill_script.py", expect=2))["error"]
    result = json.loads(example(project, "skill_script.py", "Make a, as in <T1>"))
    assert result["tasks"][0]["commit"] == project.git("rev-parse", "main")
    assert "not in Plans.md" in result["ask_the_user"]


def test_the_embedding_with_its_own_reviewer(project):
    project.create({"T1": [makes("a", "TODO"), makes("a", "whole")]})
    printed = example(project, "own_reviewer.py")
    assert printed.splitlines() == ["T1: rejected", f"T1 landed as {project.git('rev-parse', 'main')[:7]}"]
    assert project.git("show", "main:a") == "whole"


@pytest.mark.claude
def test_the_agent_tool(project, claude):
    project.create({"T1": [makes("a")], "T2": [makes("b")]})

    def script(prompt):
        if "# Review of task" in prompt:
            yield Call("StructuredOutput", {"findings": [], "cleared": []})
        return (yield Call("mcp__codex__run_tasks", {"ids": ["T2"]}))

    claude.script = script
    assert '"state": "done"' in example(project, "agent_tool.py", "Have Codex do T2")
    assert project.ticked() == ["T2"]
