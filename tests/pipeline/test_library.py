"""The front doors for embedders."""

import threading
from contextlib import asynccontextmanager

import anyio
import pytest

import codex_worker
from codex_worker.events import RunEnded, RunStarted, WorkerActed
from codex_worker.testing import Turn
from tests.project import AGENTS, makes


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


class OwnBackend:
    """Its worker is a function of the prompt and the worktree."""

    def __init__(self, work):
        self._work = work

    @asynccontextmanager
    async def session(self, worker):
        yield OwnSession(self._work, worker.sandbox.folder)


class OwnSession:
    def __init__(self, work, folder):
        self._work, self._folder = work, folder

    async def turn(self, prompt, output_schema, progress):
        progress.in_thread("a-thread")
        self._work(prompt, self._folder)
        progress.said(f"AGENTS_SUMMARY: read | HASH:{codex_worker.agents_hash(AGENTS)}\nDid it.\nSTATUS: done")

    async def steer(self, text):
        return False


def test_a_backend_of_ones_own_does_the_turns_and_its_exception_fails_one_task(project):
    def work(prompt, folder):
        if "<Breaks>" in prompt:
            (folder / "half").touch()
            raise KeyError("a backend's own bug")
        (folder / "fine").touch()

    project.create({"Breaks": [], "After": [], "Fine": []}, tags={"After": "depends:Breaks"})
    result = project.run(backend=OwnBackend(work), parallel=1, expect=1)
    assert [(task.state, task.reason) for task in result.tasks] == [
        ("failed", "internal_error"),
        ("blocked", "dependency"),
        ("done", None),
    ]
    assert (project.landed("fine"), project.saved("half")) == (True, True)
    with project.store() as store:
        [log] = store.log_folder(result.run.id).iterdir()
    assert log.name in result.tasks[0].detail and "Traceback" not in result.tasks[0].detail
    assert "Traceback" in log.read_text() and "a backend's own bug" in log.read_text()


def test_a_read_only_worker_that_gets_past_its_sandbox_fails(project):
    project.create({"A": []}, config='roles.default.sandbox = "read-only"')
    project.run(backend=OwnBackend(lambda _, folder: (folder / "a").touch()), expect=1)
    assert (project.outcome("A"), project.landed("a"), project.ticked()) == (("failed", "suspect"), False, [])
