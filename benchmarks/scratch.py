"""A throwaway project with a scripted model, and the cost of a command in it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from codex_worker.codex import Codex
from codex_worker.testing import ScriptedModel, Turn


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    """Of the whole machine, less the scripted model's, since a killed child's time is counted nowhere else."""
    output: str


class Scratch:
    def __init__(self, folder: Path, model: ScriptedModel) -> None:
        self.folder, self.repo, self.model = folder, folder / "repo", model
        self.repo.mkdir()
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = {"PATH": path, "LANG": "C.UTF-8", **model.install(folder / "home")}
        (folder / "home/.gitconfig").write_text("[user]\nname = B\nemail = b@example.invalid\n[gc]\nauto = 0\n")
        self.run("git", "init", "-qb", "main")

    def commit(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).write_text(text)
        self.run("sh", "-c", "git add -A && git commit -qm Start")

    def plan(self, turns: Mapping[str, Turn], gate: str, config: str = "", depends: Mapping[str, str] = {}) -> None:
        self.model.script |= {f"<{name}>": [turn] for name, turn in turns.items()}
        tags = {name: f" depends:{needs}" for name, needs in depends.items() if needs}
        self.commit(
            {
                "AGENTS.md": "Keep it green.\n",
                "Plans.md": "".join(f"- [ ] {name}: Part <{name}> `cc:TODO`{tags.get(name, '')}\n" for name in turns),
                "codex-worker.toml": f'{config}\n[[gates]]\nname = "test"\nrun = {json.dumps(gate)}\n',
            }
        )

    def run(self, *argv: str) -> Cost:
        began, busy = time.monotonic(), _busy_elsewhere()
        done = subprocess.run(
            argv, cwd=self.repo, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(f"{argv} ended with {done.returncode}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
        return Cost(time.monotonic() - began, _busy_elsewhere() - busy, done.stdout)

    def with_make(
        self,
        names: list[str],
        gate: str,
        jobs: int,
        depends: Mapping[str, str] = {},
        *,
        reuse: bool = False,
        review: float = 0,
    ) -> Cost:
        """The careful script: a worktree a task, the review, and rebase, gate and fast-forward under one lock.

        With `reuse`, it takes the first of its earlier worktrees that is free.
        """
        choose = "n=1; until exec 8>../work-$$n.lock; flock -n 8; do n=$$((n+1)); done" if reuse else "n=$@"
        (self.folder / "Makefile").write_text(
            f".SHELLFLAGS = -ec\n.ONESHELL:\nall: {' '.join(names)}\n"
            + "".join(f"{name}: {needs.replace(',', ' ')}\n" for name, needs in depends.items())
            + f"{' '.join(names)}:\n"
            f"\t{choose}\n"
            "\ttest -d ../work-$$n || flock ../adding git worktree add -q --detach --no-checkout ../work-$$n main\n"
            f"\tcd ../work-$$n; git checkout -q -f --detach main{'; git clean -qfdx' * reuse}\n"
            f"\t{' '.join(CODEX_EXEC)} '<$@>' 8>&-\n"
            "\tgit add -A; git commit -qm $@\n"
            f"\tsleep {review}\n"
            "\texec 9>../landing; flock 9\n"
            f"\tgit rebase -q main; {gate}; git -C ../repo merge -q --ff-only $$(git rev-parse HEAD)\n"
        )
        return self.run("make", "-j", str(jobs), "-f", "../Makefile")


CODEX_EXEC = (str(Codex.find().path), "exec", "--json", "--sandbox", "workspace-write")


@contextmanager
def scratch() -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="codex-worker-bench-") as folder, ScriptedModel() as model:
        yield Scratch(Path(folder), model)


def _busy_elsewhere() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system - time.process_time()
