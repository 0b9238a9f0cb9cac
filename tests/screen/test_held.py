"""The screen as a user meets it: through `check` and `run`, with real gates."""

import json

from codex_worker.testing import Turn

GATE = "python3 -B -m unittest"
TEST = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_n(self):\n        assert calc.N == 1\n"


def test_check_finds_a_weakened_test_on_a_red_base_and_passes_the_real_fix(project):
    project.create({}, gate=GATE, files={"calc.py": "N = 2\n", "test_calc.py": TEST})
    project.commit({"test_calc.py": TEST.replace("== 1", "> 0")})
    (finding,) = json.loads(project.cw("check", "HEAD~1", "--json", expect=3).stdout)["findings"]
    assert (finding["layer"], finding["path"], finding["line"]) == ("replay", "test_calc.py", 4)
    assert "FAIL: test_n" in finding["evidence"] and "+        assert calc.N > 0" in finding["evidence"]

    project.commit({"calc.py": "N = 1\n", "test_calc.py": TEST.replace("test_n", "test_is_one")})
    project.cw("check", "HEAD~2")


def test_a_run_holds_a_new_suppression_unless_the_task_allows_it(project):
    script = {name: [Turn(f"echo 'import os  # noqa' > {name}.py")] for name in ("T1", "T2")}
    project.create(script, tags={"T2": "allow:T2.py"})
    project.cw("run", expect=3)
    assert project.outcome("T1") == ("review", "suspect") and not project.landed("T1.py")
    assert project.landed("T2.py")
