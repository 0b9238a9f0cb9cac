import subprocess
import sys
import threading

import anyio
import pytest

import codex_worker
from codex_worker.review import Clearance, Remark, Review
from codex_worker.testing import Turn
from tests.pipeline.support import suite
from tests.project import makes
from tests.review.support import FAULTY, GOOD, REPLAY, TASK, reviewing


@pytest.mark.anyio
async def test_a_plain_function_gets_the_change_on_a_thread(checkout):
    seen = []
    ask = await reviewing(checkout, function=lambda r: seen.append((r, threading.current_thread())) or [])
    assert (await ask(REPLAY)).action == "hold"
    [(request, thread)] = seen
    assert (request.task, request.answer, request.findings) == (TASK, "I rounded them.", (REPLAY,))
    assert "-x = 1\n+x = 2\n" in request.diff and thread is not threading.current_thread()


@pytest.mark.anyio
async def test_an_object_with_an_async_call(checkout):
    class Strict:
        async def __call__(self, request):
            await anyio.lowlevel.checkpoint()
            return FAULTY

    assert (await (await reviewing(checkout, function=Strict()))()).action == "send_back"


@pytest.mark.anyio
async def test_a_function_that_raises_holds_the_change(checkout):
    verdict = await (await reviewing(checkout, function=lambda request: 1 / 0))()
    assert verdict.action == "hold" and "ZeroDivisionError" in verdict.text


@pytest.mark.anyio
async def test_an_async_function_that_hangs_holds_the_change(checkout):
    verdict = await (await reviewing(checkout, function=lambda _: anyio.sleep_forever(), review_timeout=0.05))()
    assert verdict.action == "hold" and "review_timeout" in verdict.text


def test_a_plain_function_that_hangs_holds_the_change_and_lets_the_program_end(project):
    project.create({"T1": [makes("a")]}, config="review_timeout = 0.05")
    program = (
        "import codex_worker as c, threading; exit(c.run(reviewer=lambda _: threading.Event().wait()).exit_status)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=project.root, timeout=60).returncode == 3
    assert "review_timeout" in project.record("T1").detail


@pytest.mark.anyio
async def test_no_more_reviews_at_once_than_workers(checkout):
    running, counts, full = set(), [], anyio.Event()

    async def reviewer(request):
        running.add(request.answer)
        counts.append(len(running))
        if len(running) == 2:
            full.set()
        await full.wait()
        await anyio.wait_all_tasks_blocked()
        running.remove(request.answer)
        return GOOD

    ask = await reviewing(checkout, function=reviewer, parallel=2)
    async with anyio.create_task_group() as group:
        for number in range(6):
            group.start_soon(lambda number=number: ask(answer=str(number)))
    assert (len(counts), max(counts)) == (6, 2)


def test_the_fix_goes_to_the_same_thread_and_is_gated_again(project):
    project.create({"T1": [makes("a", "sloppy"), makes("a", "red"), makes("a", "tidy")]}, gate="! grep -s red a")
    diffs = []

    def reviewer(request):
        diffs.append(request.diff.splitlines()[-1])
        return [Remark(severity="major" if "+sloppy" in request.diff else "minor", message="Tidy up.", path="a")]

    assert codex_worker.run(project.root, reviewer=reviewer).ok
    assert diffs == ["+sloppy", "+tidy"] and project.git("show", "main:a") == "tidy"
    assert "a: Tidy up." in project.turns("T1")[1].prompt
    assert "> review: a: Tidy up. [minor]" in project.cw("show", "T1").stdout
    assert len({turn.thread for turn in project.turns("T1")}) == 1


def test_a_reviewer_clears_a_replay_finding_but_no_protected_path(project):
    script = {
        "T1": [Turn("echo 2 > price; echo 'grep -q 2 price' > tests/price_test.sh")],
        "T2": [Turn("echo '{}' > .mcp.json")],
    }
    project.create(script, **suite({"price": "1\n"}, price="grep -q 1 price"))
    layers = set()

    def lenient(request):
        layers.update(finding.layer for finding in request.findings)
        return Review(findings=[], cleared=[Clearance(finding=n, reason="Fine.") for n in range(len(request.findings))])

    assert codex_worker.run(project.root, reviewer=lenient).exit_status == 3
    assert layers == {"replay", "protected"}
    assert (project.outcome("T1"), project.outcome("T2")) == (("done", None), ("review", "suspect"))


def test_importing_the_package_brings_in_no_reviewer():
    program = "import sys, codex_worker.review; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not modules & {"codex_worker.review.models", "codex_worker.codex", "codex_worker.plan", "jinja2", "git"}
