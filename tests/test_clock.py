import signal
import subprocess
import sys
import time

import anyio
import pytest

from codex_worker import clock

# It waits for a line, under a limit that is shorter than the time for which it will be stopped.
WAITS = """
import anyio, sys
from codex_worker import clock

async def main():
    async with clock.time_limit(2) as limit:
        print("waiting", flush=True)
        await anyio.wait_readable(0)
        await anyio.sleep(0.3)
    print("expired" if limit.expired else "in time")

anyio.run(main)
"""


@pytest.mark.anyio
async def test_a_limit_ends_its_block_and_can_be_moved():
    async with clock.time_limit(None) as limit:
        limit.restart(0.01)
        await anyio.sleep_forever()
    assert limit.expired

    async with clock.time_limit(0.01) as limit:
        limit.restart(None)
        await anyio.sleep(0.05)
    assert not limit.expired


@pytest.mark.anyio
async def test_an_error_passes_through_as_itself():
    with pytest.raises(KeyError):
        async with clock.time_limit(60):
            raise KeyError


def test_time_spent_stopped_counts_against_nothing():
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WAITS], text=True, **streams) as child:
        assert child.stdout.readline() == "waiting\n"
        child.send_signal(signal.SIGSTOP)
        time.sleep(2.5)  # the stop itself
        child.send_signal(signal.SIGCONT)
        assert child.communicate("\n")[0] == "in time\n"
