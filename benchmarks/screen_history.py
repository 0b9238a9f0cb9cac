"""Run the screen's static layers over a repository's last commits: how many would it hold, and how fast?

usage: screen_history.py REPOSITORY [--commits N] [--verbose]

Merge commits are left out, and every other commit is compared with its parent. The repository may be bare.
"""

import argparse
import os
import statistics
import time
from collections import Counter
from pathlib import Path

import anyio

from codex_worker.config import Config
from codex_worker.repo.git import Git
from codex_worker.repo.repository import Repository
from codex_worker.screen import Screen


async def measure(folder: Path, count: int, verbose: bool) -> None:
    repo = Repository(folder, folder, Git(folder))
    screen = Screen(repo, Config())
    history = await repo.git("rev-list", "--parents", "--min-parents=1", "--no-merges", f"--max-count={count}", "HEAD")
    seconds, held, rules = [], Counter[str](), Counter[str]()
    cpu_before = sum(os.times()[:4])
    for head, base in map(str.split, history.splitlines()):
        started = time.perf_counter()
        inspection = await screen.inspect(base, head)
        seconds.append(time.perf_counter() - started)
        layers = {finding.layer for finding in inspection.findings}
        held["held"] += bool(layers)
        held["held for a protected path"] += "protected" in layers
        held["held by a structural or secret rule"] += bool(layers - {"protected"})
        held["to be replayed"] += bool(inspection.replay_paths)
        rules.update({finding.rule for finding in inspection.findings})
        for finding in inspection.findings if verbose else ():
            print(f"{head[:8]} {finding.rule} {finding.path}:{finding.line} {finding.message} {finding.evidence}")
    print(f"{len(seconds)} commits up to {history[:8]}:", ", ".join(f"{n} {what}" for what, n in held.items()))
    print("commits by rule:", ", ".join(f"{rule} {n}" for rule, n in rules.most_common()) or "none")
    mean, median = statistics.mean(seconds), statistics.median(seconds)
    print(f"seconds a commit: mean {mean:.3f}, median {median:.3f}, slowest {max(seconds):.3f}")
    print(f"CPU seconds a commit, git included: {(sum(os.times()[:4]) - cpu_before) / len(seconds):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--verbose", action="store_true", help="print each finding")
    options = parser.parse_args()
    anyio.run(measure, options.repository.resolve(), options.commits, options.verbose)
