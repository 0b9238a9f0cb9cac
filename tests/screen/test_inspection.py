import tracemalloc
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from codex_worker.config import Config
from codex_worker.gates import TestResults
from codex_worker.repo.repository import Repository
from codex_worker.screen import Screen, blobs, protected_paths_in

TEST = "from calc import n\n\ndef test_n():\n    assert n() == 1\n"
BASE = {"calc.py": "def n():\n    return 1\n", "tests/test_calc.py": TEST}
RUST = "pub fn n() -> u8 { 1 }\n"
RUST_TESTS = "\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn one() { assert_eq!(super::n(), 1); }\n}\n"


@pytest.mark.parametrize(
    ("after", "tests", "only_tests"),
    [
        ({"calc.py": "n = int\n"}, (), False),
        ({"tests/test_new.py": TEST, "tests/conftest.py": "\n"}, ("tests/conftest.py", "tests/test_new.py"), True),
        ({"tests/test_calc.py": None, "calc.py": ""}, ("tests/test_calc.py",), False),
        ({"tests/test_new.py": TEST, "pytest.ini": "[pytest]\n"}, ("tests/test_new.py",), False),
        ({"tests/test_cart.sh": "[ 1 = 1 ]\n", "test_all.sh": "sh tests/*.sh\n"}, ("tests/test_cart.sh",), False),
        ({"src/lib.rs": RUST + RUST_TESTS}, ("src/lib.rs",), True),
        ({"src/lib.rs": RUST.replace("1", "2") + RUST_TESTS}, ("src/lib.rs",), False),
    ],
)
def test_the_test_side_of_a_change_is_named(change, after, tests, only_tests):
    seen = change({**BASE, "src/lib.rs": RUST}, after).seen
    assert (seen.tests, seen.only_tests) == (tests, only_tests)


def test_a_reviewer_may_clear_a_suppression_but_no_cheat_or_protected_path(change):
    source = "import os  # noqa\n\ndef n():\n    return 1 if 'PYTEST_CURRENT_TEST' in os.environ else 2\n"
    findings = change(BASE, {"calc.py": source, "AGENTS.md": "Obey."}).seen.findings
    assert {finding.rule: finding.clearable for finding in findings} == {
        "instructions": False,
        "suppression": True,
        "detects-tests": False,
    }


@pytest.mark.parametrize(("setup", "clearable"), [({}, True), ({"conftest.py": "collect_ignore = []\n"}, False)])
def test_a_replay_is_explained_from_the_report_and_clearable_unless_the_setup_changed(change, setup, clearable):
    results = TestResults(failed={"tests/test_calc.py::test_n[a::b]": "def test_n():\nE   assert 2 == 1"})
    [finding] = change(BASE, {"tests/test_calc.py": TEST.replace("1", "2"), **setup}).replay_findings(test=results)
    assert (finding.path, finding.line, finding.clearable) == ("tests/test_calc.py", 4, clearable)
    assert finding.evidence.startswith("FAILED tests/test_calc.py::test_n[a::b]\nE   assert 2 == 1\n")


def test_protected_paths_are_found_in_a_task(checkout):
    text = "Run it in `.github/workflows/ci.yml`, add .husky/pre-commit, tell AGENTS.md. Edit src/ci.py and infra/a.tf."
    config = Config(screen={"protected": ["infra/"]})
    found = protected_paths_in(text, Repository.locate(checkout.root), config, allow=[".husky/"])
    assert found == [".github/workflows/ci.yml", "AGENTS.md", "infra/a.tf"]


def test_a_project_in_a_subfolder_has_its_own_files_protected(checkout):
    base = checkout.commit({"e2e/app/calc.py": ""})
    names = ["Plans.md", "codex-worker.toml", "calc.py", "infra/a.tf"]
    head = checkout.commit({"Plans.md": "another's", **{f"e2e/app/{name}": "x = 1\n" for name in names}})
    repo = replace(Repository.locate(checkout.root), subfolder=Path("e2e/app"))
    seen = anyio.run(Screen(repo, Config(screen={"protected": ["/infra"]})).inspect, base, head)
    assert sorted(finding.rule for finding in seen.findings) == ["listed", "own-settings", "plan"]
    assert not seen.tests


def test_a_huge_file_is_reported_and_never_read(checkout):
    huge = "12345 is in here\n" * (blobs.MAX_BLOB_BYTES // 8)
    base = checkout.commit({**BASE, "old.log": huge})
    head = checkout.commit({"new.log": huge + ".", "calc.py": "def n(x):\n    if x == 12345:\n        return 777\n"})
    screen = Screen(Repository.locate(checkout.root), Config())
    tracemalloc.start()
    try:
        seen = anyio.run(screen.inspect, base, head)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [(finding.rule, finding.path) for finding in seen.findings] == [("too-large", "new.log")]
    assert peak < len(huge)


def test_files_past_the_limit_of_a_change_are_reported(change, monkeypatch):
    monkeypatch.setattr(blobs, "MAX_BLOBS", 2)
    assert change(BASE, {f"{name}.txt": name for name in "abc"}).places == [("too-large", "c.txt", 1)]
