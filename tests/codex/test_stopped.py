"""A whole run is stopped, as on a machine that sleeps, for longer than each of its time-outs."""

import threading
import time
from contextlib import suppress

import psutil
import pytest

from codex_worker.testing import Turn
from tests.project import makes
from tests.support import until

LIMIT = 15

pytestmark = pytest.mark.slow


def signal_all(processes, how):
    for process in processes:
        with suppress(psutil.Error):
            how(process)


def test_a_run_that_is_stopped_and_continued_loses_nothing(project, tmp_path):
    go, may_answer = tmp_path / "go", threading.Event()
    waits = f"until test -e '{go}'; do sleep 0.05; done"
    limits = "".join(f"{name}_timeout = {LIMIT}\n" for name in ("turn", "stall", "review"))
    script = {
        "T1": [makes("reviewed")],
        "T2": [makes("thinks", before=may_answer.wait)],
        "T3": [Turn(f"{waits}; touch runs")],
    }
    gate = f'{{ name = "test", run = "{waits}", timeout = {LIMIT} }}'
    project.create(script, files={"codex-worker.toml": f"gates = [{gate}]\nmax_attempts = 1\n{limits}"})
    run = project.start("run")
    log = tmp_path / "output.log"
    until(lambda: all(map(project.turns, script)) and "[gate] test runs" in log.read_text())

    tree = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
    signal_all(tree, psutil.Process.suspend)
    time.sleep(LIMIT + 1)  # the stop itself
    signal_all(tree, psutil.Process.resume)
    project.cw("status")  # by now, a time-out that counted the stop has struck
    go.touch()
    may_answer.set()

    assert run.wait() == 0, log.read_text()
    assert project.ticked() == list(script) and [len(project.turns(name)) for name in script] == [1, 1, 1]
    assert "failed" not in log.read_text()
