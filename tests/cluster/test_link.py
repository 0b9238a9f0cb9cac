"""The driver's process, with a scripted stand-in for Ray that opens no socket."""

import stat
from pathlib import Path

import pytest

from codex_worker.errors import SetupError
from codex_worker.gates.cluster.link import connect

pytestmark = pytest.mark.anyio

RAY = """
import os
tries = []

def init(address, **options):
    tries.append(address)
    {init}

def nodes():
    return [dict(Alive=True, NodeID="", NodeManagerHostname={name}, Resources=dict(CPU=1))]
"""


@pytest.fixture
def ray_says(tmp_path, monkeypatch):
    """Connect to a Ray whose `init` runs a statement, and return the value of an expression in its process."""

    async def says(expression, init="pass"):
        (tmp_path / "ray.py").write_text(RAY.format(init=init, name=expression))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        async with connect("auto") as link:
            [(_, value, _)] = await link.call("machines")
        return value

    return says


async def test_a_server_that_died_in_the_heads_fork_is_tried_again(ray_says):
    init = "if len(tries) < 3: raise ConnectionAbortedError('RuntimeError: Starting Ray client server failed.')"
    assert await ray_says("len(tries)", init) == 3


async def test_no_other_failure_to_connect_is_tried_again(ray_says):
    with pytest.raises(SetupError, match="refused on try 1"):
        await ray_says("0", "raise ConnectionAbortedError(f'refused on try {len(tries)}')")


async def test_what_ray_prints_fills_no_file_and_blocks_nothing(ray_says):
    assert await ray_says("os.fstat(2).st_size", "print('warning' * 1_000_000, flush=True)") < 1_000_000


async def test_nobody_can_plant_a_module_in_the_folder_that_nodes_import_from(ray_says):
    folder = Path(await ray_says("os.getcwd()"))
    assert not any(place.stat().st_mode & stat.S_IWOTH for place in (folder, *folder.parents))


async def test_auto_starts_no_ray_of_its_own_whatever_the_environment_says(ray_says, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(SetupError, match="'local' is not a Ray address"):
        await ray_says("0")
