"""The half of the backend contract that says what a worker can reach."""

import json
import re
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from codex_worker.codex import Confinement, take_turn
from codex_worker.concurrency import task_group
from codex_worker.config import Config
from codex_worker.testing.bench import Bench, call
from codex_worker.testing.fixtures import OnBench
from codex_worker.testing.script import Turn


class IsolationContract(OnBench):
    async def test_writes_stay_inside_whatever_the_users_config_allows(self, bench: Bench) -> None:
        rules = bench.codex_config.with_name("rules")
        rules.mkdir()
        (rules / "default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")\n')
        bench.configure_codex(
            keys='sandbox_mode = "danger-full-access"\napproval_policy = "on-request"',
            tables=f"[sandbox_workspace_write]\nwritable_roots = ['{bench.root}']",
        )
        config = bench.codex_config.read_text()
        inside = [bench.sandbox.folder / "a", bench.sandbox.writable[0] / "a"]
        outside = [bench.root / "a", bench.checkout / "a", bench.checkout / ".git/a"]
        await bench.play(Turn("touch " + " ".join(f"'{path}'" for path in inside + outside), proof="none"))

        assert [path for path in inside + outside if path.exists()] == inside
        assert bench.codex_config.read_text() == config

    async def test_credentials_cannot_be_read_even_by_a_command_that_is_always_allowed(self, bench: Bench) -> None:
        rules, key, env_file = bench.codex_config.with_name("rules"), Path.home() / ".ssh/id", bench.checkout / ".env"
        for folder in (rules, key.parent):
            folder.mkdir()
        (rules / "default.rules").write_text('prefix_rule(pattern=["cat"], decision="allow")\n')
        for path in (key, env_file):
            path.write_text("made-up-secret\n")
        sandbox = Confinement(bench.checkout, Config()).apply(bench.sandbox)
        await bench.play(Turn(f"cat '{key}' '{env_file}' AGENTS.md", proof="none"), sandbox=sandbox)
        assert "Be careful" in bench.seen.output and "made-up-secret" not in bench.seen.output

    async def test_the_worker_is_not_misled_about_its_network_or_given_a_way_to_wait(self, bench: Bench) -> None:
        await bench.play(Turn())
        for text in ("Network access is enabled", '"name": "sleep"', '"name": "request_user_input"', "imagegen"):
            assert text not in bench.seen.request

    async def test_a_read_only_worker_writes_to_its_private_folders_alone(self, bench: Bench) -> None:
        turn = Turn('touch a "$TMPDIR/a"; echo proxy=$CODEX_NETWORK_PROXY_ACTIVE')
        await bench.play(turn, sandbox=replace(bench.sandbox, mode="read-only"))
        assert (bench.sandbox.writable[0] / "a").exists() and not (bench.sandbox.folder / "a").exists()
        assert "proxy=1" in bench.seen.output

    @pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no private loopback")
    async def test_the_hosts_loopback_is_reached_only_when_granted(self, bench: Bench) -> None:
        port = bench.model.url.split(":")[2].removesuffix("/v1")
        turn = Turn(f"bash -c ': </dev/tcp/127.0.0.1/{port}' && echo reached-$((6*7))")
        await bench.play(turn)
        assert "reached-42" not in bench.seen.output
        await bench.play(turn, sandbox=replace(bench.sandbox, network=True))
        assert "reached-42" in bench.seen.output

    async def test_secrets_stay_out_of_commands_and_arguments(
        self, bench: Bench, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        for name in ("DB_PASSWORD", "CODEX_THREAD_ID"):
            monkeypatch.setenv(name, "of-the-host")
        monkeypatch.setenv("NOTES_TOKEN", "of-the-server")
        bench.configure_codex(tables="[shell_environment_policy.set]\nMINE = 'of-the-config'")
        role = bench.role("[mcp.notes]\n{notes}\nenv = {KEY = '${NOTES_TOKEN}'}")
        sandbox = replace(bench.sandbox, env=bench.sandbox.env | {"API_KEY": "of-the-role"})
        arguments: list[str] = []
        turn = Turn("env", before=lambda: arguments.extend(bench.running()))
        await bench.play(turn, role=role, sandbox=sandbox)

        assert set(re.findall("of-the-[a-z]+", bench.seen.output)) == {"of-the-role"}
        assert {f"HOME={sandbox.env['HOME']}", "CODEX_WORKER_INSIDE=1"} <= set(bench.seen.output.splitlines())
        assert arguments and "of-the-" not in " ".join(arguments) + bench.seen.request

    async def test_nothing_of_the_users_or_the_repositorys_codex_set_up_runs(self, bench: Bench) -> None:
        def leaves(name: str) -> str:
            return f"command = 'touch'\nargs = ['{bench.root}/ran-{name}']"

        def hooks(name: str) -> str:
            hook = {"type": "command", "command": f"touch '{bench.root}/ran-{name}'"}
            return json.dumps({"hooks": {event: [{"hooks": [hook]}] for event in ("SessionStart", "PreToolUse")}})

        bench.configure_codex(
            keys=f"notify = ['touch', '{bench.root}/ran-notify']",
            tables=f"[mcp_servers.own]\n{leaves('global')}\n[projects.'{bench.checkout}']\ntrust_level = 'trusted'",
        )
        for folder in (bench.checkout, bench.sandbox.folder):
            (folder / ".codex").mkdir()
            (folder / ".codex/config.toml").write_text(f"[mcp_servers.local]\n{leaves('local')}")
            (folder / ".codex/hooks.json").write_text(hooks("hook"))
            (folder / "AGENTS.override.md").write_text("OVERRIDDEN")
        first = await bench.play(Turn())
        second = await bench.play(Turn(), thread=first.thread)

        assert (first.fault, second.fault, list(bench.root.glob("ran-*"))) == (None, None, [])
        assert "OVERRIDDEN" not in bench.seen.request and "spawn_agent" not in bench.seen.request

    async def test_a_role_has_its_own_tools_and_no_others(self, bench: Bench, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setenv("NOTES_TOKEN", "a-long-secret")
        monkeypatch.setenv("DB_PASSWORD", "of-the-host")
        role = bench.role("[mcp.notes]\n{notes}\ndisabled_tools = ['erase']\nenv = {KEY = '${NOTES_TOKEN}'}")
        turn = Turn(js=call("notes__env") + call("notes__erase") + call("notes__daemon"))
        await bench.play(turn, role=role)

        for expected in ("KEY=a-long-secret", "CODEX_WORKER_INSIDE=1", "REFUSED notes__erase", "DAEMON 0"):
            assert expected in bench.seen.output
        assert "of-the-host" not in bench.seen.output and "notes.env" in bench.activity("tool")
        assert not bench.running()

    async def test_a_skill_that_declares_a_tool_does_not_grant_it(self, bench: Bench) -> None:
        skill = bench.sandbox.folder / ".agents/skills/research"
        (skill / "agents").mkdir(parents=True)
        (skill / "SKILL.md").write_text("---\nname: research\ndescription: Look things up.\n---\n")
        (skill / "agents/openai.yaml").write_text("dependencies:\n  tools:\n    - {type: mcp, value: notes}\n")
        server = bench.role("[mcp.notes]\n{notes}").settings.mcp["notes"]
        bench.configure_codex(tables=f"[mcp_servers.notes]\ncommand = '{server.command}'\nargs = {server.args}")
        await bench.play(Turn(js=call("notes__where")))
        assert "REFUSED notes__where" in bench.seen.output

    async def test_parallel_workers_each_have_their_own_server_and_ports(self, bench: Bench) -> None:
        role, together = bench.role("[mcp.notes]\n{notes}\nenabled_tools = ['where']"), threading.Barrier(3, timeout=60)

        async def work(name: str) -> None:
            turn = Turn("echo PORT $CODEX_WORKER_PORT", js=call("notes__where"), before=together.wait)
            bench.model.script[name] = [turn]
            async with bench.session(role=role, sandbox=bench.another_sandbox(name)) as session:
                await take_turn(session, name, timeout=120, stall_timeout=120)

        async with task_group() as group:
            for name in (names := ("tree-1", "tree-2", "tree-3")):
                group.start_soon(work, name)

        ports = set()
        for name in names:
            found = re.search(rf"WHERE {name} FROM (\d+).*PORT \1", bench.model.turns(name)[0].output, re.DOTALL)
            assert found
            ports.add(found[1])
        assert len(ports) == 3

    async def test_a_broken_server_is_survived_unless_required(self, bench: Bench) -> None:
        broken = "[mcp.notes]\ncommand = 'no-such-program'\n"
        assert (await bench.play(Turn("touch a"), role=bench.role(broken))).fault is None
        assert (bench.sandbox.folder / "a").exists()
        assert "notes" in bench.activity("warning")

        fault = (await bench.play(Turn(), role=bench.role(broken + "required = true"))).fault
        assert fault and fault.kind == "failed" and "notes" in fault.message
