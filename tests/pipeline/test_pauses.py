"""The circuit breaker, and which errors of a provider open it."""

import time
from types import SimpleNamespace

import anyio
import pytest

from codex_worker.codex import Fault
from codex_worker.options import RunOptions
from codex_worker.pipeline import pauses
from codex_worker.pipeline.pauses import CircuitBreaker, Stop, Stopped
from codex_worker.pipeline.provider import Provider, backoff
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task.transitions import Limits
from codex_worker.store import Store

pytestmark = pytest.mark.anyio

DOWN = Fault("outage", "down")


@pytest.fixture
async def run(tmp_path):
    with Store(tmp_path, create=True) as store:
        state = RunState(store, store.begin_run(RunOptions(), "main"), Limits(), lambda _: None)
        stop = Stop(state)
        yield SimpleNamespace(store=store, stop=stop, breaker=CircuitBreaker("model", 3600, state, stop))


@pytest.fixture
def moment(monkeypatch):
    """The time, which stands still until the test moves it."""
    moment = SimpleNamespace(now=time.time())
    monkeypatch.setattr(pauses, "time", SimpleNamespace(time=lambda: moment.now))
    monkeypatch.setattr(pauses, "clock", SimpleNamespace(now=lambda: moment.now))
    return moment


async def test_the_intervals_grow_to_a_quarter_of_an_hour_and_end_at_max_wait(run, moment):
    intervals = []
    while run.breaker.failed("down") or not run.stop.reason:
        assert run.store.run().pauses == (run.breaker.pause,)
        intervals.append(round(run.breaker.pause.next_try - moment.now))
        moment.now = run.breaker.pause.next_try
    assert intervals == [2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900, 778]
    with pytest.raises(Stopped):
        async with run.breaker.attempt():
            pytest.fail("it was let through")


async def test_a_known_reset_is_not_slept_through(run, moment):
    for _ in range(5):
        run.breaker.failed("spent", resets_at=moment.now + 1000)
        moment.now = run.breaker.pause.next_try
    run.breaker.failed("spent", resets_at=moment.now + 10)
    assert run.breaker.pause.next_try == moment.now + 11


async def test_calls_that_were_under_way_as_the_pause_began_do_not_lengthen_it(run, moment):
    for _ in range(8):
        run.breaker.failed("down")
    assert run.breaker.pause.next_try == moment.now + 2


async def test_one_probe_at_a_time_in_turn_and_its_success_frees_all(run, monkeypatch):
    monkeypatch.setattr(pauses, "FIRST_INTERVAL", 0)
    breaker, probes, inside = run.breaker, [], set()
    breaker.failed("down")

    async def caller(name):
        while True:
            async with breaker.attempt():
                if not breaker.pause:
                    return
                inside.add(name)
                await anyio.wait_all_tasks_blocked()
                assert inside == {name}
                inside.clear()
                probes.append(name)
                breaker.succeeded() if len(probes) == 4 else breaker.failed("down")

    async with anyio.create_task_group() as group:
        for name in "abc":
            group.start_soon(caller, name)
    assert (set(probes), run.store.run().pauses) == (set("abc"), ())


async def test_a_probe_that_is_cancelled_hands_on_its_turn(run, monkeypatch):
    monkeypatch.setattr(pauses, "FIRST_INTERVAL", 0)
    run.breaker.failed("down")
    with anyio.CancelScope() as scope:
        async with run.breaker.attempt():
            scope.cancel()
            await anyio.sleep_forever()
    async with run.breaker.attempt():
        assert run.breaker.pause


def provider_of(run, logged_in=True):
    async def is_logged_in():
        return logged_in

    return Provider(run.breaker, is_logged_in)


async def test_an_error_is_one_tasks_own_once_another_has_succeeded_between(run):
    provider = provider_of(run)
    assert [await provider.failed("A", DOWN) for _ in range(3)] == ["pause"] * 3
    provider.completed("B")
    assert [await provider.failed("A", DOWN) for _ in range(2)] == ["outage"] * 2
    assert not run.breaker.pause
    assert [await provider.failed(key, DOWN) for key in "BA"] == ["pause"] * 2
    assert [backoff(outages) for outages in (1, 2, 3, 20)] == [1, 2, 4, 120]


@pytest.mark.parametrize(
    ("kind", "logged_in", "stops"),
    [
        ("quota", True, False),
        ("login", True, False),
        ("login", False, True),
        ("no_credit", True, True),
        ("refused", True, True),
    ],
)
async def test_what_waiting_cannot_cure_stops_the_run_at_once(run, kind, logged_in, stops):
    assert await provider_of(run, logged_in).failed("A", Fault(kind, "Refused.")) == "pause"
    assert bool(run.stop.reason) == stops
