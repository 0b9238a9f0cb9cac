"""A real head and two real nodes, which see neither the project nor each other's folders."""

import json
import os
import shutil
import signal
import sys
import time
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path

import anyio
import psutil
import pytest
from anyio.to_thread import run_sync

import codex_worker
from codex_worker.concurrency import background, both, task_group
from codex_worker.config import Config, Gate
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.gates import GateJob
from codex_worker.gates.cluster import open_cluster
from codex_worker.gates.cluster.node import GRACE_SECONDS
from codex_worker.repo.repository import Repository
from tests.cluster.network import ADDRESS, CLIENT_ADDRESS, HEAD
from tests.project import makes
from tests.support import Checkout, until

pytestmark = [pytest.mark.cluster, pytest.mark.anyio, pytest.mark.timeout(600)]

NAPS = (f"0.1{number:04}" for number in count(1))


class Hold:
    """A command that waits until the test lets it go. Its processes are known by the length of their naps."""

    def __init__(self, cluster):
        self._cluster, self._file = cluster, cluster.folder / os.urandom(8).hex()
        self.nap = next(NAPS)
        self.command = f"echo waiting; until [ -e {self._file} ]; do sleep {self.nap}; done"

    def nodes(self):
        return [node for node in self._cluster.live if node.running(self.nap)]

    def node(self):
        return until(self.nodes, 180)[0]

    def release(self):
        self._file.touch()


class Watcher:
    def __init__(self):
        self.nodes, self.printed, self.results = [], b"", []

    def started(self, gate, node):
        self.nodes.append(node)

    def output(self, data):
        self.printed += data

    def ended(self, result):
        self.results.append(result)


@asynccontextmanager
async def runner_for(root, command, *, gate=None, address=ADDRESS, **config):
    gates = [Gate(name="test", run=command, **gate or {})]
    async with open_cluster(await Repository.open(root), Config(cluster=address, **config), gates) as runner:
        yield runner


async def printed(runner, commit):
    watcher = Watcher()
    report = await runner.run(GateJob(commit=commit), watcher)
    assert report.green, report
    return watcher.printed.decode()


async def printed_on_both(runner, commit):
    return await both(lambda: printed(runner, commit), lambda: printed(runner, commit))


async def refusal(root, **options):
    with pytest.raises(SetupError) as raised:
        async with runner_for(root, "true", **options):
            pass
    return str(raised.value)


def test_a_plan_lands_and_a_red_gate_goes_back_to_its_worker(cluster, project):
    script = {"a": [makes("a.txt")], "b": [makes("b.txt", "broken"), makes("b.txt")], "c": [makes("c.txt")]}
    config = f'cluster = "{ADDRESS}"\nsetup = "touch installed"'
    project.create(script, gate="test -e installed && ! grep broken *.txt", config=config, files={"z.txt": ""})
    events = [json.loads(line) for line in project.cw("run", "--json").stdout.splitlines()]
    assert project.ticked() == ["a", "b", "c"]
    assert project.git("show", "main:b.txt") == "made"
    assert "b.txt:broken" in project.turns("b")[1].prompt
    assert [event["gate_jobs"] for event in events if "gate_jobs" in event] == [2]
    nodes = {event["node"] for event in events if "node" in event}
    assert nodes and nodes <= {node.name for node in cluster.live}


async def test_two_jobs_run_side_by_side_and_their_output_streams(cluster, checkout, capfd):
    hold, job, watchers = Hold(cluster), GateJob(commit=checkout.commit()), (Watcher(), Watcher())
    handler, environment = signal.getsignal(signal.SIGTERM), dict(os.environ)

    async def release_once_both_have_printed():
        await run_sync(until, lambda: all(b"waiting" in watcher.printed for watcher in watchers))
        hold.release()

    async with runner_for(checkout.root, hold.command) as runner, background(release_once_both_have_printed):
        reports = await both(lambda: runner.run(job, watchers[0]), lambda: runner.run(job, watchers[1]))
    assert all(report.green for report in reports)
    assert {watcher.nodes[0] for watcher in watchers} == {node.name for node in cluster.live}
    assert "ray" not in sys.modules and capfd.readouterr() == ("", "")
    assert (signal.getsignal(signal.SIGTERM), dict(os.environ)) == (handler, environment)


async def test_a_cluster_with_no_gates_runs_those_of_a_job_and_reports_each_test(cluster, checkout):
    commit = checkout.commit({"test_a.py": "def test_fine(): pass\ndef test_old(): assert 0\n"})
    job = GateJob(commit=commit, extra=(Gate(name="verify", run=f"{sys.executable} -m pytest"),))
    async with open_cluster(await Repository.open(checkout.root), Config(cluster=CLIENT_ADDRESS), []) as runner:
        [result] = (await runner.run(job, Watcher())).results
    assert (result.tests.passed, list(result.tests.failed)) == ({"test_a.py::test_fine"}, ["test_a.py::test_old"])


async def test_each_verdict_is_that_of_its_own_commit_among_jobs_that_share_a_node_or_are_cancelled(cluster, checkout):
    commits, seen = [checkout.commit({"n": str(n)}) for n in range(12)], {}

    async def gate(n):
        with anyio.move_on_after(n / 20 if n % 3 == 0 else None):
            watcher = Watcher()
            report = await runner.run(GateJob(commit=commits[n]), watcher)
            seen[n] = watcher.printed.decode(), report.green

    async with runner_for(checkout.root, "cat n; exit $(($(cat n) % 2))", gate_jobs=6) as runner, task_group() as group:
        for n in range(len(commits)):
            group.start_soon(gate, n)
    assert len(seen) >= 8 and seen == {n: (str(n), n % 2 == 0) for n in seen}


async def test_gates_are_sandboxed_and_cancelling_ends_them(cluster, checkout):
    hold, watcher, job = Hold(cluster), Watcher(), GateJob(commit=checkout.commit())
    command = f"touch {cluster.folder}/escaped; env; {hold.command}"
    async with runner_for(checkout.root, command, address=CLIENT_ADDRESS) as runner:
        async with background(lambda: runner.run(job, watcher)):
            await run_sync(until, lambda: b"waiting" in watcher.printed)
            assert hold.nodes()
        await run_sync(until, lambda: not hold.nodes())
    assert not (cluster.folder / "escaped").exists()
    assert cluster.env["RAY_AUTH_TOKEN"].encode() not in watcher.printed


async def test_a_gate_cannot_use_ray_and_setup_cannot_read_its_token(cluster, checkout):
    knock = "import socket, sys; socket.socket({}).connect({}); print('reached')"
    doors = [("", (HEAD, 6379)), ("socket.AF_UNIX", f"{cluster.folder}/ray/session_latest/sockets/raylet")]
    commit = checkout.commit({f"knock{n}.py": knock.format(kind, repr(door)) for n, (kind, door) in enumerate(doors)})
    command = "for door in knock*.py; do python3 $door; done; true"
    setup = "cat /proc/[0-9]*/environ; echo"
    for network, reached in ((False, 0), (True, 2)):
        async with runner_for(checkout.root, command, gate={"network": network}, setup=f"{setup} {reached}") as runner:
            output = await printed(runner, commit)
        assert output.splitlines().count("reached") == reached
        assert "PATH=" in output and cluster.env["RAY_AUTH_TOKEN"] not in output


async def test_an_interrupted_run_has_ended_its_gates_when_it_returns(cluster, checkout):
    hold, commit = Hold(cluster), checkout.commit()

    async def run():
        async with runner_for(checkout.root, f"trap '' TERM; {hold.command}", address=CLIENT_ADDRESS) as runner:
            await printed(runner, commit)

    async with background(run):
        await run_sync(hold.node)
    until(lambda: not hold.nodes(), 10)  # Ray itself waits 30 s for a client to come back


@pytest.mark.parametrize("address", [ADDRESS, CLIENT_ADDRESS])
def test_a_killed_run_leaves_no_gate_running(cluster, project, address):
    hold = Hold(cluster)
    project.create({"a": [makes("a.txt")]}, gate=hold.command)
    run = project.start("run", "--cluster", address)
    hold.node()
    run.kill()
    until(lambda: not hold.nodes(), 120)


async def test_included_files_leave_only_when_the_config_says_so(cluster, checkout):
    commit = checkout.commit({".gitignore": "local/\n", ".worktreeinclude": "local/\n"})
    checkout.write({"local/key": "open sesame"})

    def copies():
        return [path for node in cluster.live for path in node.home.rglob("local/key")]

    for sends in (False, True, False):
        async with runner_for(checkout.root, "cat local/key; true", cluster_sends_included=sends) as runner:
            outputs = await printed_on_both(runner, commit)
        assert ["open sesame" in output for output in outputs] == [sends, sends]
        assert bool(copies()) == sends


async def test_a_node_is_sent_only_what_it_lacks_also_in_a_later_run(cluster, checkout):
    def received():
        return sum(node.bytes_received() for node in cluster.live)

    costs = []
    for files in ({"big": os.urandom(8_000_000), "small": "one"}, {"small": "two"}):
        commit, before = checkout.commit(files), received()
        async with runner_for(checkout.root, "cat small") as runner:
            assert await printed_on_both(runner, commit) == (files["small"], files["small"])
        costs.append(received() - before)
    assert costs[0] > 16_000_000 > 2_000_000 > costs[1]


async def test_a_shallow_clone_arrives_with_its_tags_submodules_and_author(cluster, checkout, tmp_path):
    library = Checkout(tmp_path / "library")
    library.commit({"lib.txt": "from the library\n"})
    checkout.commit({"old": ""})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "vendor/lib")
    commit = checkout.commit()
    checkout.git("tag", "-am", "First", "v1")
    clone = ("clone", "--depth=1", "--recurse-submodules", checkout.root.as_uri(), str(tmp_path / "clone"))
    checkout.git("-c", "protocol.file.allow=always", *clone)
    command = "cat vendor/lib/lib.txt; git describe; git rev-list --count HEAD; git config user.name"
    async with runner_for(tmp_path / "clone", command) as runner:
        assert await printed(runner, commit) == "from the library\nv1\n1\nTest\n"


async def test_what_cannot_work_is_refused_at_the_start(cluster, checkout, monkeypatch):
    checkout.commit()
    assert "Nothing answers" in await refusal(checkout.root, address=f"{HEAD}:9")
    monkeypatch.setenv("DATABASE_URL", "only here")
    assert "DATABASE_URL" in await refusal(checkout.root, gate={"env": ["DATABASE_URL"]})
    monkeypatch.setenv("RAY_AUTH_TOKEN", "mistyped")
    assert "token" in await refusal(checkout.root)
    checkout.commit({".gitattributes": "*.bin filter=lfs\n", "model.bin": ""})
    assert "model.bin" in await refusal(checkout.root)


async def test_there_is_no_verdict_once_ray_has_ended_our_connection(cluster, checkout):
    hold, commit = Hold(cluster), checkout.commit()

    async def end_the_driver():
        await run_sync(hold.node)
        [driver] = [child for child in psutil.Process().children() if "import drive" in " ".join(child.cmdline())]
        driver.kill()

    async with runner_for(checkout.root, hold.command) as runner, background(end_the_driver):
        for _ in ("in flight", "later"):
            with pytest.raises(CodexWorkerError, match="No connection"):
                await printed(runner, commit)
    until(lambda: not hold.nodes())


def test_a_plan_lands_though_a_node_is_killed_in_the_middle_of_a_gate(cluster, project):
    hold = Hold(cluster)
    files = {"gate.sh": f"if [ -e a.txt ]; then {hold.command}; fi"}
    project.create({"a": [makes("a.txt")]}, gate="sh gate.sh", config="max_attempts = 1", files=files)
    run = project.start("run", "--cluster", ADDRESS, "--json")
    hold.node().kill()
    hold.release()
    assert run.wait() == 0
    assert project.ticked() == ["a"] and project.landed("a.txt")
    assert len(project.turns("a")) == 1
    lines = (project.root.parent / "output.log").read_text().splitlines()
    outcomes = {json.loads(line).get("outcome") for line in lines}
    assert "cancelled" in outcomes and "failed" not in outcomes


def shut_down(node, hold):
    """The gate's processes end first, and the node a moment later."""
    for process in node.running(hold.nap):
        with suppress(psutil.Error):
            process.terminate()
    time.sleep(GRACE_SECONDS / 3)  # the gap is what is tested
    node.kill()


@pytest.mark.parametrize("lose", [shut_down, lambda node, _: node.unplug()], ids=["shut down", "unplugged"])
async def test_the_verdict_comes_from_the_node_that_lives(cluster, checkout, lose):
    hold, watcher, job, lost = Hold(cluster), Watcher(), GateJob(commit=checkout.commit()), []

    async def lose_its_node():
        await run_sync(until, lambda: watcher.printed)
        lost.append(cluster.nodes[watcher.nodes[0]])
        await run_sync(lose, lost[0], hold)
        await run_sync(until, lambda: watcher.printed.count(b"waiting") == 2, 180)
        hold.release()

    async with runner_for(checkout.root, f"{hold.command}; exit 7") as runner, background(lose_its_node):
        report = await runner.run(job, watcher)
    lost[0].kill()
    assert len(set(watcher.nodes)) == 2 and f"No verdict. Node {lost[0].name}: ".encode() in watcher.printed
    assert watcher.results == report.results and "status 7" in report.results[0].output


async def test_a_node_that_hangs_while_ray_thinks_it_well_is_given_up(cluster, checkout):
    commit = checkout.commit()
    async with runner_for(checkout.root, "uname -n; pwd", gate={"timeout": 10}, setup_timeout=10) as runner:
        name, worktree = (await printed(runner, commit)).split()
        for note in Path(worktree).parent.glob("*.json"):  # reading it now blocks, as on a disk that has stalled
            note.unlink()
            os.mkfifo(note)
        with anyio.fail_after(180):
            assert (await printed(runner, commit)).split()[-2] != name


async def test_with_every_node_gone_there_is_no_verdict_until_another_joins(cluster, checkout):
    commit = checkout.commit()
    async with runner_for(checkout.root, "uname -n") as runner:
        for node in cluster.live:
            node.kill()
        with pytest.raises(CodexWorkerError, match="no node to run gates on"):
            await printed(runner, commit)
        [newcomer] = cluster.add()
        with anyio.fail_after(120):
            assert await printed(runner, commit) == f"{newcomer.name}\n"


async def test_a_node_with_another_version_is_named(cluster, checkout):
    checkout.commit()
    other = shutil.copytree(Path(codex_worker.__file__).parent, cluster.folder / "other/codex_worker")
    (other / "gates/newer.py").write_text("NEW = True\n")
    [node] = cluster.add(env={"PYTHONPATH": str(other.parent)})
    try:
        assert (await refusal(checkout.root)).startswith(f"Node {node.name}: its codex-worker is")
    finally:
        node.kill()


def test_doctor_tries_every_node_and_names_each_that_is_refused(cluster, project, monkeypatch):
    monkeypatch.setenv("DB", "here")
    refused = cluster.live
    sound, bare, blind = (cluster.add(env={"DB": value})[0] for value in ("here", "missing", "stale"))
    run = "case $DB in missing) echo no database; exit 1;; here) python3 shop.py;; esac"
    project.create({"a": [makes("a.txt")]}, files={"shop.py": ""})
    config = f'cluster = "{ADDRESS}"\ngates = [{{ name = "test", run = "{run}", env = ["DB"] }}]'
    project.commit({"codex-worker.toml": config})
    try:
        said = project.cw("doctor", expect=1).stdout
    finally:
        for node in (sound, bare, blind):
            node.kill()
    assert all(f"FAIL  Node {node.name}\n        DB, which the config passes through" in said for node in refused)
    assert f"ok    Node {sound.name}: Broken python code fails test" in said
    assert f"FAIL  Node {bare.name}: test on the last commit" in said and "no database" in said
    assert f"FAIL  Node {blind.name}: test passed with every source file broken" in said
