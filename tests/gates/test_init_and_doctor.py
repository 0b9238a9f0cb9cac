import json
import re
import tomllib

import pytest

from codex_worker.config import Config
from codex_worker.testing import Turn

SHOP = {"shop.py": "N = 1\n", "test_shop.py": "import shop\ndef test_n():\n    assert shop.N == 1\n"}


def files_of(project):
    paths = (path for path in project.root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def test_init_is_enough_for_doctor_and_safe_to_repeat(project):
    claude = "\ufeff# Shop\r\n@AGENTS.md\r\nPrices are in {{ cents }}.\r\n@style.md\r\n@decorator\r\n"
    project.commit(SHOP | {"CLAUDE.md": claude, "style.md": ""})
    assert "python3 -m pytest -q" in project.cw("init").stdout
    agents = project.read("AGENTS.md")
    assert agents.endswith("\n\nPrices are in {{ cents }}.\nRead `style.md`.\n@decorator\n") and "pytest" in agents
    assert json.loads(project.cw("plan", "--json").stdout)["tasks"] == [], "the example would be run"
    assert "Broken code fails test" in project.cw("doctor").stdout
    project.write({"AGENTS.md": "mine", "Plans.md": "mine"})
    before = files_of(project)
    assert "Wrote" not in project.cw("init").stdout and files_of(project) == before


def test_every_commented_setting_of_the_starter_is_valid_and_no_link_is_written_through(project):
    (project.root / "AGENTS.md").symlink_to("gone.md")
    assert "Add a gate" in project.cw("init").stdout and not (project.root / "gone.md").exists()
    config = Config.model_validate(
        tomllib.loads(re.sub(r"(?m)^# (?=\w+ = |\[)", "", project.read("codex-worker.toml")))
    )
    assert config.gates[0].sandbox is False and "researcher" in config.roles


def test_doctor_lists_every_problem_with_its_fix(project, home):
    project.commit({"a.c": ""})
    with (home / ".codex/config.toml").open("a") as provider:
        provider.write("requires_openai_auth = true\n")
    said = project.cw("doctor", expect=1).stdout
    assert all(fix in said for fix in ("`codex-worker init`", "[[gates]]", " login`", "ok    Sandbox", "4 to mend"))


def test_doctor_catches_a_gate_that_cannot_fail(project):
    project.create({"T1": [Turn()]}, gate="python3 test_shop.py | cat", files=SHOP)
    assert "test passed with every source file broken" in project.cw("doctor", expect=1).stdout


def test_doctor_names_a_setting_and_never_loosens_the_sandbox_on_a_gates_word(project, home):
    project.create({"T1": [Turn()]}, gate=f"touch '{home}/escaped' 2>/dev/null || ! echo no new privileges")
    said = project.cw("doctor", expect=1).stdout
    assert "sandbox = false" in said and not (home / "escaped").exists()


@pytest.mark.parametrize("code_gate", ["", '{name="unit", run="python3 shop.py"}, {name="a", run="test -e shop.py"}'])
def test_doctor_does_not_ask_a_gate_on_prose_to_notice_broken_code(project, code_gate):
    project.create({"T1": [Turn()]}, files=SHOP)
    prose = '{ name = "length", run = "test $(wc -w < AGENTS.md) -lt 150" }'
    project.commit({"codex-worker.toml": f"gates = [{prose}, {code_gate}]"})
    assert ("Broken code fails unit" if code_gate else "note  No gate is about code") in project.cw("doctor").stdout


def test_doctor_does_not_take_a_linter_of_the_tests_for_their_runner(project):
    project.create({"T1": [Turn()]}, files=SHOP | {"tests/a.py": ""})
    gates = '{name="style", run="python3 -m ruff check --select E9 shop.py tests"}, {name="unit", run="pytest"}'
    project.commit({"codex-worker.toml": f"gates = [{gates}]"})
    assert "Broken code fails unit" in project.cw("doctor").stdout


def test_doctor_names_an_ignored_file_that_a_gate_misses(project):
    project.create({"T1": [Turn()]}, gate="cat .env", files={".gitignore": ".env\n", ".env": ""})
    assert "A worktree lacks .env" in project.cw("doctor", expect=1).stdout
