"""Scripts stand in for the system's programs, so that no test touches the real power settings."""

import os
from types import SimpleNamespace

import anyio
import psutil
import pytest

from codex_worker import awake
from tests.support import until

pytestmark = pytest.mark.anyio


@pytest.fixture
def system(tmp_path, monkeypatch):
    def imitate(platform, program, script):
        (tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / program).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setattr(awake, "sys", SimpleNamespace(platform=platform))
        monkeypatch.setattr(awake, "SYSTEMD_FOLDER", tmp_path)

    return imitate


@pytest.mark.parametrize(
    ("platform", "program", "refused", "granted"),
    [
        ("darwin", "caffeinate", "nothing", "-i"),
        ("linux", "systemd-inhibit", "nothing", "--what=idle:sleep"),
        ("linux", "systemd-inhibit", ":sleep", "--what=idle"),
    ],
)
async def test_the_machine_is_kept_awake_for_the_block(system, tmp_path, platform, program, refused, granted):
    held = tmp_path / "held"
    system(platform, program, f'case "$*" in *{refused}*) exit 1;; esac; echo $$ "$*" >{held}.; mv {held}. {held}; cat')
    async with awake.keep_awake():
        await anyio.to_thread.run_sync(until, held.exists)
        pid, *arguments = held.read_text().split()
        assert granted in arguments and psutil.pid_exists(int(pid))
    assert not psutil.pid_exists(int(pid))


async def test_a_refusal_fails_nothing(system, tmp_path):
    system("darwin", "caffeinate", f"touch {tmp_path}/asked; exit 1")
    async with awake.keep_awake():
        assert await anyio.to_thread.run_sync(until, (tmp_path / "asked").exists)
