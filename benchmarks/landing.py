"""How long a plan takes to land, as a multiple of its limit. usage: python -m benchmarks.landing [SEED ...]

The limit holds for any tool that starts a task only once its dependency has landed: the longest chain of turns and
gates, or all turns spread evenly over the workers and then one gate, whichever is longer.
"""

import random
import statistics
import sys

from benchmarks.scratch import CODEX_EXEC, scratch
from codex_worker.testing import Turn

TASKS, WORKERS, GATE_SECONDS, GATE_JOBS = 24, 6, 4, 4
GATE = f"sleep {GATE_SECONDS}"


class Draw:
    def __init__(self, seed: int, *, flat: bool = False) -> None:
        dice = random.Random(f"landing {seed}")
        self.think = {f"T{n}": min(dice.gammavariate(2, 3.5) + 0.5, 25) for n in range(TASKS)}
        dependants = [] if flat else dice.sample(range(WORKERS, TASKS), TASKS // 3)
        self.depends = {f"T{n}": f"T{dice.randrange(n)}" for n in dependants}

    def limit(self, bare_turn: float) -> float:
        def landed_at(name: str | None) -> float:
            return landed_at(self.depends.get(name)) + self.think[name] + bare_turn + GATE_SECONDS if name else 0

        spread = (sum(self.think.values()) + TASKS * bare_turn) / WORKERS + GATE_SECONDS
        return max(spread, *map(landed_at, self.think))

    def seconds(self, *, make: bool = False, replay: bool = False, gate_jobs: int = GATE_JOBS) -> float:
        """With `replay`, every other task also adds a test to a file that the base has."""
        touching = list(self.think)[::2] if replay else []
        more = {
            name: f"; printf 'def test_more():\\n    assert f(2) == 4\\n' >> tests/test_{name}.py" for name in touching
        }
        turns = {
            name: Turn(f"echo done > {name}.txt{more.get(name, '')}", think=think) for name, think in self.think.items()
        }
        with scratch() as project:
            project.commit({f"tests/test_{name}.py": "def test_it():\n    assert f(1) == 2\n" for name in turns})
            project.plan(turns, GATE, f"gate_jobs = {gate_jobs}", self.depends)
            if make:
                return project.with_make(list(turns), GATE, WORKERS, self.depends).seconds
            return project.run("codex-worker", "run", "--parallel", str(WORKERS)).seconds


def bare_turn() -> float:
    with scratch() as project:
        project.plan({"T": Turn()}, GATE)
        return statistics.median(project.run(*CODEX_EXEC, "<T>").seconds for _ in range(5))


if __name__ == "__main__":
    turn = bare_turn()
    for seed in map(int, sys.argv[1:] or (1, 2, 3)):
        draw, flat = Draw(seed), Draw(seed, flat=True)
        limit, ours = draw.limit(turn), draw.seconds()
        print(f"seed {seed}, with a limit of {limit:.1f} s:")
        print(f"  codex-worker {ours / limit:.2f}x; make -j {draw.seconds(make=True) / limit:.2f}x")
        print(f"  with one gate slot {draw.seconds(gate_jobs=1) / limit:.2f}x")
        print(f"  with no dependencies {flat.seconds() / flat.limit(turn):.2f}x that plan's limit")
        print(f"  with replay {draw.seconds(replay=True) / ours:.2f} times as long as without", flush=True)
