"""A node's jobs. Ray only carries these calls, so none is needed here."""

import pytest

from codex_worker.config import Config, Gate
from codex_worker.gates import GateJob, GateReport
from codex_worker.gates.cluster.node import Node
from codex_worker.gates.cluster.sending import send
from codex_worker.gates.cluster.spec import ProjectSpec
from codex_worker.repo.repository import Repository

pytestmark = pytest.mark.anyio


@pytest.fixture
async def start(project):
    """Start a command as job 0 of a node."""
    commit = project.commit()
    repo, node = await Repository.open(project.root), Node()
    await node.open(await ProjectSpec.of(repo, Config(), []))
    await send(repo, commit, node.mirror)

    async def start(command):
        await node.start(0, GateJob(commit=commit, extra=(Gate(name="test", run=command),)))

    start.node = node
    return start


async def test_a_finished_job_is_forgotten(start):
    await start("true")
    while not any(isinstance(event, GateReport) for event in await start.node.poll(0)):
        pass
    assert await start.node.poll(0) == []


async def test_a_stopped_job_is_forgotten(start):
    await start("sleep 100")
    await start.node.stop(0, True)
    assert await start.node.poll(0) == []


async def test_a_stop_that_overtakes_its_start_keeps_the_job_from_running(start):
    await start.node.stop(0, False)
    await start("sleep 100")
    assert await start.node.poll(0) == []


@pytest.mark.parametrize(("registry", "gets_the_login"), [("mirror.invalid", True), ("other.invalid", False)])
async def test_a_login_reaches_only_the_registry_that_the_checkout_names(
    project, monkeypatch, registry, gets_the_login
):
    monkeypatch.setenv("NPM_TOKEN", "made-up")
    project.commit({".npmrc": "registry=https://mirror.invalid\n"})
    repo, node = await Repository.open(project.root), Node()
    config = Config(setup='test "$NPM_TOKEN" = made-up', setup_env=["NPM_TOKEN"])
    await node.open(await ProjectSpec.of(repo, config, [Gate(name="test", run="true")]))
    commit = project.commit({".npmrc": f"registry=https://{registry}\n", "a": ""})
    await send(repo, commit, node.mirror)
    await node.start(0, GateJob(commit=commit))
    while not (reports := [event for event in await node.poll(0) if isinstance(event, GateReport)]):
        pass
    assert reports[0].green is gets_the_login
