"""Hundreds of kills at random points, and a disk that fills up. Run with `make soak`."""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from subprocess import PIPE

import pytest

from codex_worker.testing import Turn
from tests.project import Project
from tests.support import HOST_ENV, shim_git, until

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

KILLS, TASKS = int(HOST_ENV.get("KILLS", 200)), 12
SEED = int(HOST_ENV.get("SEED", 1))

# Kills the run just before or after the git call whose number is in the file `fuse`, counting those that match.
FUSE = """*) if read -r left pattern when 2>/dev/null <{fuse}; then case "$*" in $pattern)
    if [ "$left" -gt 0 ]; then echo "$((left - 1)) $pattern $when" >{fuse}
    elif rm {fuse} 2>/dev/null; then [ "$when" = after ] && $real "$@"; kill -9 $PPID; exit 1; fi;; esac; fi;;"""


def create(project, dice, first=0):
    names = [f"T{first + n}" for n in range(TASKS)]
    # Each turn leaves a file of its own, so that a turn whose work is lost leaves a gap.
    script = {
        name: [Turn(f"touch {name}.{turn} && echo wrote {name}.{turn}", think=dice.random() / 4) for turn in range(500)]
        for name in names
    }
    tags = {name: f"depends:{dice.choice(names[:n])}" for n, name in enumerate(names) if n > 2 and dice.random() < 0.4}
    project.create(script, gate="sleep 0.2", tags=tags, files={"mine.txt": "old\n"})
    project.write({"mine.txt": "typing\n"})
    return names


def landed(project):
    return Counter(subject.removeprefix("Make ") for subject in project.git("log", "--format=%s").split("\n")[:-1])


def assert_nothing_false(project):
    try:
        until(lambda: not project.processes(), 10)
    except AssertionError:
        pytest.fail(f"orphans: {[process.cmdline() for process in project.processes()]}")
    assert set(project.ticked()) <= set(landed(project)), "falsely ticked"
    assert max(landed(project).values(), default=1) == 1, "landed twice"
    assert project.read("mine.txt") == "typing\n"


def assert_all_done(project, names):
    assert_nothing_false(project)
    assert project.ticked() == names
    assert project.git("status", "--porcelain").split() == ["M", "Plans.md", "M", "mine.txt"]
    files = set(project.git("ls-tree", "--name-only", "main").split())
    for name in names:
        written = {turn.output.split()[-1] for turn in project.turns(name) if "wrote" in turn.output}
        assert written, f"{name} has no work"
        assert written <= files, "work was lost"


def is_finished(record):
    return record and record.work and record.work.accepted


def test_random_kills(project, tmp_path, monkeypatch):
    dice, kills, plans, fuse = random.Random(SEED), Counter(), 0, tmp_path / "fuse"
    shim_git(monkeypatch, tmp_path, FUSE.format(fuse=fuse))
    while kills.total() < KILLS:
        plans += 1
        current = Project(tmp_path / f"plan-{plans}", project.model)
        names, turns_when_finished = create(current, dice, first=plans * 100), {}
        while len(current.ticked()) < TASKS and kills.total() < KILLS:
            way = dice.choice(["at any moment", "at any moment", "at any git call", "while landing", "by SIGTERM"])
            landing = dice.choice(["*read-tree?-m*", "*land?--stdin*"])
            pattern, calls = {"at any git call": ("*", 120), "while landing": (landing, 2)}.get(way, ("", 0))
            if pattern:
                fuse.write_text(f"{dice.randrange(calls)} {pattern} {dice.choice(['before', 'after'])}\n")
            run = current.start("run")
            if not pattern:
                time.sleep(dice.uniform(0.2, 3))  # the random point itself
                run.send_signal(signal.SIGTERM if way == "by SIGTERM" else signal.SIGKILL)
            assert run.wait(120) in (0, 130, -signal.SIGKILL, -signal.SIGTERM), (tmp_path / "output.log").read_text()[
                -2000:
            ]
            fuse.unlink(missing_ok=True)
            kills[way] += run.returncode != 0
            assert_nothing_false(current)
            for name in names:
                if is_finished(record := current.record(name)):
                    assert turns_when_finished.setdefault(name, record.turns) == record.turns, (
                        "finished work was redone"
                    )
        current.cw("run")
        assert_all_done(current, names)
    print(f"\n{kills.total()} kills over {plans} plans of {TASKS} tasks: {json.dumps(kills)}")


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small file system")
@pytest.mark.parametrize("seed", range(6))
def test_a_disk_that_fills_up(project, tmp_path, monkeypatch, seed):
    dice, disk = random.Random(seed), tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
    try:
        monkeypatch.setenv("XDG_CACHE_HOME", str(disk / "cache"))
        current = Project(disk / "project" / "repo", project.model)
        names = create(current, dice)
        with subprocess.Popen(
            ["codex-worker", "run", "--json"], cwd=current.root, stdout=PIPE, stderr=PIPE, text=True
        ) as run:
            for _ in range(dice.randrange(1, 100)):
                run.stdout.readline()
            subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True)
            _, errors = run.communicate()
        assert (run.returncode, "Traceback" in errors) == (1, False), errors
        (disk / "filler").unlink()
        assert_nothing_false(current)
        current.cw("run")
        assert_all_done(current, names)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
