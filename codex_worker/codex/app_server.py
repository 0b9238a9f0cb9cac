"""The default backend: `codex app-server`, one process a turn."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from codex_worker.codex.binary import Codex
from codex_worker.codex.faults import CodexFault, Fault
from codex_worker.codex.protocol import Tokens, Turn, TurnError
from codex_worker.codex.settings import FEATURES, worker_settings
from codex_worker.codex.turns import Json, Progress, Session, Worker
from codex_worker.codex.wire import Connection, Refused, connect
from codex_worker.concurrency import background


@dataclass(frozen=True)
class AppServer:
    codex: Codex

    @asynccontextmanager
    async def session(self, worker: Worker) -> AsyncIterator[Session]:
        untrusted = {str(worker.sandbox.folder.resolve()): {"trust_level": "untrusted"}}
        argv = self.codex.command("app-server", settings={"features": FEATURES, "projects": untrusted})
        async with connect(argv, cwd=worker.sandbox.folder, env=self.codex.environment()) as server:
            session = _Session(server, worker)
            async with background(session.open):
                yield session


class _Session:
    def __init__(self, server: Connection, worker: Worker) -> None:
        self._server, self._worker = server, worker
        self._opened = anyio.Event()
        self._thread = ""
        self._fault: Fault | None = None
        self._turn: str | None = None
        self._ended: Turn | None = None

    async def open(self) -> None:
        worker, server = self._worker, self._server
        try:
            await server.call("initialize", {"clientInfo": {"name": "codex_worker", "version": "0"}})
            await server.send({"method": "initialized"})
            config = (await server.call("config/read", {}))["config"]
            params = {
                "sandbox": worker.sandbox.mode,
                "approvalPolicy": "never",
                "config": worker_settings(worker, config.get("mcp_servers") or ()),
                "baseInstructions" if worker.replace_system_prompt else "developerInstructions": worker.instructions,
            }
            if worker.thread:
                params |= {"threadId": worker.thread, "cwd": str(worker.sandbox.folder), "excludeTurns": True}
            answer = await server.call("thread/resume" if worker.thread else "thread/start", params)
            self._thread = answer["thread"]["id"]
        except CodexFault as error:
            lost = worker.thread and isinstance(error, Refused)
            self._fault = Fault("thread_lost", error.fault.message) if lost else error.fault
        self._opened.set()

    async def turn(self, prompt: str, output_schema: Json | None, progress: Progress) -> Fault | None:
        await self._opened.wait()
        if self._fault:
            return self._fault
        progress.in_thread(self._thread)
        self._server.on_notification = lambda method, params: self._notice(method, params, progress)
        try:
            params = {"threadId": self._thread, "input": _text(prompt), "outputSchema": output_schema}
            self._turn = (await self._server.call("turn/start", params))["turn"]["id"]
            await self._server.until(lambda: self._ended)
        except CodexFault as error:
            return error.fault
        finally:
            self._server.on_notification = lambda method, params: None
        return self._ended and self._ended.fault()

    async def steer(self, text: str) -> bool:
        if not self._turn:
            return False
        try:
            params = {"threadId": self._thread, "expectedTurnId": self._turn, "input": _text(text)}
            await self._server.call("turn/steer", params)
        except CodexFault:
            return False
        return True

    def _notice(self, method: str, params: Json, progress: Progress) -> None:
        match method, params:
            case "turn/completed", _:
                self._ended = Turn.model_validate(params["turn"])
            case "error", {"willRetry": True}:
                progress.retrying(TurnError.model_validate(params["error"]).fault())
            case "thread/tokenUsage/updated", _:
                progress.spent(Tokens.model_validate(params["tokenUsage"]["total"]).usage())
            case "item/started", {"item": {"type": "commandExecution"} as item}:
                progress.started(item["id"], "command", item["command"])
            case "item/completed", {"item": {"type": "commandExecution"} as item}:
                progress.ended(item["id"], item.get("aggregatedOutput") or "")
            case "item/completed", {"item": {"type": "agentMessage"} as item}:
                progress.said(item["text"])
            case _:
                progress.alive()


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]
