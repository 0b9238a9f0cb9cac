import sys

import anyio
import psutil
import pytest

from codex_worker.config import Gate
from codex_worker.gates import GateJob, LocalGates
from codex_worker.gates.runner import Unwatched

pytestmark = pytest.mark.anyio


class Notes(Unwatched):
    def __init__(self):
        self.events, self.printed = [], b""

    def started(self, gate, node):
        self.events.append(f"{gate} started")

    def output(self, data):
        self.printed += data

    def ended(self, result):
        self.events.append(f"{result.name} {'passed' if result.passed else 'failed'}")


async def test_a_run_goes_on_after_a_failure(gated):
    gated.commit({"a.txt": "a"})
    gates = "test -e a.txt", "echo broke-$((6*7)); exit 3", "true"
    report = await gated.check(*gates)
    assert [result.passed for result in report.results] == [True, False, True]
    assert report.failing == {"gate2"}
    assert "broke-42" in report.results[1].output and "status 3" in report.results[1].output


async def test_gates_see_the_commit_and_not_the_checkout(gated):
    gated.commit({"a.txt": "committed"})
    gated.write({"a.txt": "typing", "new.txt": ""})
    await gated.passes("grep committed a.txt && ! test -e new.txt")


async def test_a_gate_that_changes_a_tracked_file_fails_and_helps_no_later_gate(gated):
    gated.commit({"a.txt": "bad"})
    report = await gated.check("echo good > a.txt", "grep good a.txt")
    assert report.failing == {"gate1", "gate2"}
    assert report.results[0].changed == ("a.txt",)
    assert report.results[0].output.split("\n")[0].endswith("changed: a.txt")


async def test_a_gate_that_overruns_is_stopped(gated):
    gated.commit()
    [result] = (await gated.check({"run": "sleep 100", "timeout": 0.5})).results
    assert result.timed_out and "`timeout`" in result.output


async def test_a_runner_with_no_gates_runs_those_of_a_job(gated):
    job = GateJob(commit=gated.commit({"a.txt": ""}), extra=(Gate(name="verify", run="! test -e a.txt"),))
    _, environment = await gated.environment(gates=[])
    assert (await LocalGates(environment, []).run(job, Unwatched())).failing == {"verify"}


async def test_the_watcher_follows_the_setup_and_each_gate(gated):
    job, notes = GateJob(commit=gated.commit()), Notes()
    await (await gated.runner("echo two", "false", setup="echo one")).run(job, notes)
    assert notes.events == [
        *("setup started", "setup passed", "gate1 started", "gate1 passed", "gate2 started", "gate2 failed")
    ]
    assert notes.printed.endswith(b"one\ntwo\n")


async def test_cancelling_ends_the_gate_and_frees_its_worktree(gated):
    job, notes = GateJob(commit=gated.commit()), Notes()
    runner = await gated.runner("echo running; sleep 98.765")
    with anyio.CancelScope() as scope:
        notes.output = lambda _: scope.cancel()
        await runner.run(job, notes)
    with anyio.fail_after(30):
        while any(process.info["cmdline"] == ["sleep", "98.765"] for process in psutil.process_iter(["cmdline"])):
            await anyio.lowlevel.checkpoint()
    await gated.passes('test "${PWD##*/}" = gate-1')


async def test_the_fingerprint_follows_all_that_decides_a_result(gated, monkeypatch):
    gated.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})

    async def fingerprint(run="true", **settings):
        return (await gated.runner({"run": run, "env": ["MODE"]}, **settings)).fingerprint

    seen = [await fingerprint(), await fingerprint("false"), await fingerprint(setup="true")]
    monkeypatch.setenv("UNRELATED", "1")
    assert await fingerprint(parallel=9) == seen[0]
    for change in (lambda: monkeypatch.setenv("MODE", "1"), *(lambda v=v: gated.write({".env": v}) for v in "ab")):
        change()
        seen.append(await fingerprint())
    assert len(set(seen)) == len(seen)


async def test_gates_that_share_the_host_run_one_at_a_time_unless_told(gated):
    assert (await gated.runner("true")).slots >= (1 if sys.platform == "darwin" else 2)
    assert (await gated.runner({"run": "true", "network": True})).slots == 1
    assert (await gated.runner({"run": "true", "sandbox": False}, gate_jobs=5)).slots == 5


@pytest.mark.parametrize(
    ("name", "run", "expected"),
    [
        *((name, "check", True) for name in ("lint", "eslint", "cargo-fmt", "format:check", "linters")),
        *((name, "check", False) for name in ("blackbox", "formats", "build-node-packages/style", "lint-types")),
        ("black-box", "npx jest", False),
    ],
)
def test_which_gates_are_named_for_style(name, run, expected):
    assert Gate(name=name, run=run).is_named_for_style is expected
