import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from codex_worker.codex import Codex, open_backend, take_turn
from codex_worker.errors import SetupError
from codex_worker.review.answers import answer_schema
from codex_worker.testing import ScriptedModel, Turn
from codex_worker.testing.fixtures import OnBench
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


class TestScript(OnBench):
    @pytest.fixture
    async def backend(self):
        return await open_backend("app-server", Codex.find())

    async def ask(self, bench, prompt, schema=None):
        async with bench.session(instructions="") as session:
            return await take_turn(session, prompt, timeout=120, stall_timeout=120, output_schema=schema)

    async def review(self, bench, prompt):
        return json.loads((await self.ask(bench, prompt, answer_schema())).final)

    async def test_a_status_line_is_added_unless_the_message_has_a_control_line(self, bench):
        bench.model.script["Task"] = [Turn(), Turn(status="partial: b"), Turn(say="No.\n**GAVE_UP:** too hard")]
        finals = [(await self.ask(bench, "Task")).final for _ in range(3)]
        assert finals == ["Done.\nSTATUS: done", "Done.\nSTATUS: partial: b", "No.\n**GAVE_UP:** too hard"]

    async def test_a_review_judges_the_latest_turn_of_the_task_that_it_names_first(self, bench):
        bench.model.script |= {"<A>": [Turn(review="reject"), Turn(review="clear")], "<Longer>": [Turn()]}
        await self.ask(bench, "<Longer>")
        await self.ask(bench, "<A>\n## What has landed\n<Longer>")
        prompt = "# Review\n## The task\n<A>\n## Beside it\n<Longer>\n### Finding 0\n### Finding 1"
        assert (await self.review(bench, prompt))["findings"][0]["severity"] == "major"

        await self.ask(bench, "<A>")
        answer = await self.review(bench, prompt)
        assert not answer["findings"] and [cleared["finding"] for cleared in answer["cleared"]] == [0, 1]
        assert [len(bench.model.turns(key)) for key in ("<A>", "<Longer>")] == [2, 1]
        assert [len(bench.model.reviews(key)) for key in ("<A>", "<Longer>")] == [2, 0]

    async def test_a_turn_that_says_a_verdict_is_played_for_the_review(self, bench):
        bench.model.script["<A>"] = [Turn(), Turn(say='{"findings": ["mine"]}')]
        await self.ask(bench, "<A>")
        assert await self.review(bench, "<A>") == {"findings": ["mine"]}

    async def test_a_refused_turn_has_not_begun(self, bench):
        bench.model.script["Task"] = [Turn(say="First."), Turn(say="Second.")]
        refusals = [(429, "Slow down.")]
        bench.model.refusal = lambda: refusals.pop() if refusals else None
        assert (await self.ask(bench, "Task")).fault.kind == "rate_limit"
        assert (await self.ask(bench, "Task")).final.startswith("First.")
