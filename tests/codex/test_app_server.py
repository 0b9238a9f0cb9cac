"""What the contract cannot ask of every backend. A wrapper around the real Codex adds or changes lines."""

import json
import shlex
import subprocess
import sys
import threading
from dataclasses import replace

import anyio
import jsonschema
import psutil
import pytest

from codex_worker.codex import Activity, open_backend
from codex_worker.concurrency import background
from codex_worker.processes import MARK_VARIABLE
from codex_worker.testing import ScriptedModel, Turn
from codex_worker.testing.bench import PROMPT
from codex_worker.testing.fixtures import OnBench


def after_turn_starts(*lines):
    """A wrapper that slips in `lines`, and keeps what it is sent beside itself."""
    extra = " ".join(shlex.quote(line if isinstance(line, str) else json.dumps(line)) for line in lines)
    return f"""tee -a "$0.sent" | codex "$@" | while read -r line; do printf '%s\\n' "$line"
        case $line in *'"turn/started"'*) printf '%s\\n' {extra};; esac; done"""


def sent(codex):
    return [json.loads(line) for line in codex.path.with_suffix(".sent").read_text().splitlines()]


async def through(bench, codex, name="app-server"):
    bench.backend = await open_backend(name, codex)
    return codex


class TestAppServer(OnBench):
    async def test_what_we_send_is_in_the_schema_that_codex_prints(self, bench, codex, wrapped, monkeypatch):
        monkeypatch.setenv("CODEX_API_KEY", "not-a-key")
        recording = await through(bench, wrapped(after_turn_starts()))
        first = await bench.play(Turn(), role=bench.role("model = 'gpt-6-astra'"), replace_system_prompt=True)
        begun, steered = threading.Event(), threading.Event()

        async def steer():
            await anyio.to_thread.run_sync(begun.wait, 60)
            await session.steer("Use tabs.")
            steered.set()

        async with bench.session(thread=first.thread) as session, background(steer):
            await bench.take(session, Turn(before=lambda: begun.set() or steered.wait(60)), output_schema={})

        subprocess.run([codex.path, "app-server", "generate-json-schema", "--out", bench.root / "s"], check=True)
        requests = json.loads((bench.root / "s/ClientRequest.json").read_text())
        for definition in requests["definitions"].values():  # Codex would ignore a misspelt key
            if "properties" in definition:
                definition["additionalProperties"] = False
        calls = [message for message in sent(recording) if "id" in message]
        for message in calls:
            jsonschema.Draft7Validator(requests).validate(message)
        assert len({message["method"] for message in calls}) == 9
        notifications = (bench.root / "s/ServerNotification.json").read_text()
        assert all(f'"{name}"' in notifications for name in calls[0]["params"]["capabilities"].popitem()[1])

    async def test_codex_knows_every_setting_that_we_pass(self, bench, wrapped):
        await through(bench, wrapped('first=$1; shift; codex "$first" --strict-config "$@"'), "exec")
        (bench.checkout / "s").mkdir()
        (bench.checkout / "s/SKILL.md").touch()
        role = bench.role("effort = 'low'\nskills = ['s']\n[mcp.notes]\n{notes}\nenabled_tools = ['where']")
        assert (await bench.play(Turn(), role=role)).fault is None and not bench.activity("warning")

    async def test_unknown_events_are_skipped_and_requests_are_refused(self, bench, wrapped):
        odd = after_turn_starts(
            "not JSON",
            "[1]",
            {"method": "something/new"},
            {"method": "item/started", "params": {"item": {"type": "somethingNew", "text": 7}}},
            {"method": "turn/completed", "params": {"threadId": "another", "turn": {"id": "1", "status": "failed"}}},
            {"id": "ask", "method": "item/commandExecution/requestApproval", "params": {}},
        )
        codex = await through(bench, wrapped(odd))
        result = await bench.play(Turn())
        assert result.fault is None and result.messages
        assert "error" in next(message for message in sent(codex) if message.get("id") == "ask")

    @pytest.mark.parametrize(
        ("turn", "kind", "words"),
        [({"id": "1", "status": "interrupted"}, "interrupted", "interrupted"), ({"id": 1}, "failed", "Update both")],
    )
    async def test_a_turn_that_ends_oddly(self, bench, wrapped, turn, kind, words):
        await through(bench, wrapped(after_turn_starts({"method": "turn/completed", "params": {"turn": turn}})))
        fault = (await bench.play(Turn(think=600))).fault
        assert fault.kind == kind and words in fault.message

    @pytest.mark.parametrize("name", ["app-server", "exec"])
    async def test_a_crash_fails_the_turn_and_keeps_the_thread(self, bench, codex, name):
        def kill_codex(signal):
            if isinstance(signal, Activity) and signal.kind == "command":
                next(child for child in psutil.Process().children() if MARK_VARIABLE in child.environ()).kill()

        await through(bench, codex, name)
        async with bench.session() as session:
            crashed = await bench.take(session, Turn("sleep 600"), on_signal=kill_codex)
        assert crashed.fault.kind == "failed" and "exit -9" in crashed.fault.message and not bench.running()
        assert (await bench.play(Turn(), thread=crashed.thread)).fault is None

    async def test_a_message_that_a_tool_sent_ends_no_turn(self, bench):
        class Messaging(Turn):
            def act(self, instructions):
                call = {"type": "function_call", "call_id": "1", "name": "send_message_to_user_async"}
                return call | {"arguments": json.dumps({"message": "STATUS: done"})}

        result = await bench.play(Messaging(say=None))
        assert (result.fault, result.messages, result.final) == (None, ["STATUS: done"], None)

    async def test_exec_is_not_judged_by_its_status(self, bench, wrapped):
        await through(bench, wrapped('[ "$1" = exec ] || codex "$@"'), "exec")
        fault = (await bench.play(Turn())).fault
        assert fault.kind == "failed" and "exit 0" in fault.message

    async def test_a_codex_that_never_answers_hangs_nothing(self, bench, wrapped):
        await through(bench, wrapped("sleep 600"))
        async with bench.session() as session:
            assert (await bench.take(session, Turn(), timeout=0.3)).fault.kind == "timeout"
        assert not bench.running()

    async def test_a_folder_that_is_gone_is_a_fault(self, bench):
        result = await bench.play(Turn(), sandbox=replace(bench.sandbox, folder=bench.root / "gone"))
        assert result.fault.kind == "failed" and "gone" in result.fault.message

    async def test_a_start_that_loses_the_race_for_the_database_is_repeated(self, bench, wrapped):
        once = 'mkdir "$0.once" && { echo failed to initialize sqlite state runtime >&2; exit 1; }; codex "$@"'
        await through(bench, wrapped(once))
        assert (await bench.play(Turn())).fault is None

    async def test_reconnecting_without_end_is_an_outage(self, bench):
        with ScriptedModel() as gone:
            gone.install(bench.codex_config.parent.parent)
        async with bench.session() as session:
            result = await bench.take(session, Turn(), stall_timeout=8)
        assert result.fault.kind == "outage", result.fault

    @pytest.mark.parametrize(
        ("edit", "missing"),
        [
            ('s/"network_proxy": {"enabled": true/"network_proxy": {"enabled": false/', "network proxy"),
            ('s/"default_permissions": "codex-worker"/"default_permissions": ":workspace"/', "worker's sandbox"),
        ],
    )
    async def test_no_turn_runs_if_codex_ignored_the_policy(self, bench, wrapped, edit, missing):
        await through(bench, wrapped(f"sed -u '{edit}' | codex \"$@\""))
        fault = (await bench.play(Turn())).fault
        assert fault.kind == "refused" and missing in fault.message and not bench.model.turns(PROMPT)

    async def test_the_users_own_proxy_and_variable_rules_do_not_reach_a_worker(self, bench, monkeypatch):
        monkeypatch.setenv("HOST_ONLY", "leaked")
        bench.configure_codex(
            keys='features.network_proxy.domains = {"127.0.0.1" = "allow"}',
            tables='[shell_environment_policy.filters]\n"HOST_*" = "include"\n"TMPDIR" = "exclude"',
        )
        bench.sandbox = replace(bench.sandbox, network=("example.invalid",))
        fetch = f"import urllib.request as r; r.urlopen('{bench.model.url}')"
        turn = Turn(
            f'no_proxy= NO_PROXY= {sys.executable} -c "{fetch}" 2>log',
            js="text((await tools.exec_command({cmd: 'echo \"[$HOST_ONLY]$TMPDIR\"'})).output)",
        )
        await bench.play(turn)
        assert f"[]{bench.sandbox.env['TMPDIR']}" in bench.seen.output
        assert "501" not in bench.seen.output + (bench.sandbox.folder / "log").read_text()

    async def test_a_proxy_rule_that_cannot_be_undone_is_named(self, bench):
        bench.configure_codex(keys='features.network_proxy.domains = {"*" = "allow"}')
        assert "every domain" in (await bench.play(Turn())).fault.message

    async def test_a_key_in_the_environment_logs_in_and_is_not_saved(self, bench, monkeypatch):
        monkeypatch.setenv("CODEX_API_KEY", "not-a-real-key")
        bench.configure_codex(tables="requires_openai_auth = true")
        assert (await bench.play(Turn("env"))).fault is None
        assert bench.seen.headers["authorization"] == "Bearer not-a-real-key"
        assert "not-a-real-key" not in bench.seen.output and not bench.codex_config.with_name("auth.json").exists()
