"""The default backend: `codex app-server`, one process a session."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from codex_worker.codex import protocol
from codex_worker.codex.binary import ANSWER_SECONDS, KEY_VARIABLE, Codex
from codex_worker.codex.faults import CodexFault, Fault
from codex_worker.codex.items import report_item
from codex_worker.codex.servers import failure_notice
from codex_worker.codex.settings import process_environment, process_settings, thread_settings
from codex_worker.codex.turns import Progress, Session, Worker
from codex_worker.codex.wire import Connection, Json, connect, understood


@asynccontextmanager
async def open_session(codex: Codex, worker: Worker) -> AsyncIterator[Session]:
    settings, env = process_settings(worker), process_environment(codex, worker)
    if key := env.get(KEY_VARIABLE):  # only `exec` reads it by itself; the user's saved login stays as it is
        settings["cli_auth_credentials_store"] = "ephemeral"
    argv = codex.command("app-server", settings=settings)
    async with connect(argv, env=env) as server:
        session = _Session(server, worker)
        with understood("its answers at the start"):
            await session.open(key)
        yield session


class _Session:
    def __init__(self, server: Connection, worker: Worker) -> None:
        self._server, self._worker = server, worker
        self._thread = ""
        self._turn: str | None = None
        self._ended: protocol.Turn | None = None
        self._progress: Progress | None = None
        self._early: list[tuple[str, Json]] = []
        server.on_notification = self._notice

    async def open(self, key: str | None) -> None:
        server, worker = self._server, self._worker
        await server.call("initialize", protocol.Initialize().sent())
        await server.send({"method": "initialized"})
        if key:
            await server.call("account/login/start", protocol.KeyLogin(api_key=key).sent())
        config = thread_settings(worker, (await server.call("config/read", {}))["config"])
        start = protocol.ThreadStart(
            cwd=str(worker.sandbox.folder),
            config=config,
            model=config.get("model"),
            base_instructions=worker.instructions if worker.replace_system_prompt else None,
            developer_instructions=None if worker.replace_system_prompt else worker.instructions,
        )
        if worker.thread:
            resume = protocol.ThreadResume(**dict(start), thread_id=worker.thread)
            answer = await server.call("thread/resume", resume.sent())
        else:
            answer = await server.call("thread/start", start.sent())
        self._thread = answer["thread"]["id"]
        await self._require_policy(answer, config["default_permissions"])

    async def _require_policy(self, thread: Json, profile: str) -> None:
        """Codex ignores in silence a setting that it does not know, or that an administrator has pinned."""
        if (thread.get("activePermissionProfile") or {}).get("id") != profile:
            raise CodexFault(Fault("failed", "Codex did not take the worker's sandbox, so no turn was run."))
        if self._worker.sandbox.proxied:
            features = (await self._server.call("experimentalFeature/list", {"threadId": self._thread}))["data"]
            if not any(feature["name"] == "network_proxy" and feature["enabled"] for feature in features):
                raise CodexFault(Fault("failed", "Codex's network proxy is not active, so no turn was run."))

    async def turn(self, prompt: str, output_schema: Json | None, progress: Progress) -> Fault | None:
        progress.in_thread(self._thread)
        self._progress, self._ended = progress, None
        start = protocol.TurnStart(
            thread_id=self._thread, input=[protocol.Text(text=prompt)], output_schema=output_schema
        )
        try:
            with understood("its first messages"):
                while self._early:
                    self._notice(*self._early.pop(0))
                self._turn = (await self._server.call("turn/start", start.sent()))["turn"]["id"]
            await self._server.until(lambda: self._ended)
            return self._ended and self._ended.fault()
        finally:
            self._progress = self._turn = None

    async def steer(self, text: str) -> bool:
        if not self._turn:
            return False
        steer = protocol.TurnSteer(
            thread_id=self._thread, expected_turn_id=self._turn, input=[protocol.Text(text=text)]
        )
        try:
            with anyio.fail_after(ANSWER_SECONDS):
                await self._server.call("turn/steer", steer.sent())
        except (CodexFault, TimeoutError):
            return False
        return True

    def _notice(self, method: str, params: Json) -> None:
        if (progress := self._progress) is None:
            if method in ("mcpServer/startupStatus/updated", "thread/tokenUsage/updated"):
                self._early.append((method, params))
            return
        if self._thread != (params.get("threadId") or self._thread):
            return
        match method:
            case "turn/completed":
                self._ended = protocol.Turn.model_validate(params["turn"])
            case "item/started" | "item/completed":
                report_item(params["item"], progress, self._worker.sandbox.folder, done=method == "item/completed")
            case "thread/tokenUsage/updated":
                progress.spent(protocol.Tokens.model_validate(params["tokenUsage"]["total"]).usage())
            case "error" if params["willRetry"]:
                progress.retrying(protocol.TurnError.model_validate(params["error"]).fault())
            case "mcpServer/startupStatus/updated" if params["status"] == "failed":
                progress.warn(failure_notice(params["name"], params.get("error")))
            case _ if method.startswith(("item/", "turn/")):
                progress.alive()
