"""The real Codex under a mock of the ChatGPT login. `make test-login` runs these with no route out."""

import re
import socket
import threading
import time

import anyio
import pytest

from codex_worker.codex import ResolvedRole, UsageWindow, check_settings, open_backend, take_turn
from codex_worker.concurrency import background, task_group
from codex_worker.errors import SetupError
from codex_worker.testing import Turn
from codex_worker.testing.fixtures import OnBench
from tests.codex.chatgpt import ChatGpt
from tests.project import makes
from tests.support import until

pytestmark = pytest.mark.login


@pytest.fixture(autouse=True)
def no_route_out():
    """Under a ChatGPT login, Codex calls hosts that no setting points elsewhere."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run these with `make test-login`."


def logged_in(model, codex_home, monkeypatch):
    with ChatGpt(model) as chatgpt:
        for name, value in chatgpt.install(codex_home).items():
            monkeypatch.setenv(name, value)
        yield chatgpt


class OnChatGpt(OnBench):
    @pytest.fixture
    def chatgpt(self, bench, monkeypatch):
        yield from logged_in(bench.model, bench.codex_config.parent, monkeypatch)


class TestChecks(OnChatGpt):
    async def test_the_check_gives_the_defaults_and_the_window_and_asks_no_model(self, codex, chatgpt):
        status = await check_settings(codex, [ResolvedRole()])
        assert status.model and status.effort
        assert status.window == UsageWindow(42, chatgpt.resets_at, 300)
        assert chatgpt.model_requests == 0

    async def test_a_model_that_the_account_lacks_is_refused(self, bench, codex, chatgpt):
        with pytest.raises(SetupError, match=r"no model `gpt-x`.*gpt-"):
            await check_settings(codex, [bench.role("model = 'gpt-x'")])

    async def test_a_lost_login_is_confirmed_and_an_expired_token_is_renewed(self, codex, chatgpt):
        chatgpt.expire_access_token()
        assert await codex.is_logged_in()
        assert chatgpt.refreshes and chatgpt.login_is_saved

        chatgpt.revoke_login()
        assert not await codex.is_logged_in()
        with pytest.raises(SetupError, match=r"(lost its login|logged out).*login`"):
            await check_settings(codex, [ResolvedRole()])

    async def test_a_network_that_is_down_is_no_lost_login(self, bench, codex, chatgpt):
        chatgpt.__exit__()
        assert await codex.is_logged_in()
        assert (await check_settings(codex, [ResolvedRole()])).window is None
        assert (await bench.play(Turn())).fault.kind == "outage"

    async def test_a_turn_tells_of_the_window(self, bench, chatgpt):
        await bench.play(Turn())
        assert UsageWindow(42, chatgpt.resets_at, 300) in bench.signals


class TestSessions(OnChatGpt):
    @pytest.fixture(params=["app-server", "exec"])
    async def backend(self, request, codex):
        return await open_backend(request.param, codex)

    async def test_a_worker_has_no_tool_that_its_role_did_not_grant(self, bench, chatgpt):
        bench.configure_codex(keys='web_search = "live"\nfeatures.multi_agent_v2 = true\nfeatures.memories = true')
        assert (await bench.play(Turn())).fault is None
        tools = " ".join(re.findall(r'(?:"name": "|"type": "|### `)(\w+)', bench.seen.request))
        assert "exec_command" in tools
        assert not re.findall("web|image_?gen|agent|memor|sleep|user_input", tools)

    @pytest.mark.parametrize("seconds", [15, 3 * 86400])
    async def test_a_spent_window_says_when_it_reopens(self, bench, chatgpt, seconds):
        chatgpt.spend_window(resets_at := int(time.time()) + seconds)
        fault = (await bench.play(Turn())).fault
        assert fault.kind == "quota" and resets_at <= fault.resets_at <= resets_at + 60

    async def test_a_spent_window_without_a_reset_time(self, bench, chatgpt):
        chatgpt.spend_window()
        fault = (await bench.play(Turn())).fault
        assert (fault.kind, fault.resets_at) == ("quota", None)

    async def test_no_credit_is_not_a_window(self, bench, chatgpt):
        chatgpt.spend_credit()
        assert (await bench.play(Turn())).fault.kind == "no_credit"

    async def test_three_workers_race_for_one_refresh_token(self, bench, codex, chatgpt):
        chatgpt.race_for_the_token(3)
        expiry = threading.Barrier(3, action=chatgpt.expire_access_token, timeout=60)
        sandboxes = {name: bench.another_sandbox(name) for name in ("tree-1", "tree-2", "tree-3")}
        faults = []

        async def work(name):
            bench.model.script[name] = [Turn(before=expiry.wait), Turn()]
            async with bench.session(sandbox=sandboxes[name]) as session:
                result = await take_turn(session, name, timeout=120, stall_timeout=120)
            if result.fault:
                faults.append(result.fault.kind)
                assert await codex.is_logged_in()
                async with bench.session(sandbox=sandboxes[name], thread=result.thread) as session:
                    assert (await take_turn(session, name, timeout=120, stall_timeout=120)).fault is None

        async with task_group() as group:
            for name in sandboxes:
                group.start_soon(work, name)

        assert faults in ([], ["login"], ["login", "login"])  # a loser may find the winner's token by itself
        assert chatgpt.refreshes and chatgpt.login_is_saved

    @pytest.mark.parametrize("expires", ["before the turn", "in the turn"])
    async def test_codex_is_not_killed_in_a_token_refresh(self, bench, chatgpt, expires):
        refreshing, may_answer = threading.Event(), threading.Event()
        chatgpt.during_refresh = lambda: refreshing.set() or may_answer.wait(60)
        if expires == "before the turn":
            chatgpt.expire_access_token()
        turn = Turn(before=chatgpt.expire_access_token)

        async with bench.session() as session, background(lambda: bench.take(session, turn)):
            assert await anyio.to_thread.run_sync(refreshing.wait, 60)
            threading.Timer(1, may_answer.set).start()  # far longer than it takes to kill a Codex

        assert chatgpt.login_is_saved


class TestRuns:
    @pytest.fixture
    def chatgpt(self, project, home, monkeypatch):
        yield from logged_in(project.model, home / ".codex", monkeypatch)

    @pytest.mark.parametrize("seconds", [3600, None])
    def test_a_spent_window_is_waited_out(self, project, chatgpt, seconds):
        project.create({"T1": [makes("a")], "T2": [makes("b")]}, config="max_attempts = 1")
        chatgpt.spend_window(seconds and int(time.time()) + seconds)
        run = project.start("run")
        until(lambda: chatgpt.model_requests > 2 and "usage limit" in project.cw("status").stdout)
        chatgpt.refusal = None
        assert run.wait() == 0 and project.ticked() == ["T1", "T2"]

    def test_no_credit_stops_the_run_and_fails_no_task(self, project, chatgpt):
        project.create({"T1": [makes("a")], "T2": [makes("b")]}, config="max_attempts = 1")
        chatgpt.spend_credit()
        done = project.cw("run", expect=1)
        assert "out of credits" in done.stdout + done.stderr
        chatgpt.refusal = None
        project.cw("run")
        assert project.ticked() == ["T1", "T2"]

    def test_the_losers_of_a_race_for_the_token_go_on(self, project, chatgpt):
        chatgpt.race_for_the_token(3)
        expiry = threading.Barrier(3, action=chatgpt.expire_access_token, timeout=60)
        script = {name: [makes(name, before=expiry.wait), makes(name)] for name in ("T1", "T2", "T3")}
        project.create(script, config="max_attempts = 1")
        project.cw("run")
        assert project.ticked() == ["T1", "T2", "T3"] and chatgpt.login_is_saved

    def test_a_login_that_is_lost_stops_the_run_and_fails_no_task(self, project, chatgpt):
        project.create({"T1": [makes("a", before=chatgpt.revoke_login)]}, config="max_attempts = 1")
        done = project.cw("run", expect=1)
        assert "login" in done.stdout + done.stderr and project.record("T1").state == "pending"
