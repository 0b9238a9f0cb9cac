"""Other shells and systems, as far as Linux can imitate them."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from codex_worker import processes
from codex_worker.codex import Confinement, check_settings, quirks, remedies, require_sandbox, run_sandboxed
from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.testing import Turn
from codex_worker.testing.fixtures import OnBench

NO_NAMESPACES = 'echo "bwrap: No permissions to create a new namespace" >&2; exit 1'
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="imitates another system on Linux")


def in_shell(shell, command):
    """A turn whose command Codex runs with that shell."""
    assert shutil.which(shell), f"Install {shell}."
    return Turn(js=f"text((await tools.exec_command({{cmd: {command!r}, shell: {shutil.which(shell)!r}}})).output)")


class TestQuirks(OnBench):
    async def test_zsh_writes_a_here_document(self, bench):
        await bench.play(in_shell("zsh", "cat > a <<END\n$ZSH_NAME\nEND"))
        assert (bench.sandbox.folder / "a").read_text() == "zsh\n"

    @pytest.mark.parametrize("shell", ["bash", "zsh"])
    async def test_no_program_is_told_of_a_proxy_that_lets_nothing_through(self, bench, codex, shell):
        command = 'echo "[$NODE_USE_ENV_PROXY$ALL_PROXY$http_proxy$PIP_PROXY$BASH_ENV$ZDOTDIR]"'
        await bench.play(in_shell(shell, command))
        assert "[]" in bench.seen.output
        assert (await run_sandboxed(codex, bench.sandbox, command, timeout=60)).output == "[]\n"

    @pytest.mark.skipif(not shutil.which("node"), reason="needs Node; the warning comes with version 22")
    @pytest.mark.parametrize(("network", "uses_proxy"), [(False, "undefined"), (("example.invalid",), "1")])
    async def test_node_starts_in_silence(self, bench, codex, network, uses_proxy):
        sandbox = replace(bench.sandbox, network=network)
        done = await run_sandboxed(codex, sandbox, "node -p process.env.NODE_USE_ENV_PROXY", timeout=60)
        assert done.output == f"{uses_proxy}\n"

    @pytest.mark.toolchains
    @pytest.mark.parametrize("settings", [".npmrc", ".yarnrc"])
    async def test_yarn_runs_below_a_hidden_settings_file(self, bench, codex, home, settings):
        (home / settings).write_text('_authToken="made-up"\n')
        (folder := home / "cache/project").mkdir(parents=True)
        (folder / "package.json").write_text(json.dumps({"scripts": {"test": f"! cat {home / settings}"}}))
        done = await run_sandboxed(codex, replace(bench.sandbox, folder=folder), "yarn test", timeout=60)
        assert done.status == 0 and "cat: " in done.output, done.output

    async def test_on_macos_temporary_files_go_to_the_private_folder(self, bench, codex, monkeypatch):
        monkeypatch.setattr(quirks, "sys", SimpleNamespace(platform="darwin"))
        private = bench.sandbox.env["TMPDIR"]
        (apples := bench.root / "bin/mktemp").parent.mkdir()
        only_with_a_template = f'case "$*" in *XXX) exec {shutil.which("mktemp")} "$@";; esac; exit 1'
        apples.write_text(f"#!/bin/sh\n{only_with_a_template}\n")
        apples.chmod(0o755)
        sandbox = replace(bench.sandbox, env=bench.sandbox.env | {"PATH": f"{apples.parent}:{os.environ['PATH']}"})

        command = 'mktemp && mktemp -d && mktemp -dt mine && mktemp own.XXXXXX && echo "$xcrun_db"'
        done = await run_sandboxed(codex, sandbox, command, timeout=60)
        names = [line.rpartition(".")[0] or line for line in done.output.splitlines()[:4]]
        assert names == [f"{private}/tmp", f"{private}/tmp", f"{private}/mine", "own"]
        assert done.output.endswith(f"{private}/xcrun_db\n")
        assert (await bench.play(Turn(), sandbox=sandbox)).fault is None


@pytest.mark.parametrize("error", [OSError, SystemError, psutil.AccessDenied])
def test_a_process_whose_environment_macos_withholds_is_passed_over(monkeypatch, error):
    def refuse(_):
        raise error

    monkeypatch.setattr(psutil.Process, "environ", refuse)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other, processes.owned_by("a run"):
        assert other.poll() is None


@linux_only
class TestWithoutNamespaces(OnBench):
    @pytest.mark.parametrize(
        ("files", "remedy"),
        [
            ({".dockerenv": "", "proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1"}, "seccomp=unconfined"),
            ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "apparmor_parser"),
            ({"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl -w user.max_user_namespaces"),
            ({}, 'sandbox = "container"'),
        ],
    )
    async def test_the_remedy_is_that_of_the_system(self, bench, wrapped, monkeypatch, files, remedy):
        monkeypatch.setattr(remedies, "SYSTEM_ROOT", bench.root)
        for name, text in files.items():
            (bench.root / name).parent.mkdir(parents=True, exist_ok=True)
            (bench.root / name).write_text(text)
        with pytest.raises(SetupError, match=remedy) as raised:
            await require_sandbox(wrapped(NO_NAMESPACES))
        assert "Update Codex" not in str(raised.value)

    async def test_inside_claude_codes_sandbox_one_line_says_what_to_do(self, bench, wrapped, monkeypatch):
        monkeypatch.setenv("SANDBOX_RUNTIME", "1")
        panics = wrapped("echo thread main panicked >&2; exit 101")
        for check in (require_sandbox(panics), check_settings(panics, [])):
            with pytest.raises(SetupError, match=r"^Codex cannot run inside Claude Code.*excludedCommands.*$"):
                await check

    async def test_a_container_can_be_declared_the_sandbox(self, bench, wrapped, monkeypatch):
        config = Config(sandbox="container")
        await require_sandbox(wrapped(NO_NAMESPACES), config)
        monkeypatch.setenv("DB_PASSWORD", "of-the-host")
        sandbox = Confinement(bench.checkout, config).apply(bench.sandbox)
        done = await run_sandboxed(wrapped(NO_NAMESPACES), sandbox, 'echo "ran$DB_PASSWORD"', timeout=60)
        assert done.output == "ran\n"
