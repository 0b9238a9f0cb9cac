import os
import subprocess

import pytest

from codex_worker.config import Gate
from codex_worker.gates.reports import Reporter
from codex_worker.gates.reports.files import MAX_REPORT_BYTES

REPORT = """<testsuite name="s">
  <testcase classname="Sum" name="fine"/>
  <testcase classname="Sum" name="later"><skipped/></testcase>
  <testcase classname="Sum" name="old" file="sum_spec.rb"><failure message="known">at line 3</failure></testcase>
</testsuite>"""


@pytest.fixture
def read(tmp_path):
    root = tmp_path / "tree"
    (root / "out").mkdir(parents=True)
    (root / "sum_spec.rb").touch()
    (root / "out/stale.xml").write_text(REPORT.replace("old", "stale"))
    (tmp_path / "outside.xml").write_text(REPORT)

    def read(command):
        reporter = Reporter(Gate(name="test", run=command, junit=["out/*.xml"]), root, root, tmp_path / "reports")
        command, env = reporter.request(os.environ | {"REPORT": REPORT})
        done = subprocess.run(command, shell=True, cwd=root, env=env, capture_output=True)
        reporter.record(done.stdout)
        return reporter.read(done.returncode)

    return read


def test_the_files_that_a_run_wrote_are_read(read):
    tests = read('echo "$REPORT" > out/a.xml; exit 3').tests
    assert (tests.passed, tests.failed) == ({"Sum::fine"}, {"Sum::old": "known\nat line 3"})
    assert tests.files == {"Sum::old": "sum_spec.rb"}


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("exit 1", "wrote no file"),
        ('echo "$REPORT" | head -3 > out/a.xml; exit 1', "not whole"),
        (f'(echo "$REPORT"; yes "" | head -c {MAX_REPORT_BYTES}) > out/a.xml; exit 1', "over the limit"),
        ('echo "$REPORT" | grep -v old > out/a.xml; exit 1', "shows no failed test"),
        ('echo "$REPORT" > out/a.xml', "shows a failed test"),
        ('echo "$REPORT" > out/a.xml; exit 137', "status 137"),
        ('echo "$REPORT" > out/a.xml; echo "[INFO] web ..... SKIPPED"; exit 1', "skipped a module"),
        ('echo "$REPORT" > out/a.xml; echo "ERROR: Coverage for lines (9%) does not meet"; exit 1', "coverage"),
        ("ln -s ../../outside.xml out/a.xml; exit 1", "no regular file"),
        ("mkfifo out/a.xml; exit 1", "no regular file"),
        ("""echo '<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>' > out/a.xml; exit 1""", "entities"),
    ],
)
def test_a_report_in_doubt_gives_no_results(read, command, why):
    reading = read(command)
    assert reading.tests is None and why in reading.why_none
