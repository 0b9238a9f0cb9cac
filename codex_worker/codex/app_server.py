"""The default backend: `codex app-server`, one process a session."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from codex_worker.clock import time_limit
from codex_worker.codex import protocol
from codex_worker.codex.account import usage_window
from codex_worker.codex.binary import ANSWER_SECONDS, Codex, users_config
from codex_worker.codex.faults import CodexFault, Fault
from codex_worker.codex.history import unarchive
from codex_worker.codex.items import report_item
from codex_worker.codex.servers import failure_notice
from codex_worker.codex.settings import process_environment, process_settings, thread_settings
from codex_worker.codex.turns import Progress, Session, Worker
from codex_worker.codex.wire import Connection, Json, understood

_ASK_THE_ADMINISTRATOR = "Update Codex. If your company manages it, ask its administrator to allow that."


@asynccontextmanager
async def open_session(codex: Codex, worker: Worker) -> AsyncIterator[Session]:
    async with codex.app_server(process_settings(worker), process_environment(codex, worker)) as server:
        session = _Session(server, worker)
        await session.open()
        yield session


async def start_thread(server: Connection, worker: Worker, users: Json) -> str:
    """Start or resume the thread of `worker`, and return its id. `users` is the user's own Codex config."""
    config = await thread_settings(server, worker, users)
    start = protocol.ThreadStart(
        cwd=str(worker.sandbox.folder),
        config=config,
        model=config.get("model"),
        base_instructions=worker.instructions if worker.replace_system_prompt else None,
        developer_instructions=None if worker.replace_system_prompt else worker.instructions,
    )
    if worker.thread:
        await unarchive(server, worker.thread)
        resume = protocol.ThreadResume(**dict(start), thread_id=worker.thread)
        answer = await server.call("thread/resume", resume.sent())
    else:
        answer = await server.call("thread/start", start.sent() | {"ephemeral": worker.ephemeral})
    with understood("its answers at the start"):
        if ignored := await _ignored_setting(server, answer, worker, config["default_permissions"]):
            message = f"Codex did not take {ignored}, so no turn was run. {_ASK_THE_ADMINISTRATOR}"
            raise CodexFault(Fault("refused", message))
        return str(answer["thread"]["id"])


async def _ignored_setting(server: Connection, started: Json, worker: Worker, profile: str) -> str | None:
    """Codex ignores in silence a setting that it does not know, or that an administrator has pinned."""
    if started["approvalPolicy"] != "never":
        return 'the approval policy "never", without which it refuses every command'
    if (started.get("activePermissionProfile") or {}).get("id") != profile:
        return f"the worker's sandbox, which is the permission profile `{profile}`"
    if worker.sandbox.proxied:
        features = await server.call("experimentalFeature/list", {"threadId": started["thread"]["id"]})
        if not any(feature["name"] == "network_proxy" and feature["enabled"] for feature in features["data"]):
            return "the network proxy (features.network_proxy)"
    return None


class _Session:
    def __init__(self, server: Connection, worker: Worker) -> None:
        self._server, self._worker = server, worker
        self._thread = ""
        self._turn: str | None = None
        self._ended: protocol.Turn | None = None
        self._progress: Progress | None = None
        self._early: list[tuple[str, Json]] = []
        server.on_notification = self._notice

    async def open(self) -> None:
        self._thread = await start_thread(self._server, self._worker, await users_config(self._server))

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
        with suppress(CodexFault):
            async with time_limit(ANSWER_SECONDS):
                await self._server.call("turn/steer", steer.sent())
                return True
        return False

    def _notice(self, method: str, params: Json) -> None:
        if self._progress is None:
            if method in ("mcpServer/startupStatus/updated", "thread/tokenUsage/updated"):
                self._early.append((method, params))
        elif self._thread == (params.get("threadId") or self._thread):
            self._report(method, params, self._progress)

    def _report(self, method: str, params: Json, progress: Progress) -> None:
        match method:
            case "turn/completed":
                self._ended = protocol.Turn.model_validate(params["turn"])
            case "item/started" | "item/completed":
                report_item(params["item"], progress, self._worker.sandbox.folder, done=method == "item/completed")
            case "thread/tokenUsage/updated":
                progress.spent(protocol.Tokens.model_validate(params["tokenUsage"]["total"]).usage())
            case "account/rateLimits/updated":
                progress.used(usage_window(params["rateLimits"]))
            case "error" if params["willRetry"]:
                progress.retrying(protocol.TurnError.model_validate(params["error"]).fault())
            case "mcpServer/startupStatus/updated" if params["status"] == "failed":
                progress.warn(failure_notice(params["name"], params.get("error")))
            case _ if method.startswith(("item/", "turn/")):
                progress.alive()
