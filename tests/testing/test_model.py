import re
import subprocess
import sys
from pathlib import Path

import pytest

from codex_worker.errors import SetupError
from codex_worker.testing import ScriptedModel, Turn
from tests.support import until

MANUAL = Path(__file__).parents[2] / "docs" / "testing.md"


def test_a_real_codex_config_is_never_overwritten(home):
    config = home / ".codex" / "config.toml"
    config.parent.mkdir()
    config.write_text('model = "mine"\n')
    with ScriptedModel() as model, pytest.raises(SetupError, match="scratch folder"):
        model.install(home)
    assert config.read_text() == 'model = "mine"\n'


def test_a_worker_that_is_steered_during_its_command_finishes_it(project, tmp_path):
    go = tmp_path / "go"
    project.create({"T1": [Turn(f"touch begun; until test -e '{go}'; do sleep 0.05; done; touch a")]})
    run = project.start("run")
    until(lambda: project.turns("T1") and list(Path(project.record("T1").folder).glob("*/begun")))
    project.cw("steer", "T1", "Mind the gap.")
    until(lambda: project.turns("T1")[0].steered)
    go.touch()
    assert run.wait() == 0 and project.landed("a")


def test_the_manuals_example_passes_as_it_stands(project, tmp_path):
    (example := tmp_path / "test_example.py").write_text(re.search(r"(?s)```python\n(.*?)```", MANUAL.read_text())[1])
    argv = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "inner", example]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
