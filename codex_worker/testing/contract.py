"""What every backend must do, as pytest tests. Subclass `BackendContract` and give it a `backend` fixture."""

import json
import math
import threading
from dataclasses import replace
from typing import ClassVar

import anyio
import pytest

from codex_worker.codex import Activity, Codex, Progress, Signal, Spent, ThreadKnown, archive_threads
from codex_worker.codex.sandbox import Mode
from codex_worker.concurrency import background
from codex_worker.testing.bench import HASH, INSTRUCTIONS, PROMPT, Bench
from codex_worker.testing.isolation import IsolationContract
from codex_worker.testing.script import Turn
from codex_worker.values import Usage

FAULTS = {
    "429": (Turn(refuse=(429, "Slow down.")), "rate_limit"),
    "500": (Turn(refuse=(500, "Oops.")), "outage"),
    "503": (Turn(refuse=(503, "Come back later.")), "outage"),
    "cut stream": (Turn(cut=99), "outage"),
    "plan used up": (Turn(refuse=(429, {"type": "usage_limit_reached", "message": "None left."})), "quota"),
    "credit used up": (Turn(fail="insufficient_quota"), "no_credit"),
    "401": (Turn(refuse=(401, "Who are you?")), "login"),
    "full context": (Turn(fail="context_length_exceeded"), "context_full"),
    "retired model": (Turn(refuse=(400, "The 'gpt-x' model is not supported with this account.")), "refused"),
    "unknown 400": (Turn(refuse=(400, "Something new.")), "outage"),
    "403": (Turn(refuse=(403, "Not from this network.")), "outage"),
    "flagged prompt": (Turn(refuse=(400, {"code": "invalid_prompt", "message": "Invalid prompt."})), "failed"),
}


class BackendContract(IsolationContract):
    steers: ClassVar[bool] = False
    """Whether `Session.steer` reaches the worker."""

    async def test_a_turn_does_its_work_and_tells_of_it(self, bench: Bench) -> None:
        def let_the_command_go_on(signal: Signal) -> None:  # Codex may not report what is printed in its first moment
            bench.signals.append(signal)
            if isinstance(signal, Activity) and signal.kind == "command":
                (bench.sandbox.folder / "go").touch()

        patch = json.dumps("*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch")
        command = "until test -e go; do sleep 0.02; done; echo made > a.txt; echo printed-$((6*7)); exit 3"
        turn = Turn(command, js=f"await tools.apply_patch({patch})", say="済\u2028み")
        async with bench.session() as session:
            result = await bench.take(session, turn, on_signal=let_the_command_go_on)

        assert result.fault is None
        assert (bench.sandbox.folder / "a.txt").read_text() == "made\n"
        assert result.final == f"AGENTS_SUMMARY: follow the project's rules | HASH:{HASH}\n済\u2028み\nSTATUS: done"
        assert result.messages == [result.final]
        assert result.usage == Usage(input=2000, cached=800, output=100)
        assert bench.signals[0] == ThreadKnown(bench.seen.thread) and result.thread == bench.seen.thread
        assert Spent(result.usage) in bench.signals
        assert "echo made" in bench.activity("command") and "printed-42\n[exit status 3]" in bench.activity("output")
        assert bench.activity("file") == "new.txt" and not bench.activity("warning")
        assert "You are Codex" in bench.seen.request and bench.seen.prompt == PROMPT

    async def test_a_thread_goes_on_in_another_folder_as_the_same_role(self, bench: Bench) -> None:
        role = bench.role("model = 'gpt-6-astra'\neffort = 'high'")
        first = await bench.play(Turn(say="REMEMBER-ME"), role=role)
        elsewhere = bench.another_sandbox("second")
        turn = Turn(f"touch here '{bench.sandbox.folder}/there'")
        second = await bench.play(turn, role=role, thread=first.thread, sandbox=elsewhere)

        request = json.loads(bench.seen.request)
        assert (second.fault, second.thread, second.usage) == (None, first.thread, first.usage + first.usage)
        assert (request["model"], request["reasoning"]["effort"]) == ("gpt-6-astra", "high")
        assert "REMEMBER-ME" in bench.seen.request and "REMEMBER-ME" not in "".join(second.messages)
        assert (elsewhere.folder / "here").exists() and not (bench.sandbox.folder / "there").exists()

    async def test_a_turn_that_ends_on_commentary_or_a_command_has_no_final_message(self, bench: Bench) -> None:
        remarked = await bench.play(Turn(phase="commentary"))
        assert (remarked.fault, len(remarked.messages), remarked.final) == (None, 1, None)
        silent = await bench.play(Turn(say=None), thread=remarked.thread)
        assert (silent.fault, silent.final) == (None, None)
        assert (await bench.play(Turn(phase="final_answer"), thread=remarked.thread)).final

    async def test_an_archived_thread_goes_on(self, bench: Bench) -> None:
        first = await bench.play(Turn(say="REMEMBER-ME"))
        assert first.thread
        await archive_threads(Codex.find(), {"no-such-thread": "Lost", first.thread: "T1: Found"})
        assert not bench.saved_threads()
        assert (await bench.play(Turn(), thread=first.thread)).fault is None
        assert "REMEMBER-ME" in bench.seen.request

    async def test_an_ephemeral_thread_is_not_saved(self, bench: Bench) -> None:
        assert (await bench.play(Turn(), ephemeral=True)).final
        assert not bench.saved_threads()

    @pytest.mark.parametrize(
        ("keys", "effort"),
        [
            ("model = 'gpt-6-astra'", "medium"),
            ("effort = 'high'", "xhigh"),
            ("model = 'gpt-5.5'\neffort = 'xhigh'", "xhigh"),
        ],
    )
    async def test_a_higher_effort_is_one_that_the_model_has(self, bench: Bench, keys: str, effort: str) -> None:
        await bench.play(Turn(refuse=(400, "Seen.")), role=bench.role(keys).with_higher_effort())
        assert json.loads(bench.seen.request)["reasoning"]["effort"] == effort

    async def test_a_session_takes_a_second_turn(self, bench: Bench) -> None:
        async with bench.session() as session:
            first = await bench.take(session, Turn(say="One."))
            second = await bench.take(session, Turn(say="Two.", proof="none", status=None))
        assert (second.thread, second.messages, second.fault) == (first.thread, ["Two."], None)

    async def test_an_unknown_thread_is_lost(self, bench: Bench) -> None:
        result = await bench.play(Turn(), thread="01a2d5e4-0000-7000-8000-000000000000")
        assert result.fault and result.fault.kind == "thread_lost"

    async def test_long_instructions_arrive_whole(self, bench: Bench) -> None:
        await bench.play(Turn(), instructions=INSTRUCTIONS + 'a "rule" \\ 規則\n' * 20_000 + "THE-LAST-RULE")
        assert bench.seen.request.count("規則") == 20_000 and "THE-LAST-RULE" in bench.seen.request

    async def test_the_system_prompt_can_be_replaced(self, bench: Bench) -> None:
        result = await bench.play(Turn(), replace_system_prompt=True)
        assert "You are Codex" not in bench.seen.request and HASH in result.messages[-1]

    async def test_the_model_is_given_the_output_schema(self, bench: Bench) -> None:
        schema = {"type": "object", "properties": {"the_verdict": {"type": "string"}}}
        async with bench.session() as session:
            result = await bench.take(session, Turn(say="{}", proof="none"), output_schema=schema)
        assert result.messages == ["{}"] and "the_verdict" in bench.seen.request

    @pytest.mark.parametrize(("turn", "kind"), FAULTS.values(), ids=list(FAULTS))
    async def test_faults_are_told_apart(self, bench: Bench, turn: Turn, kind: str) -> None:
        result = await bench.play(turn)
        assert result.fault and result.fault.kind == kind, result.fault
        assert result.thread == bench.seen.thread

    async def test_a_stream_that_is_cut_once_is_only_a_warning(self, bench: Bench) -> None:
        assert (await bench.play(Turn(cut=1))).fault is None
        assert "Reconnecting" in bench.activity("warning")

    async def test_a_silent_model_is_a_stall_and_its_thread_goes_on(self, bench: Bench) -> None:
        async with bench.session() as session:
            stalled = await bench.take(session, Turn(think=600), stall_timeout=2)
        assert stalled.fault and stalled.fault.kind == "timeout" and "silent" in stalled.fault.message
        assert (await bench.play(Turn(), thread=stalled.thread)).fault is None

    async def test_a_turn_has_an_end(self, bench: Bench) -> None:
        async with bench.session() as session:
            result = await bench.take(session, Turn("sleep 600"), timeout=1)
        assert result.fault and result.fault.kind == "timeout" and "still going" in result.fault.message
        assert not bench.running()

    async def test_a_running_command_is_no_stall_and_ends_with_cancellation(self, bench: Bench) -> None:
        def cancel_at_the_command(signal: Signal) -> None:
            if isinstance(signal, Activity) and signal.kind == "command":
                scope.cancel()

        bench.model.script[PROMPT] = [Turn("sleep 600")]
        progress = Progress(cancel_at_the_command, stall_timeout=1)
        with anyio.CancelScope() as scope:
            async with bench.session(role=bench.role("[mcp.notes]\n{notes}")) as session:
                await session.turn(PROMPT, None, progress)
        assert scope.cancelled_caught and progress.stall.deadline == math.inf and not bench.running()

    @pytest.mark.parametrize("mode", ["workspace-write", "danger-full-access"])
    async def test_background_commands_end_with_the_session(self, bench: Bench, mode: Mode) -> None:
        js = "await tools.exec_command({cmd: 'env -i sleep 600 & touch started; wait', yield_time_ms: 250})"
        turn = Turn("nohup sleep 600 >/dev/null 2>&1 & until test -e started; do sleep 0.05; done", js=js)
        result = await bench.play(turn, sandbox=replace(bench.sandbox, mode=mode))
        assert result.fault is None and not bench.running()

    async def test_a_session_without_a_turn_leaves_no_history(self, bench: Bench) -> None:
        async with bench.session():
            await bench.play(Turn(), sandbox=bench.another_sandbox("second"))
        assert len(bench.saved_threads()) == 1
        assert not bench.running()

    async def test_endless_output_is_cut(self, bench: Bench) -> None:
        result = await bench.play(Turn("yes | head -c 5000000", proof="none", say="x" * 3_000_000 + "END", status=None))
        assert result.fault is None and result.messages[0].endswith("END") and len(result.messages[0]) < 1_100_000
        assert "y\ny\n" in bench.seen.output and len(bench.activity("output")) < 20_000

    async def test_a_broken_config_is_named(self, bench: Bench) -> None:
        bench.configure_codex(keys="model_reasoning_summary = [")
        result = await bench.play(Turn())
        assert result.fault and result.fault.kind == "refused" and "config.toml" in result.fault.message

    async def test_steering(self, bench: Bench) -> None:
        begun, steered, reached = threading.Event(), threading.Event(), []

        def wait_for_the_word() -> None:
            begun.set()
            steered.wait(60)

        async def steer() -> None:
            await anyio.to_thread.run_sync(begun.wait, 60)
            reached.append(await session.steer("Use tabs."))
            steered.set()

        async with bench.session() as session, background(steer):
            assert not await session.steer("Too early.")
            await bench.take(session, Turn(before=wait_for_the_word))
            assert not await session.steer("Too late.")
        assert reached == [self.steers] and bench.seen.steered == (("Use tabs.",) if self.steers else ())
