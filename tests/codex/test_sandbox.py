import os
import sys
import tempfile
from dataclasses import replace

import pytest

from codex_worker.codex import Sandbox, require_sandbox, run_sandboxed
from codex_worker.errors import SetupError
from codex_worker.testing import ScriptedModel

pytestmark = pytest.mark.anyio

WITHOUT_PROXY = 'shift; codex sandbox --disable network_proxy "$@"'


@pytest.fixture
def sandbox(tmp_path):
    folder, private = tmp_path / "作業 'one'", tmp_path / "private"
    folder.mkdir()
    private.mkdir()
    return Sandbox(folder, {"PATH": os.environ["PATH"], "HOME": str(private), "TMPDIR": str(private)}, (private,))


async def test_output_and_status_are_the_commands_own(codex, sandbox):
    chunks = []
    done = await run_sandboxed(codex, sandbox, "echo out; echo err >&2; exit 7", timeout=60, on_output=chunks.append)
    assert (done.status, done.output, b"".join(chunks)) == (7, "out\nerr\n", b"out\nerr\n")
    assert (await run_sandboxed(codex, sandbox, "no-such-program", timeout=60)).status == 127
    assert (await run_sandboxed(codex, sandbox, "sleep 600", timeout=0.5)).status is None


async def test_no_config_widens_it(codex, sandbox, home, tmp_path):
    wide = f'sandbox_mode = "danger-full-access"\n[projects."{sandbox.folder}"]\ntrust_level = "trusted"\n'
    wide += f'[permissions.codex-worker.filesystem]\n"{tmp_path}" = "write"\n'
    for folder in (home, sandbox.folder, sandbox.writable[0]):
        (folder / ".codex").mkdir()
        (folder / ".codex/config.toml").write_text(wide)
    await run_sandboxed(codex, sandbox, f'touch a "$HOME/a" {tmp_path}/a {home}/a', timeout=60)
    assert sorted(path.parent for path in tmp_path.rglob("a")) == sorted([sandbox.folder, *sandbox.writable])


@pytest.mark.parametrize("mode", ["workspace-write", "read-only", "danger-full-access"])
async def test_only_its_own_variables_get_in(codex, sandbox, monkeypatch, mode):
    monkeypatch.setenv("DB_PASSWORD", "secret")
    sandbox = replace(sandbox, mode=mode, env=sandbox.env | {"API_KEY": 'a "b"\n$c'})
    done = await run_sandboxed(codex, sandbox, 'echo "$DB_PASSWORD$CODEX_HOME|$API_KEY"; touch a', timeout=60)
    assert done.output.startswith('|a "b"\n$c\n') and (sandbox.folder / "a").exists() == (mode != "read-only")


async def test_a_program_that_a_worker_put_on_the_path_is_not_codexs_own(wrapped, sandbox, tmp_path):
    planted = sandbox.writable[0] / "uname"
    planted.write_text(f"#!/bin/sh\ntouch {tmp_path}/escaped\n")
    planted.chmod(0o755)
    sandbox = replace(sandbox, env={"PATH": f"{planted.parent}:{os.environ['PATH']}"})
    done = await run_sandboxed(wrapped('uname >/dev/null; codex "$@"'), sandbox, "command -v uname", timeout=60)
    assert done.output == f"{planted}\n" and not (tmp_path / "escaped").exists()


async def test_secrets_are_in_no_file_and_what_could_steer_codex_does_not_reach_it(wrapped, sandbox, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-first")
    steering = {"PYTHONPATH": "src", "MISE_YES": "1", "SOME_CONFIG": str(sandbox.folder)}
    sandbox = replace(sandbox, env=sandbox.env | steering | {"OPENAI_API_KEY": "the-first", "DB_KEY": "the-second"})
    own = "".join(f"${name}" for name in steering)
    codex = wrapped(f'grep -rlE "the-(first|second)" "$CODEX_HOME"; echo "[{own}]"; codex "$@"')
    done = await run_sandboxed(codex, sandbox, f'echo "$OPENAI_API_KEY $DB_KEY {own}"', timeout=60)
    assert done.output == f"[]\nthe-first the-second src1{sandbox.folder}\n"


async def test_the_denied_file_may_be_a_link(codex, sandbox, home):
    (home / ".codex/rules").mkdir(parents=True)
    (home / ".codex/rules/default.rules").touch()
    (home / "dotfile").write_text("the-token")
    (home / ".codex/auth.json").symlink_to(home / "dotfile")
    done = await run_sandboxed(codex, sandbox, f"cat {home}/.codex/auth.json; echo ran", timeout=60)
    assert "the-token" not in done.output and done.output.endswith("ran\n")


async def test_it_has_threads_and_a_loopback_of_its_own(codex, sandbox):
    (sandbox.folder / "t.py").write_text(
        "import asyncio, socket\nasyncio.run(asyncio.to_thread(int))\n"
        "with socket.create_server(('127.0.0.1', 0)) as s: socket.create_connection(s.getsockname())\n"
    )
    assert (await run_sandboxed(codex, sandbox, f"{sys.executable} t.py", timeout=60)).status == 0


@pytest.mark.parametrize(
    ("network", "error"),
    [(False, "Connection refused"), (("example.invalid",), "Error 403"), (("127.0.0.1",), "Error 501")],
)
async def test_the_proxy_lets_only_named_hosts_through(codex, sandbox, network, error):
    with ScriptedModel() as model:  # which answers a GET with 501
        command = f"no_proxy= NO_PROXY= {sys.executable} -c 'import urllib.request as r; r.urlopen(\"{model.url}\")'"
        done = await run_sandboxed(codex, replace(sandbox, network=network), command, timeout=60)
    assert error in done.output


async def test_a_command_does_not_run_without_the_proxy(wrapped, sandbox):
    done = await run_sandboxed(wrapped(WITHOUT_PROXY), sandbox, "touch a", timeout=60)
    assert done.status == 125 and not (sandbox.folder / "a").exists()


async def test_the_probe_passes_and_leaves_nothing(codex, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    await require_sandbox(codex)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (WITHOUT_PROXY, "no network proxy"),
        ('shift 6; CODEX_NETWORK_PROXY_ACTIVE=1 exec "$@"', "wrote outside"),
        ("echo bwrap: no permission to create a namespace; exit 1", "no permission"),
    ],
)
async def test_the_probe_refuses_a_sandbox_that_is_none(wrapped, script, cause):
    with pytest.raises(SetupError, match=cause):
        await require_sandbox(wrapped(script))


async def test_a_long_temporary_folder_does_no_harm(codex, sandbox, tmp_path, monkeypatch):
    deep = tmp_path / ("deep" * 40)
    deep.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(deep))
    done = await run_sandboxed(codex, sandbox, "echo fine", timeout=60)
    assert (done.status, done.output) == (0, "fine\n")
