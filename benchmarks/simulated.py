"""What flaky gates and working ahead cost, in the tests' simulation: the real loop and git, with made-up workers.

usage: python -m benchmarks.simulated [flakes | ahead | held]
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import anyio

from codex_worker.pipeline import pauses
from codex_worker.pipeline.checks import blame
from codex_worker.pipeline.task.steps import Situation, Standing
from tests.pipeline.simulation import Job, World
from tests.support import Checkout

TASKS = 24


@contextmanager
def world_of(jobs: list[Job], seed: int, **settings: float) -> Iterator[World]:
    with tempfile.TemporaryDirectory(prefix="codex-worker-bench-") as home:
        Path(home, ".gitconfig").write_text("[user]\nname = B\nemail = b@example.invalid\n")
        with patch.dict(os.environ, {"HOME": home, "PATH": os.environ["PATH"]}, clear=True):
            yield World(Checkout(Path(home, "repo")), jobs, random.Random(seed), **settings)


def play(jobs: list[Job], seed: int, **settings: float) -> Counter[str]:
    with world_of(jobs, seed, **settings) as world:
        began = time.monotonic()
        result = anyio.run(world.orchestrator().run)
        return Counter(
            turns=sum(map(len, world.prompts.values())),
            gates=world.gate_runs.total(),
            reviews=world.reviews.total(),
            seconds=time.monotonic() - began,
            done=sum(task.state == "done" for task in result.tasks),
        )


def flakes(seeds: int = 12) -> None:
    """No change is at fault, so each turn past the first is a wrongful one."""
    jobs = [Job(f"T{n}", (f"T{n - 1}",) * bool(n), seconds=0.1) for n in range(TASKS)]
    cases = {
        "no flakes": (0, nullcontext()),
        "flakes, no reruns": (0.1, patch.object(blame, "MAX_RERUNS", 0)),
        "flakes": (0.1, nullcontext()),
    }
    for name, (rate, change) in cases.items():
        with change, patch.object(pauses, "FIRST_INTERVAL", 0.01):
            total = sum((play(jobs, n, flake_rate=rate, gate_seconds=0.01, slots=4) for n in range(seeds)), Counter())
        wrongful = total["turns"] - seeds * TASKS
        print(
            f"{name}: {wrongful} wrongful turns and {total['gates']} gate runs in {seeds} plans; {total['done']} done"
        )


def waiting_for_landings(standing=Situation.standing):
    def only_landed(situation: Situation) -> Standing:
        real = standing(situation)
        return replace(real, missing=real.unlanded)

    return patch.object(Situation, "standing", only_landed)


def ahead(seeds: int = 4) -> None:
    """Phases of three. One first turn in five is sent back, by the gate or by the reviewer."""
    for name, change in {"waiting": waiting_for_landings(), "working ahead": nullcontext()}.items():
        total = Counter[str]()
        for seed in range(seeds):
            dice, jobs = random.Random(seed), []
            for n in range(TASKS):
                before = tuple(job.name for job in jobs[max(0, n - n % 3 - 3) : n - n % 3])
                faults = (dice.choice(["bug", "half"]),) * (dice.random() < 0.2)
                jobs.append(Job(f"T{n}", before, faults, seconds=dice.gammavariate(2, 0.35)))
            with change:
                total += play(jobs, seed, workers=6, slots=4, gate_seconds=0.4, review_seconds=0.3)
        print(f"{name}: " + ", ".join(f"{count:.0f} {what}" for what, count in total.items()), flush=True)


def held(count: int) -> None:
    """One chain behind a hold, and then the approval that lands it."""
    jobs = [Job(f"T{n}", (f"T{n - 1}",) * bool(n), kind="plain" if n else "held", seconds=0.001) for n in range(count)]
    with world_of(jobs, 0, gate_seconds=0.001, review_seconds=0.001) as world:
        orchestrator, costs = world.orchestrator(), []
        for action in (orchestrator.run, lambda: orchestrator.approve("T0")):
            began = time.process_time()
            result = anyio.run(action)
            costs.append((time.process_time() - began) / count)
    assert result and result.ok
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{count} tasks: {costs[0]:.3f} CPU s a task to write, {costs[1]:.3f} to land, {megabytes:.0f} MB", flush=True
    )


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["flakes", "ahead", "held"]
    if chosen[0].isdigit():
        held(int(chosen[0]))
    if "flakes" in chosen:
        flakes()
    if "ahead" in chosen:
        ahead()
    for size in ("20", "200") if "held" in chosen else ():  # each in a process of its own, for its memory
        subprocess.run([sys.executable, "-m", "benchmarks.simulated", size], check=True)
