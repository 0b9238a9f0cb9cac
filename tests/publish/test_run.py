"""`run --pr`, from the command line to the pull request."""

import pytest

from codex_worker.testing import Turn
from tests.project import makes
from tests.publish.github import URL

pytestmark = pytest.mark.slow

BRANCH = "refs/heads/codex-worker/main"


@pytest.fixture
def checkout(project):
    return project


def test_a_failed_push_costs_no_turn_and_a_later_run_updates_the_draft(project, github):
    project.create({"A": [makes("a")], "B": [Turn(say="GAVE_UP: ask @ada"), makes("b")]}, gate="true")
    hook = github.bare / "team/shop.git/hooks/pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    assert "The push failed" in project.cw("run", "--pr", "A", expect=1).stdout
    hook.unlink()

    assert f"{URL}/pull/1" in project.cw("run", "--pr", expect=1).stdout
    [pull] = github.pulls
    assert (pull["draft"], pull["base"], len(project.turns("A"))) == (True, "main", 1)
    assert "Make B: **failed**" in pull["body"] and "@ada" not in pull["body"]

    project.cw("retry", "B")
    project.cw("run", "--pr")
    assert github.pulls == [pull] and "failed" not in pull["body"]
    assert pull["body"].count("Passed: `test") == 2
    assert set(github.branches()) == {"refs/heads/main", BRANCH}
    assert github.branches()[BRANCH] == project.git("rev-parse", BRANCH)
    assert project.git("status", "--porcelain") == ""


def test_a_missing_login_stops_the_run_before_any_turn(project, github, home):
    project.create({"A": [makes("a")]})
    (home / ".config/gh/hosts.yml").unlink()
    assert "not logged in" in project.cw("run", "--pr", expect=2).stderr
    assert not project.turns("A")
