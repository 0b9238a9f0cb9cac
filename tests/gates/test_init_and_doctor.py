import json
import re
import tomllib

import pytest

from codex_worker.config import Config
from codex_worker.onboarding import examine
from codex_worker.testing import Turn

pytestmark = pytest.mark.slow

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
    assert "Broken python code fails test" in project.cw("doctor").stdout
    project.write({"AGENTS.md": "mine", "Plans.md": "mine"})
    before = files_of(project)
    assert "Wrote" not in project.cw("init").stdout and files_of(project) == before


def test_every_commented_setting_of_the_starter_is_valid_and_no_link_is_written_through(project):
    project.commit({"main.c": ""})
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
    assert ("Broken python code fails unit" if code_gate else "note  No gate is about code") in project.cw(
        "doctor"
    ).stdout


def test_doctor_does_not_take_a_linter_of_the_tests_for_their_runner(project):
    project.create({"T1": [Turn()]}, files=SHOP | {"tests/a.py": ""})
    gates = '{name="style", run="python3 -m ruff check --select E9 shop.py tests"}, {name="unit", run="pytest"}'
    project.commit({"codex-worker.toml": f"gates = [{gates}]"})
    assert "Broken python code fails unit" in project.cw("doctor").stdout


def test_doctor_shows_an_error_that_a_long_summary_follows(project):
    project.create({"T1": [Turn()]}, gate="echo Error: $((6*7)) is wrong; seq 40; false")
    assert "Error: 42 is wrong" in project.cw("doctor", expect=1).stdout


def test_doctor_names_an_ignored_file_that_a_gate_misses(project):
    project.create({"T1": [Turn()]}, gate="cat .env", files={".gitignore": ".env\n", ".env": ""})
    assert "A worktree lacks .env" in project.cw("doctor", expect=1).stdout


def test_doctor_breaks_one_language_at_a_time(project):
    project.create({"T1": [Turn()]}, gate="python3 shop.py", files=SHOP | {"lib/a.rb": "", "lib/b.rb": ""})
    said = project.cw("doctor", expect=1).stdout
    assert "ok    Broken python code fails test" in said and "FAIL  Broken ruby code passes every gate" in said


def test_doctor_names_the_tests_that_fail_and_offers_to_allow_them(project):
    files = SHOP | {"test_old.py": "def test_rotten(): assert 0\n"}
    project.create({"T1": [Turn()]}, gate="python3 -m pytest", files=files)
    said = project.cw("doctor", expect=1).stdout
    assert re.search("Fails: .*test_rotten", said) and "`run --allow-known-failures`" in said
    project.commit({"codex-worker.toml": "allow_known_failures = true\n" + project.read("codex-worker.toml")})
    assert "Broken python code fails test" in project.cw("doctor").stdout


@pytest.mark.anyio
async def test_the_library_tells_of_a_flaky_test(project, home):
    (home / "data").mkdir()
    mark = f"'{home}/data/x'"
    flaky = f"import os\ndef test_first():\n    assert os.path.exists({mark}) or os.mkdir({mark})\n"
    project.create({"T1": [Turn()]}, files=SHOP | {"test_flaky.py": flaky})
    project.commit({"codex-worker.toml": 'gates = [{name="test", run="python3 -m pytest", writable=["~/data"]}]'})
    diagnosis = await examine(project.root)
    (flaky,) = (name for each in diagnosis.observations for name in each.flaky)
    assert diagnosis.ready and "test_first" in flaky


@pytest.mark.parametrize(
    ("gate", "fix"),
    [
        ("echo more >> shop.py", "changed the tracked shop.py"),
        ("python3 -m ruff check --select ALL .", "No setting excuses a linter"),
        ("echo connect ECONNREFUSED 127.0.0.1:5432; false", "A database for each gate"),
    ],
)
def test_doctor_says_what_to_do_about_a_red_gate(project, gate, fix):
    project.create({"T1": [Turn()]}, files=SHOP)
    project.commit({"codex-worker.toml": f'review_effort = "low"\ngates = [{{ name = "one", run = "{gate}" }}]'})
    assert fix in project.cw("doctor", expect=1).stdout


def test_a_project_in_a_subfolder_is_set_up_and_examined_from_there(project):
    project.commit({f"examples/shop/{name}": text for name, text in (SHOP | {"pyproject.toml": ""}).items()})
    project.commit({"main.c": "", "lib.c": "", "util.c": ""})
    project.root /= "examples/shop"
    project.cw("init")
    assert 'run = "python3 -m pytest -q"' in project.read("codex-worker.toml")
    project.commit({"codex-worker.toml": 'setup = "test -e shop.py"\n' + project.read("codex-worker.toml")})
    said = project.cw("doctor").stdout
    assert "cd ./examples/shop && python3" in said and "Broken python code fails test" in said
