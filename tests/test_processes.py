import os
import subprocess
import sys

import anyio
import psutil
import pytest

from codex_worker import processes
from codex_worker.logs import KEPT_BYTES, MAX_LOG_BYTES, Log
from tests.support import until

pytestmark = pytest.mark.anyio


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def sh(script, tmp_path, **more):
    return await processes.run(["sh", "-c", script], cwd=tmp_path, env=os.environ, **more)


async def test_a_background_child_neither_delays_nor_outlives_the_command(tmp_path):
    done = await sh("sleep 600 & echo $!; exit 3", tmp_path)
    assert done.status == 3
    until(lambda: is_gone(int(done.output)))


async def test_a_command_that_never_ends_is_stopped(tmp_path):
    assert (await sh("yes", tmp_path, timeout=0.2)).status is None


async def test_what_left_the_group_ends_with_a_command_that_is_cut_short(tmp_path):
    said = []

    def cut_short(data):
        said.append(data)
        scope.cancel()

    with anyio.CancelScope() as scope:
        await sh("setsid sh -c 'echo $$; exec sleep 600' & wait", tmp_path, on_output=cut_short)
    until(lambda: is_gone(int(said[0])))


async def test_endless_output_keeps_its_start_and_end_within_bounds(tmp_path):
    with Log(tmp_path / "log") as log:
        done = await sh("echo first; yes | head -c 20000000; echo last", tmp_path, on_output=log.write)
    for text, limit in ((done.output, 0), ((tmp_path / "log").read_text(), MAX_LOG_BYTES)):
        assert text.startswith("first")
        assert text.endswith("last\n")
        assert len(text) < limit + 2 * KEPT_BYTES + 100


async def test_a_child_that_left_its_group_is_ended_with_its_owner(tmp_path):
    daemon = "import subprocess; print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"
    with processes.owned_by(tmp_path):
        pid = int((await processes.run([sys.executable, "-c", daemon], cwd=tmp_path, env=os.environ)).output)
        assert not is_gone(pid)
    until(lambda: is_gone(pid))


@pytest.mark.parametrize("child", ["sleep 600", "setsid sleep 600"])
def test_children_die_when_we_are_killed(tmp_path, child):
    program = f"""
import anyio, os, pathlib
from codex_worker import processes
argv, tell = ["sh", "-c", "{child} & echo $!; wait"], lambda data: os.write(1, data)
anyio.run(lambda: processes.run(argv, cwd=pathlib.Path(), env=os.environ, on_output=tell))
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        grandchild = int(parent.stdout.readline())
        until(lambda: psutil.Process(grandchild).name() == "sleep")
        parent.kill()
    until(lambda: is_gone(grandchild))
