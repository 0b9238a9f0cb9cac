import shlex
import sys

import pytest

pytestmark = pytest.mark.anyio

PYTHON = shlex.quote(sys.executable)
PYTEST = f"{PYTHON} -B -m pytest -q -p no:cacheprovider"
TESTS = """
import pytest

def test_old():
    assert 1 + 1 == 3, "known"

class TestSum:
    @pytest.mark.parametrize("place", [__file__], ids=str)
    def test_fine(self, place):
        pass

@pytest.mark.skip
def test_skipped():
    pass
"""


async def result_of(gated, command, files=None):
    gated.commit({"tests/test_a.py": TESTS, **(files or {})})
    return (await gated.check(command)).results[-1]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (PYTEST, {}),
        (f"true && cd tests && A=1 {PYTEST} # all of them", {}),
        ("make test", {"Makefile": f"RUN ?= {PYTEST}\ntest: lint\n\t@$(RUN) $(ARGS)\nlint:\n\ttrue\n"}),
        ("sh check.sh", {"check.sh": f'set -e\n{PYTEST} "$@"\n'}),
        (PYTEST, {"pytest.ini": "[pytest]\naddopts = -x -q\n"}),
    ],
)
async def test_each_test_is_reported_by_its_node_id(gated, command, files):
    result = await result_of(gated, command, files)
    assert result.tests.passed == {"tests/test_a.py::TestSum::test_fine[tests/test_a.py]"}
    assert result.tests.files == {"tests/test_a.py::test_old": "tests/test_a.py"}
    assert "AssertionError: known" in result.tests.failed["tests/test_a.py::test_old"]
    assert result.output.startswith("1 test failed:\n- tests/test_a.py::test_old\n")


async def test_a_file_that_fails_to_load_is_a_failed_test(gated):
    result = await result_of(gated, PYTEST, {"tests/test_0.py": "import absent\n"})
    assert result.tests.failed.keys() == {"tests/test_0.py", "tests/test_a.py::test_old"}
    assert "absent" in result.tests.failed["tests/test_0.py"]


@pytest.mark.parametrize(
    ("command", "body", "why"),
    [
        (f"{PYTEST} -x", "pass", "stopped early"),
        (PYTEST, "import os; os._exit(1)", "no report"),
        (PYTEST, "import pytest; pytest.exit('enough', 1)", "stopped early"),
        (PYTEST, "raise KeyboardInterrupt", "stopped early"),
        (PYTEST, "import atexit, os; atexit.register(os._exit, 139)", "status 139"),
        (PYTEST, "open('tests/test_a.py', 'a').write('#')", "changed tracked files"),
        (f"{PYTEST} && true", "pass", "goes on after the tests"),
        (f"{PYTEST}; exit 1", "pass", "goes on after the tests"),
        (f"false && {PYTEST}", "pass", "no report"),
        (f"{PYTEST} tests && {PYTEST} other", "pass", "run 2 times"),
    ],
)
async def test_a_report_that_does_not_explain_the_failure_gives_no_results(gated, command, body, why):
    result = await result_of(gated, command, {"tests/test_b.py": f"def test_b():\n    {body}\n"})
    assert not result.passed and result.tests is None
    assert why in result.why_no_tests


async def test_the_output_says_why_there_are_no_results(gated):
    result = await result_of(gated, PYTEST, {"tests/test_b.py": "import os\nos._exit(1)\n"})
    assert "no results for each test, as pytest wrote no report" in result.output


async def test_a_name_that_holds_the_present_time_is_the_same_on_every_run(gated):
    tests = """
import datetime, pytest, time

now = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)

@pytest.mark.parametrize("when", [time.time(), time.time_ns(), now, f"{now:%a %b %d %Y %X}", 1451606400], ids=str)
def test_at(when):
    pass
"""
    result = await result_of(gated, PYTEST, {"tests/test_a.py": tests})
    names = {name.removeprefix("tests/test_a.py::test_at") for name in result.tests.passed}
    assert names == {"[<now>]", "[<now>] [#2]", "[<now>] [#3]", "[<now>] [#4]", "[1451606400]"}


async def test_a_green_gate_stays_green_and_has_results(gated):
    tests = f"""
import subprocess

def test_records(record_property):
    record_property("a", 1)

def test_starts_pytest(tmp_path):
    (tmp_path / "test_bad.py").write_text("import absent")
    assert subprocess.run([{sys.executable!r}, "-m", "pytest"], cwd=tmp_path).returncode == 2
"""
    result = await result_of(gated, f"{PYTEST} -W error", {"tests/test_a.py": tests})
    assert result.passed and len(result.tests.passed) == 2


async def test_a_pytest_that_refuses_the_request_runs_without(gated):
    result = await result_of(gated, f"{PYTEST} -p no:junitxml -k fine")
    assert result.passed and result.tests is None
