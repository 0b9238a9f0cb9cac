"""An embedding PM, with only the library."""

import re
from pathlib import Path

import anyio
import pytest

import codex_worker
from codex_worker import Orchestrator
from codex_worker.cli.app import app
from tests.project import makes

pytestmark = pytest.mark.anyio

MANUAL = (Path(__file__).parents[2] / "docs" / "library.md").read_text()


def test_each_command_has_its_method_and_each_method_is_in_the_manual():
    commands = {command.name or command.callback.__name__ for command in app.registered_commands} - {"demo"}
    methods = {name for name in dir(Orchestrator) if not name.startswith("_")}
    assert commands <= methods
    assert [name for name in methods if not re.search(rf"[` .]{name}\(", MANUAL)] == []


def test_every_public_name_can_be_imported():
    assert all(getattr(codex_worker, name) for name in codex_worker.__all__)


async def test_the_manuals_pm_reviews_a_chain_to_its_end(project, monkeypatch):
    project.create({"T1": [makes("a", "TODO"), makes("a", "whole")], "T2": [makes("b")]}, tags={"T2": "depends:T1"})
    example = re.search(r"## In an agent.*?```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    scope = {"codex_worker": codex_worker}
    exec("async def manage():\n" + re.sub(r"(?m)^", "    ", example), scope)
    monkeypatch.chdir(project.root)
    await scope["manage"]()
    assert project.ticked() == ["T1", "T2"] and project.git("show", "main:a") == "whole"


async def test_a_run_can_be_looked_at_before_during_and_after(project):
    project.create({"T1": [makes("a")], "T2": [makes("b")]}, gate="true", tags={"T2": "by:human"})
    orchestrator = Orchestrator(project.root, review="pm")
    preview = await orchestrator.preview()
    assert [task.id for task in preview.tasks] == ["T1"] == [task.id for task in orchestrator.plan().selected]
    assert ([task.id for task in preview.left_out], preview.config.review) == (["T2"], "pm")
    assert (await orchestrator.wait()).kind == "idle"

    assert (await orchestrator.run()).exit_status == 3
    details = await orchestrator.show("T1")
    assert "+made" in details.diff and "script <T1>" in details.task.body
    assert (details.round, details.changes_since, orchestrator.run_status().state) == (1, None, "ended")
    assert ((await orchestrator.open("T1")).path / "a").read_text() == "made\n"

    assert (await orchestrator.approve(details.ref)).ok
    first, second = orchestrator.logs("T1")
    assert "turn_started" in {event.type for event in first.events()} - {event.type for event in second.events()}
    assert "+made" in (await orchestrator.report()).diffs["T1"]
    assert (await orchestrator.check("main~", "main")).exit_status == 0
    assert (await orchestrator.clean()).worktrees > 0


async def test_waiting_leaves_the_event_loop_free_for_the_run(project):
    project.create({"T1": [makes("a")]})
    orchestrator = Orchestrator(project.root)
    async with anyio.create_task_group() as group:
        with orchestrator.events() as events:
            group.start_soon(orchestrator.run)
            await events.receive()
        news = await orchestrator.wait()
    assert news.kind == "done" and news.tasks[0].landed == project.git("rev-parse", "main")
