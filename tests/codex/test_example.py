import shutil
from pathlib import Path

import pytest

from codex_worker.testing import Turn
from codex_worker.testing.bench import call

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/roles"
EVERY_TOOL = (
    call("notes__search_notes", word="version")
    + call("notes__delete_note", title="Lunch")
    + call("style__check_style", path="announcement.md")
)


def test_each_role_of_the_example_has_its_own_tools(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    project.commit()
    project.model.script |= {
        "List each change": [Turn(js=EVERY_TOOL, say="It exports to CSV.")],
        "Put it in": [Turn("echo It simply exports to CSV. > announcement.md", js=EVERY_TOOL)],
        "Check announcement.md": [Turn(js=EVERY_TOOL, say="Drop the filler.")],
    }
    project.cw("run")

    researcher, writer, proofreader = (project.model.turns(key)[0] for key in project.model.script)
    assert "Offline: Version 2" in researcher.output and researcher.output.count("REFUSED") == 2
    assert "research/SKILL.md" in researcher.request and "research/SKILL.md" not in proofreader.request
    assert "It exports to CSV." in writer.prompt and writer.output.count("REFUSED") == 3
    assert "Filler: simply" in proofreader.output and proofreader.output.count("REFUSED") == 2
    assert project.ticked() == ["T1", "T2", "T3"] and project.landed("announcement.md")
