import json
import os
import re
import shlex
import tomllib
from pathlib import Path
from typing import get_args

import pytest
import typer
import yaml

from codex_worker.api.news import NewsKind
from codex_worker.cli.app import app
from codex_worker.errors import SetupError
from codex_worker.onboarding.skills import SKILLS, claude_checks, install_skills, skill_text
from codex_worker.plan import PlanFile

REPOSITORY = Path(__file__).parents[2]
COMMANDS = typer.main.get_command(app).commands


def options_of(name):
    return {option for parameter in COMMANDS[name].params for option in parameter.opts}


def front_matter(name):
    return yaml.safe_load(skill_text(name).split("---\n")[1])


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Makes a shell command the only `claude` on PATH."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", os.fspath(folder))

    def install(command):
        (folder / "claude").write_text(f"#!/bin/sh\n{command}\n")
        (folder / "claude").chmod(0o755)

    return install


@pytest.mark.parametrize("name", SKILLS)
def test_every_command_and_option_that_a_skill_names_exists(name):
    text = skill_text(name)
    spans = re.findall(r"`([^`\n]+)`", text)
    commands = [part for span in spans if span.startswith("codex-worker ") for part in span.split(" && ")]
    assert len(commands) > 10
    for program, command, *words in map(shlex.split, commands):
        assert program == "codex-worker" and {word for word in words if word.startswith("--")} <= options_of(command)
    assert set(re.findall(r"(?<!-)--[a-z][a-z-]+", text)) <= options_of("run") | options_of("retry") | {"--watch"}


@pytest.mark.parametrize("name", SKILLS)
def test_the_front_matter(name):
    front = front_matter(name)
    assert front["name"] == name and len(front["description"]) <= 1024
    assert front["allowed-tools"].startswith("Bash(codex-worker *), ")


def test_the_description_asks_for_implementing_and_rules_out_reviewing():
    wanted, _, unwanted = front_matter("codex-worker")["description"].partition("Do not use")
    assert all(phrase in wanted for phrase in ("Codex に実装させて", "Codex に作らせて", "実装を依頼"))
    assert "second opinion" in unwanted and "レビュー" in unwanted and "レビュー" not in wanted


def test_the_task_that_ultrawork_shows_is_read_as_meant(tmp_path):
    sample = re.search(r"```markdown\n(.*?)```", skill_text("ultrawork"), re.DOTALL)[1]
    (tmp_path / "Plans.md").write_text(f"- [ ] T1: First\n{sample}")
    _, task, deploy = PlanFile(tmp_path / "Plans.md").read().tasks
    assert (task.open, task.depends, task.owns) == (True, ("T1",), ("src/orders/**",))
    assert task.verify == ("pytest tests/test_orders.py",) and deploy.manual


def test_the_skills_say_what_to_do_on_each_word_of_wait():
    assert all(f"| `{kind.upper()}` |" in skill_text(name) for kind in get_args(NewsKind) for name in SKILLS)


def test_the_plugin_agrees_with_its_source():
    copies = {path.parent.name: path.read_text() for path in REPOSITORY.glob("skills/*/SKILL.md")}
    assert copies == {name: skill_text(name) for name in SKILLS}, "Run `make skills`."
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    plugin = json.loads((REPOSITORY / ".claude-plugin/plugin.json").read_text())
    assert (plugin["name"], plugin["version"]) == (project["name"], project["version"])


def test_installing_overwrites_nothing(tmp_path):
    first, second = install_skills(tmp_path)
    first.write_text("mine")
    second.unlink()
    assert install_skills(tmp_path) == [second]
    assert (first.read_text(), second.read_text()) == ("mine", skill_text("codex-worker"))


def test_installing_writes_through_no_dangling_link(tmp_path):
    first, _ = install_skills(tmp_path)
    first.unlink()
    first.symlink_to(tmp_path / "elsewhere")
    assert install_skills(tmp_path) == [] and not (tmp_path / "elsewhere").exists()


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / ".claude").touch()
    with pytest.raises(SetupError, match="Cannot write"):
        install_skills(tmp_path)


@pytest.mark.parametrize(
    ("command", "review", "problem"),
    [
        ("echo '2.1.30 (Claude Code)'", "none", None),
        ("echo '2.1.4 (Claude Code)'", "none", "2.1.30 or later"),
        ("echo '2.1.30 (Claude Code)'", "claude", "2.1.248 or later"),
        ("echo '10.0.0 (Claude Code)'", "claude", None),
        ("echo 'node: not found' >&2; exit 127", "none", "node: not found"),
        (None, "none", "not on PATH"),
    ],
)
def test_the_check_of_the_program(tmp_path, program, command, review, problem):
    (tmp_path / "codex-worker.toml").write_text(f'review = "{review}"\n')
    if command:
        program(command)
    found = claude_checks(tmp_path)[0][1]
    assert problem in found if problem else found is None


def test_the_check_of_the_skills(tmp_path, home, program):
    assert all("codex-worker init" in problem for _, problem in claude_checks(tmp_path)[1:])
    _, second = install_skills(tmp_path)
    second.write_text(second.read_text() + "Be brief.\n")
    expected = [("Skill /ultrawork", None), ("Skill /codex-worker (edited, or of another version)", None)]
    assert claude_checks(tmp_path)[1:] == expected
    (personal := home / ".claude/skills/ultrawork").mkdir(parents=True)
    (personal / "SKILL.md").write_text("Something else of that name.")
    assert "another tool" in claude_checks(tmp_path)[1][1]
