"""What the first release stored still opens, and its plan resumes.

`first_format/` holds the store, the repository and the checkout's plan as commit cc70d19 left them after Ctrl-C.
"""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from codex_worker.testing import Turn

FIXTURE = Path(__file__).with_name("first_format")
STORED = {
    "Done": ("done", None),
    "Held": ("review", "suspect"),
    "Behind": ("pending", None),
    "Failed": ("failed", "gate_failed"),
    "Blocked": ("blocked", "dependency"),
    "Half": ("pending", None),
    "Later": ("pending", None),
}


@pytest.fixture
def project(project):
    stream = (FIXTURE / "repository.fast-export").read_bytes()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=project.root, input=stream, check=True)
    project.git("reset", "-q", "--hard")
    project.write({"Plans.md": (FIXTURE / "plan.txt").read_bytes()})
    (project.root / ".git/codex-worker").mkdir()
    with closing(sqlite3.connect(project.root / ".git/codex-worker/state.db")) as database:
        database.executescript((FIXTURE / "state.sql").read_text())
        database.execute("PRAGMA journal_mode = WAL")
    return project


def test_it_opens_whole(project):
    assert {name: project.outcome(name) for name in STORED} == STORED
    assert project.record("Done").landed == project.git("rev-parse", "main")
    assert [finding.path for finding in project.record("Held").work.findings] == [".mcp.json"]
    assert (project.record("Failed").attempts, project.record("Failed").usage.total) == (1, 2100)
    assert project.git("show", f"{project.record('Half').work.commit}:half") == "half"
    with project.store() as store:
        stored_events = (FIXTURE / "state.sql").read_text().count('INSERT INTO "events"')
        assert (len(list(store.events(1))), store.run().exit_status) == (stored_events, 130)
    assert ".mcp.json" in project.cw("show", "Held").stdout


def test_its_plan_resumes(project):
    commands = {
        "Behind": "cp held behind",
        "Failed": "rm bug",
        "Blocked": "cp failed blocked",
        "Half": "echo rest >> half",
        "Later": "cp half later",
    }
    project.model.script.update({f"<{name}>": [Turn(commands.get(name, "false"))] for name in STORED})
    project.run(expect=1)
    assert project.ticked() == ["Done", "Half"]
    project.run("Later")  # its title postpones it, so it has to be named
    assert project.read("later") == "half\nrest\n"
    assert [project.outcome(name) for name in ("Held", "Failed")] == [STORED["Held"], STORED["Failed"]]

    project.approve("Held", expect=1)
    project.retry("Failed")
    assert project.ticked() == list(STORED)
    assert sorted(project.landed_ids()) == sorted(STORED)
    assert project.turn_counts(*STORED) == [0, 0, 1, 1, 1, 1, 1]
