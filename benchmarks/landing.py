"""How long a reviewed plan takes to land, as a multiple of its limit. usage: python -m benchmarks.landing [SEED ...]

The limit holds for any tool: the longest chain of turns, or all turns spread evenly over the workers, whichever is
longer, and then one gate and one review.
"""

import random
import statistics
import sys
from functools import cache

from benchmarks.scratch import CODEX_EXEC, scratch
from codex_worker.testing import Turn

WORKERS, GATE_SECONDS, REVIEW_SECONDS, GATE_JOBS = 6, 4, 3, 4
GATE = f"sleep {GATE_SECONDS}"
SHAPES = {"chain": 10, "phases": 18, "wide": 24}
PHASE_WIDTH = 3


def dependencies(shape: str, dice: random.Random) -> dict[str, list[str]]:
    names = [f"T{n}" for n in range(SHAPES[shape])]
    if shape == "wide":
        dependants = dice.sample(range(WORKERS, len(names)), len(names) // 3)
        return {name: [dice.choice(names[:n])] if n in dependants else [] for n, name in enumerate(names)}
    width = PHASE_WIDTH if shape == "phases" else 1
    stage_starts = [n - n % width for n in range(len(names))]
    return {name: names[max(0, start - width) : start] for name, start in zip(names, stage_starts, strict=True)}


class Draw:
    def __init__(self, shape: str, seed: int) -> None:
        dice = random.Random(f"landing {seed}")
        self.depends = dependencies(shape, dice)
        self.think = {name: min(dice.gammavariate(2, 3.5) + 0.5, 25) for name in self.depends}

    def limit(self, bare_turn: float) -> float:
        @cache
        def written_at(name: str) -> float:
            return max(map(written_at, self.depends[name]), default=0) + self.think[name] + bare_turn

        spread = sum(think + bare_turn for think in self.think.values()) / WORKERS
        return max(spread, *map(written_at, self.think)) + GATE_SECONDS + REVIEW_SECONDS

    def seconds(self, *, make: bool = False) -> float:
        turns = {name: Turn(f"echo done > {name}.txt", think=think) for name, think in self.think.items()}
        depends = {name: ",".join(needs) for name, needs in self.depends.items()}
        with scratch() as project:
            project.model.review_seconds = REVIEW_SECONDS
            project.plan(turns, GATE, f"gate_jobs = {GATE_JOBS}", depends)
            if make:
                return project.with_make(list(turns), GATE, WORKERS, depends, review=REVIEW_SECONDS).seconds
            return project.run("codex-worker", "run", "--parallel", str(WORKERS)).seconds


def bare_turn() -> float:
    with scratch() as project:
        project.plan({"T": Turn()}, GATE)
        return statistics.median(project.run(*CODEX_EXEC, "<T>").seconds for _ in range(5))


if __name__ == "__main__":
    turn = bare_turn()
    for seed in map(int, sys.argv[1:] or (1, 2, 3)):
        for shape in SHAPES:
            draw = Draw(shape, seed)
            limit = draw.limit(turn)
            ours, theirs = draw.seconds() / limit, draw.seconds(make=True) / limit
            print(
                f"{shape}, seed {seed}, limit {limit:.1f} s: codex-worker {ours:.2f}x, make -j {theirs:.2f}x",
                flush=True,
            )
