"""Hundreds of kills at random points, and a disk that fills up. Run with `make soak`."""

import json
import math
import os
import random
import signal
import subprocess
import time
from collections import Counter
from subprocess import PIPE

import pytest

from tests.pipeline.support import DOWN, SPENT
from tests.project import Project
from tests.soak.night import TASKS, Night
from tests.support import HOST_ENV, shim_git

pytestmark = [pytest.mark.soak, pytest.mark.timeout(0)]

KILLS = int(HOST_ENV.get("KILLS", 200))
SEED = int(HOST_ENV.get("SEED", 1))

# Kills the run just before or after the git call whose number is in the file `fuse`, counting those that match.
# Codex calls git too, but without our settings.
FUSE = """*maintenance.auto=false*) if read -r left pattern when 2>/dev/null <{fuse}; then case "$*" in $pattern)
    if [ "$left" -gt 0 ]; then echo "$((left - 1)) $pattern $when" >{fuse}
    elif rm {fuse} 2>/dev/null; then [ "$when" = after ] && $real "$@"; kill -9 $PPID; exit 1; fi;; esac; fi;;"""

WAYS = ["at any moment", "at any event", "at any event", "at any git call", "while landing", "in a pause", "by SIGTERM"]


def lay_fuse(fuse, dice, way):
    when = dice.choice(["before", "after"])
    if way == "at any git call":
        fuse.write_text(f"{dice.randrange(300)} * {when}\n")
    elif way == "while landing":
        fuse.write_text(f"{dice.randrange(2)} {dice.choice(['*read-tree?-m*', '*land?--stdin*'])} {when}\n")


def refusals(dice, way):
    """At times, the model refuses a few turns or reviews in a row."""
    refused = 100 if way == "in a pause" else dice.choice([0, 0, 0, 2, 4])
    answers = [None] * dice.randrange(3) + [dice.choice([SPENT, DOWN])] * refused
    return lambda: answers.pop(0) if answers else None


def progress(night, after_run):
    """How many events a new run has had, and whether it is paused."""
    with night.store() as store:
        run = store.run()
        return (len(list(store.events(run.id))), bool(run.pauses)) if run and run.id > after_run else (0, False)


def one_round(night, dice, way, decisions):
    """Start a run, post decisions as it goes, and end it in that way. Returns its exit status."""
    with night.store() as store:
        last_run = store.run().id if store.run() else 0
    # Counted in events, a point is as far into the work on a slow machine as on a quick one.
    kill_at = dice.randrange(1, 70) if way in ("at any event", "by SIGTERM") else math.inf
    decide_at = sorted(dice.randrange(1, 70) for _ in range(dice.randrange(3)))
    seconds = dice.uniform(0.2, 4) if way == "at any moment" else 300
    run, began = night.project.start(*night.next_command()), time.monotonic()
    while run.poll() is None:
        events, is_paused = progress(night, last_run)
        if decide_at and events >= decide_at[0]:
            decide_at.pop(0)
            decisions.update(filter(None, [night.decide()]))
        if is_paused and way == "in a pause":
            kill_at = min(kill_at, events + dice.randrange(8))
        if events >= kill_at or time.monotonic() - began > seconds:
            run.send_signal(signal.SIGTERM if way == "by SIGTERM" else signal.SIGKILL)
            break
        time.sleep(dice.uniform(0, 0.15))  # the random point itself
    assert time.monotonic() - began < 300, "the run hangs"
    return run.wait(120)


def test_random_kills(project, tmp_path, monkeypatch):
    dice, fuse, plans = random.Random(SEED), tmp_path / "fuse", 0
    kills, situations, decisions = Counter(), Counter(), Counter()
    shim_git(monkeypatch, tmp_path, FUSE.format(fuse=fuse))
    project.model.review_seconds = 0.3
    while kills.total() < KILLS:
        plans += 1
        night = Night(Project(tmp_path / f"plan-{plans}", project.model), dice, first=plans * 100)
        while not night.is_over and kills.total() < KILLS:
            way = dice.choice(WAYS)
            lay_fuse(fuse, dice, way)
            project.model.refusal = refusals(dice, way)
            status = one_round(night, dice, way, decisions)
            fuse.unlink(missing_ok=True)
            assert "Traceback" not in (tmp_path / "output.log").read_text()
            if status < 0 or status == 130:
                kills[way] += 1
                situations += night.situations()
            night.check()
        project.model.refusal = lambda: None
        night.finish()
        print(f"\n{kills.total()} kills over {plans} plans of {TASKS} tasks: {json.dumps(kills)}")
        print(f"Under way at a kill: {json.dumps(situations)}. Decisions in mid-run: {json.dumps(decisions)}")


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small file system")
@pytest.mark.parametrize("seed", range(6))
def test_a_disk_that_fills_up(project, tmp_path, monkeypatch, seed):
    dice, disk = random.Random(seed), tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
    try:
        monkeypatch.setenv("XDG_CACHE_HOME", str(disk / "cache"))
        current = Project(disk / "project" / "repo", project.model)
        night = Night(current, dice, kinds=["plain"])
        with subprocess.Popen(
            ["codex-worker", "run", "--json"], cwd=current.root, stdout=PIPE, stderr=PIPE, text=True
        ) as run:
            for _ in range(dice.randrange(1, 100)):
                run.stdout.readline()
            subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True)
            _, errors = run.communicate()
        assert (run.returncode, "Traceback" in errors) == (1, False), errors
        (disk / "filler").unlink()
        night.check()
        night.finish()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
