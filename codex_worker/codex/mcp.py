"""The `mcp` backend: the tools `codex` and `codex-reply` of `codex mcp-server`, which Codex had until 0.153.4."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic.alias_generators import to_camel

from codex_worker.codex import exec as exec_backend
from codex_worker.codex.account import usage_window
from codex_worker.codex.binary import Codex, users_config
from codex_worker.codex.faults import Fault, classify
from codex_worker.codex.protocol import CLIENT, Tokens
from codex_worker.codex.servers import failure_notice
from codex_worker.codex.settings import process_environment, process_settings, thread_settings
from codex_worker.codex.turns import Progress, Session, Worker
from codex_worker.codex.wire import Connection, Json, connect, understood
from codex_worker.errors import SetupError

REMOVED_IN = (0, 154)
SCHEMA_IN_PROMPT = "\n\nEnd with a message that is only JSON, of this schema:\n"


async def require_server(codex: Codex) -> None:
    version = await codex.version()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= REMOVED_IN:
        raise SetupError(
            f"`codex mcp-server` was removed in Codex 0.154.0, and this is {version}. "
            "Use `--backend app-server`, the default, or put Codex 0.153.4 first on PATH."
        )


@asynccontextmanager
async def open_session(codex: Codex, worker: Worker) -> AsyncIterator[Session]:
    # `codex-reply` knows only the threads that its own process started, and `codex` saves every thread.
    if worker.thread or worker.ephemeral:
        async with exec_backend.open_session(codex, worker) as session:
            yield session
        return
    async with codex.briefly() as server:
        settings = await thread_settings(server, worker, await users_config(server))
    argv = codex.command("mcp-server", settings=process_settings(worker))
    env = process_environment(codex, worker)
    async with connect(argv, env=env) as server:
        await server.call("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": CLIENT})
        await server.send({"method": "notifications/initialized"})
        yield _Session(server, worker, settings)


class _Session:
    def __init__(self, server: Connection, worker: Worker, settings: Json) -> None:
        self._server, self._worker, self._settings = server, worker, settings
        self._thread: str | None = None
        self._fault: Fault | None = None

    async def turn(self, prompt: str, output_schema: Json | None, progress: Progress) -> Fault | None:
        if output_schema:  # the tool has no such parameter
            prompt += SCHEMA_IN_PROMPT + json.dumps(output_schema)
        self._fault = None
        self._server.on_notification = lambda _, params: self._notice(params.get("msg") or {}, progress)
        try:
            result = await self._server.call("tools/call", self._tool_call(prompt, progress))
        finally:
            self._server.on_notification = lambda method, params: None
        with understood("the result of its tool"):
            return self._fault or _error_in(result)

    async def steer(self, text: str) -> bool:
        return False

    def _tool_call(self, prompt: str, progress: Progress) -> Json:
        worker = self._worker
        if self._thread:
            progress.in_thread(self._thread)
            return {"name": "codex-reply", "arguments": {"threadId": self._thread, "prompt": prompt}}
        arguments = {
            "prompt": prompt,
            "base-instructions" if worker.replace_system_prompt else "developer-instructions": worker.instructions,
            "cwd": str(worker.sandbox.folder),
            "approval-policy": "never",
            "config": self._settings,
        }
        return {"name": "codex", "arguments": arguments}

    def _notice(self, event: Json, progress: Progress) -> None:
        match event.get("type"):
            case "session_configured":
                self._thread = event["session_id"]
                progress.in_thread(event["session_id"])
            case "token_count":
                progress.used(usage_window(event.get("rate_limits") or {}))
                if event.get("info"):
                    progress.spent(Tokens.model_validate(event["info"]["total_token_usage"]).usage())
            case "mcp_startup_update" if event["status"]["state"] == "failed":
                progress.warn(failure_notice(event["server"], event["status"].get("error")))
            case "stream_error":
                progress.retrying(_fault(event))
            case "error":
                self._fault = _fault(event)
            case "turn_aborted":
                self._fault = Fault("interrupted", "The turn was interrupted.")
            case _:
                _report_step(event, progress, self._worker.sandbox.folder)


def _report_step(event: Json, progress: Progress, folder: Path) -> None:
    match event.get("type"):
        case "exec_command_begin":
            progress.started(event["call_id"], "command", event["command"][-1])
        case "mcp_tool_call_begin":
            progress.started(event["call_id"], "tool", "{server}.{tool}".format_map(event["invocation"]))
        case "exec_command_end" | "mcp_tool_call_end":
            progress.ended(event["call_id"], event.get("aggregated_output", ""), event.get("exit_code"))
        case "patch_apply_begin":
            progress.did("file", ", ".join(path.removeprefix(f"{folder}/") for path in event["changes"]))
        case "agent_message":
            progress.said(event["message"], event.get("phase"))
        case "agent_reasoning":
            progress.did("thinking", event["text"])
        case str(kind) if kind.startswith(("task_", "item_")) or kind.endswith("_delta"):
            progress.alive()


def _error_in(result: Json) -> Fault | None:
    return classify(result["content"][0]["text"], otherwise="failed") if result.get("isError") else None


def _fault(event: Json) -> Fault:
    info = event.get("codex_error_info")
    code = to_camel(info) if isinstance(info, str) else None
    return classify(f"{event['message']} {event.get('additional_details') or ''}", code)
