"""A plan with the mishaps of ordinary work, left alone. usage: python -m benchmarks.night [SEED ...]

Five phases of five tasks. One gate run in fifteen flakes, the provider has an outage, and one task needs a person.
The reviewer is scripted and always right, so this measures the machinery and not a model.
"""

import json
import random
import sys
import time

from benchmarks.scratch import Scratch, scratch
from codex_worker.testing import Turn

PHASES, WIDTH, OUTAGE_SECONDS = 5, 5, 8
GATE = 'set -- *.bug; test ! -e "$1" && test "$(od -An -N2 -tu2 /dev/urandom)" -gt 4368'


def mishaps(name: str) -> list[list[Turn]]:
    """The turns of each kind of task. It is done when it has both of its files, and no bug."""
    first, both = f"echo 1 > {name}.code", f"echo 1 > {name}.code; echo 1 > {name}.docs"
    return [
        [Turn(f"{both}; mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml")],
        *[[Turn(f"{both}; touch {name}.bug"), Turn(f"rm {name}.bug")]] * 3,
        *[[Turn(first, status="partial: the docs"), Turn(both)]] * 2,
        *[[Turn(first, review="reject"), Turn(both)]] * 2,
        [Turn(first, say="Shall I write the docs too?", status=None), Turn(both)],
        [Turn(f"{both}; sed -i 's/\\[ \\]/[x]/' Plans.md")],
        [Turn(f"{both}; echo log > nohup.out"), Turn("rm nohup.out")],
        [Turn(both, proof="wrong"), Turn()],
    ]


def set_up(project: Scratch, seed: int) -> list[str]:
    names = [f"T{n}" for n in range(PHASES * WIDTH)]
    kinds = random.Random(f"night {seed}").sample(range(len(names)), len(names))
    plan = ""
    for number, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        scripts = mishaps(name)
        plain = [Turn(f"echo 1 > {name}.code; echo 1 > {name}.docs")]
        project.model.script[f"<{name}>"] = scripts[kind] if kind < len(scripts) else plain
        plan += f"\n## Phase {number // WIDTH + 1}\n\n" if number % WIDTH == 0 else ""
        plan += f"- [ ] {name}: Part <{name}> `cc:TODO`\n"
    config = f'parallel = {WIDTH}\n[[gates]]\nname = "test"\nrun = {json.dumps(GATE)}\n'
    project.commit({"AGENTS.md": "Keep it green.\n", "Plans.md": plan, "codex-worker.toml": config})

    down_since: list[float] = []

    def outage() -> tuple[int, str] | None:
        if not down_since and project.model.turns(f"<{names[len(names) // 2]}>"):
            down_since.append(time.monotonic())
        return (503, "Try again later.") if down_since and time.monotonic() < down_since[0] + OUTAGE_SECONDS else None

    project.model.refusal = outage
    return names


def ticks(project: Scratch, names: list[str]) -> tuple[int, int]:
    """The true ones and the false ones."""
    plan, files = (project.repo / "Plans.md").read_text(), project.run("git", "ls-files").output.split()
    ticked = [name for name in names if f"[x] {name}:" in plan]
    true = [name for name in ticked if {f"{name}.code", f"{name}.docs"} <= set(files) and f"{name}.bug" not in files]
    return len(true), len(ticked) - len(true)


def calls(project: Scratch) -> int:
    return sum(len(project.model.turns(key)) + len(project.model.reviews(key)) for key in project.model.script)


if __name__ == "__main__":
    for seed in map(int, sys.argv[1:] or (1, 2, 3)):
        with scratch() as project:
            names = set_up(project, seed)
            project.run("sh", "-c", "codex-worker run; test $? = 3")
            (alone, early), by_night = ticks(project, names), calls(project)
            tasks = json.loads(project.run("codex-worker", "status", "--json").output)["tasks"]
            held = [task["id"] for task in tasks if task["state"] == "review"]
            project.run("codex-worker", "approve", *held)
            true, false = ticks(project, names)
            print(
                f"seed {seed}: {alone} of {len(names)} landed alone, {true} after approving {len(held)}, with "
                f"{calls(project) - by_night} more calls to a model; {max(early, false)} false ticks",
                flush=True,
            )
