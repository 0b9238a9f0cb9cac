"""Gate throughput on one node and on two, and the bytes sent for a change. usage: python -m benchmarks.cluster

Needs root and the `ray` extra: the cluster is that of the tests, in network namespaces on this machine.
"""

import os
import shutil
import time

import anyio

from benchmarks.scratch import Scratch, scratch
from codex_worker.concurrency import task_group
from codex_worker.config import Config, Gate
from codex_worker.gates import GateJob, GateRunner
from codex_worker.gates.cluster import open_cluster
from codex_worker.gates.runner import Unwatched
from codex_worker.repo.repository import Repository
from tests.cluster.network import ADDRESS, Cluster, Machine, own_network

JOBS, GATE_SECONDS, FILES = 12, 3, 20_000


def change(project: Scratch, files: dict[str, str]) -> str:
    project.commit(files)
    return project.run("git", "rev-parse", "HEAD").output.strip()


async def gate_all(runner: GateRunner, commits: list[str]) -> float:
    async def gate(commit: str) -> None:
        assert (await runner.run(GateJob(commit=commit), Unwatched())).green

    began = time.monotonic()
    async with task_group() as group:
        for commit in commits:
            group.start_soon(gate, commit)
    return time.monotonic() - began


async def throughput(project: Scratch) -> None:
    commits = [change(project, {"file": os.urandom(8).hex()}) for _ in range(JOBS)]
    repo, began = await Repository.open(project.repo), time.monotonic()
    async with open_cluster(repo, Config(cluster=ADDRESS), [Gate(name="wait", run=f"sleep {GATE_SECONDS}")]) as runner:
        opening = time.monotonic() - began
        seconds = await gate_all(runner, commits)
    print(
        f"nodes of one slot: {runner.slots}  connect {opening:.1f} s  "
        f"{JOBS} gates of {GATE_SECONDS} s in {seconds:.1f} s  {JOBS / seconds * 60:.1f} a minute"
    )


async def bytes_sent(project: Scratch, node: Machine) -> None:
    pack, shim = project.folder / "pack", project.folder / "shim/git"
    shim.parent.mkdir()
    git = shutil.which("git")
    shim.write_text(f'#!/bin/sh\ncase "$*" in *pack-objects*) {git} "$@" | tee {pack};; *) exec {git} "$@";; esac\n')
    shim.chmod(0o755)
    os.environ["PATH"] = f"{shim.parent}{os.pathsep}{os.environ['PATH']}"

    files = {f"src/{n // 100}/{n}.py": f"KEY = '{os.urandom(16).hex()}'\n" * 30 for n in range(FILES)}
    steps = {f"{FILES:,} files": files, "one line": {"src/7/700.py": files["src/7/700.py"] + "MORE = 1\n"}}
    repo = await Repository.open(project.repo)
    async with open_cluster(repo, Config(cluster=ADDRESS), [Gate(name="none", run="true")]) as runner:
        for name, written in steps.items():
            commit, before = change(project, written), node.bytes_received()
            seconds = await gate_all(runner, [commit])
            wire = node.bytes_received() - before
            print(f"{name}: pack {pack.stat().st_size:,} B  on the wire {wire:,} B  to a verdict {seconds:.2f} s")


if __name__ == "__main__":
    with own_network(), scratch() as small, scratch() as large, Cluster(hidden=large.folder) as cluster:
        os.environ.clear()
        os.environ.update(small.env | cluster.env)
        [first] = cluster.add()
        anyio.run(throughput, small)
        anyio.run(bytes_sent, large, first)
        cluster.add()
        anyio.run(throughput, small)
