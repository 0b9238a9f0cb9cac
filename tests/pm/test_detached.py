"""The PM's commands around a real run in the background."""

import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from codex_worker.testing import Turn
from tests.pm.manager import held
from tests.project import makes
from tests.support import until

pytestmark = pytest.mark.slow


def test_a_run_outlives_its_caller_is_not_started_twice_and_can_be_steered(project):
    go = threading.Event()
    project.create({"T1": [makes("a", before=go.wait)]})
    caller = subprocess.Popen(
        ["sh", "-c", "codex-worker run --review pm --detach && codex-worker wait"],
        cwd=project.root,
        stdout=subprocess.PIPE,
    )
    assert b"Started" in caller.stdout.readline()
    for process in (*psutil.Process(caller.pid).children(recursive=True), caller):  # as Claude Code ends a command
        with suppress(psutil.NoSuchProcess):
            process.kill()
    caller.communicate()

    until(lambda: project.turns("T1"))
    assert "codex-worker wait" in project.cw("run", "--review", "pm", "--detach", expect=2).stderr
    project.cw("steer", "T1", "Mind the gap.")
    go.set()
    [(ref, path)] = held(project.cw("wait").stdout).items()
    assert "+made" in Path(path).read_text()
    project.cw("approve", ref, "--detach")
    assert project.cw("wait").stdout.startswith("DONE: ") and project.ticked() == ["T1"]
    [turn] = project.turns("T1")
    assert turn.steered == ("Mind the gap.",)


def test_a_held_change_shows_its_replay_and_can_be_set_aside(project):
    check = "grep -q {} price || ! echo FAILED test_price\n"
    turn = Turn(f"echo 2 > price; printf '{check.format(2)}' > tests/check.sh")
    project.create({"T1": [turn]}, gate="sh tests/check.sh", files={"price": "1\n", "tests/check.sh": check.format(1)})
    project.cw("run", "--review", "pm", expect=3)
    shown = project.cw("show", "T1").stdout
    for part in ("> replay: tests/check.sh:1: ", ">   FAILED test_price\n", ">   -grep -q 1", ">   +grep -q 2"):
        assert part in shown
    project.cw("cancel", "T1")
    assert project.cw("wait").stdout.startswith("ENDED: ") and not project.ticked()


def test_the_pm_reviews_a_whole_chain_before_any_of_it_lands(project):
    script = {"T1": [makes("a", "sloppy"), makes("a", "tidy")], "T2": [makes("b")], "T3": [makes("c")]}
    project.create(script, gate="true", tags={"T2": "depends:T1", "T3": "depends:T2"})
    project.cw("run", "--review", "pm", expect=3)
    news = project.cw("wait").stdout
    first, second, third = held(news)
    assert "waits for the approval of T1" in news and "+sloppy" not in Path(held(news)[second]).read_text()

    project.cw("approve", second, third, expect=3)
    assert "approving it releases 2 tasks: T2, T3" in project.cw("wait").stdout
    project.cw("retry", "T1", "--feedback", "Tidy up.", expect=3)
    assert "has changed" in project.cw("approve", first, expect=2).stderr

    [(revised, path)] = held(project.cw("wait").stdout).items()
    for part in ("FEEDBACK IN ROUND 1\n> Tidy up.", "THIS IS ROUND 2", "> -sloppy\n> +tidy", "GATES\n> test"):
        assert part in Path(path).read_text()
    project.cw("approve", revised)
    assert project.ticked() == ["T1", "T2", "T3"] and [len(project.turns(name)) for name in script] == [2, 1, 1]
    assert f"T3 {project.git('rev-parse', 'main')[:7]}" in project.cw("wait").stdout
