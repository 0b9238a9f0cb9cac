"""CPU time to read and tick plans of growing size. usage: python benchmarks/plan_size.py [TASKS ...]"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from codex_worker.plan import PlanFile


def chain(size: int) -> str:
    return "".join(
        f"- [ ] T{n}: Build part {n} `cc:TODO`{f' depends:T{n - 1}' if n else ''}\n  - with tests\n"
        for n in range(size)
    )


def table(size: int) -> str:
    rows = (f"| 1.{n} | Build part {n} | tests pass | {f'1.{n - 1}' if n else '-'} | cc:TODO |\n" for n in range(size))
    return "| Task | Description | DoD | Depends | Status |\n|---|---|---|---|---|\n" + "".join(rows)


def ranges(size: int) -> str:
    return "".join(
        f"- [ ] T{n}: Build part {n} `cc:TODO`{f' depends:T{n - 3}-T{n - 1}' if n > 2 else ''}\n" for n in range(size)
    )


def two_phases(size: int, tag: str = "") -> str:
    first = "".join(f"- [ ] Build part {n}\n" for n in range(size // 2))
    second = "".join(f"- [ ] Test part {n}{tag}\n" for n in range(size // 2))
    return f"## Phase 1\n{first}## Phase 2\n{second}"


def declared_phases(size: int) -> str:
    return two_phases(size, " (depends: Phase 1)")


def outline(size: int) -> str:
    group = "- [ ] {n}. Part\n- [ ] {n}.1 Build it\n  - _Requirements: 1.1_\n- [ ] {n}.2 Use it\n"
    return "".join(group.format(n=n) for n in range(size // 2))


def steps(size: int) -> str:
    tasks = (f"### Task {n}: Build part {n}\n- [ ] Step 1: Test\n- [ ] Step 2: Write\n" for n in range(size))
    return "# Plan\nThe goal.\n" + "".join(tasks)


def measure(path: Path, shape: Callable[[int], str], size: int) -> str:
    path.write_text(shape(size))
    file = PlanFile(path)
    start = time.process_time()
    tasks = file.read().select([])
    read = time.process_time() - start
    assert len(tasks) == size and not any(task.unresolved for task in tasks)
    file.mark({tasks[0].key: "wip"})
    start = time.process_time()
    file.mark({tasks[0].key: "done"})
    return (
        f"{shape.__name__:16} {size:7} tasks  read {read:6.2f} s  tick {(time.process_time() - start) * 1000:5.1f} ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for shape in (chain, table, ranges, two_phases, declared_phases, outline, steps):
            for size in map(int, sys.argv[1:] or (1_000, 10_000)):
                print(measure(Path(folder) / "Plans.md", shape, size), flush=True)
