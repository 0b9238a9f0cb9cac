"""The front doors for embedders."""

import threading

import anyio
import pytest

import codex_worker
from codex_worker.events import RunEnded, RunStarted, WorkerActed
from codex_worker.testing import Turn
from tests.project import makes


@pytest.mark.anyio
async def test_events_come_by_callback_and_as_a_stream(project, tmp_path, monkeypatch):
    project.create({"A": [makes("a")]})
    heard = []

    async def listener(event):
        heard.append(event)
        raise RuntimeError("a listener's own bug")

    monkeypatch.chdir(project.root)
    orchestrator = codex_worker.Orchestrator(".", on_event=listener)
    monkeypatch.chdir(tmp_path)
    with orchestrator.events() as stream:
        result = await orchestrator.run()
        streamed = [event async for event in stream]
    assert (result.ok, [task.state for task in orchestrator.status()]) == (True, ["done"])
    assert heard == streamed
    assert (type(heard[0]), type(heard[-1])) == (RunStarted, RunEnded)


@pytest.mark.anyio
async def test_a_listener_that_hangs_does_not_stall_the_run(project):
    project.create({"A": [makes("a")]})
    released = threading.Event()
    orchestrator = codex_worker.Orchestrator(project.root, on_event=lambda _: released.wait(), listener_patience=0)
    assert (await orchestrator.run()).ok
    released.set()


@pytest.mark.anyio
async def test_cancelling_a_run_saves_its_work(project):
    project.create({"A": [Turn("touch a"), Turn()]}, gate="sleep 600")
    orchestrator = codex_worker.Orchestrator(project.root)
    async with anyio.create_task_group() as group:
        with orchestrator.events() as stream:
            group.start_soon(orchestrator.run)
            async for event in stream:
                if isinstance(event, WorkerActed) and event.kind == "output":
                    group.cancel_scope.cancel()
    assert (project.saved("a"), project.outcome("A")) == (True, ("pending", None))


def test_a_wrong_option_is_a_setup_error(project):
    project.create({"A": [makes("a")]})
    with pytest.raises(codex_worker.SetupError, match="Did you mean `parallel`"):
        codex_worker.run(project.root, paralel=2)
