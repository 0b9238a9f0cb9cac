"""The `exec` backend: `codex exec --json`, one process a turn, judged by its events and never by its status."""

import json
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from codex_worker.codex.binary import Codex, users_config
from codex_worker.codex.child import Child, start
from codex_worker.codex.faults import Fault, classify
from codex_worker.codex.history import ended_on_commentary, unarchive
from codex_worker.codex.items import report_item
from codex_worker.codex.protocol import Tokens
from codex_worker.codex.sandbox import take_inheritable
from codex_worker.codex.servers import Server, failure_notice
from codex_worker.codex.settings import process_environment, thread_settings
from codex_worker.codex.turns import Progress, Session, Worker
from codex_worker.codex.wire import Json, json_lines, understood
from codex_worker.toml import toml

MAX_ARGUMENT_BYTES = 120_000
"""Linux takes 128 KiB in one argument."""

# No event tells of a server that failed, but the log does.
_SERVER_FAILED = re.compile(r'MCP server startup failed server_name="(.*?)" error=(.*)')
_TOO_PRIVATE = "its URL may hold a secret, which `codex exec` would show in its arguments. Use the app-server backend."


@asynccontextmanager
async def open_session(codex: Codex, worker: Worker) -> AsyncIterator[Session]:
    left_out = [server for server in worker.role.servers if server.private_url]
    usable = tuple(server for server in worker.role.servers if not server.private_url)
    worker = replace(worker, role=replace(worker.role, servers=usable))
    async with codex.briefly() as server:
        settings = await thread_settings(server, worker, await users_config(server))
        if worker.thread:
            await unarchive(server, worker.thread)
    with tempfile.TemporaryDirectory(prefix="codex-worker-") as scratch:
        yield _Session(codex, worker, settings, left_out, Path(scratch))


class _Session:
    def __init__(self, codex: Codex, worker: Worker, settings: Json, left_out: list[Server], scratch: Path) -> None:
        self._codex, self._worker, self._scratch = codex, worker, scratch
        self._left_out = left_out
        self._thread = worker.thread
        self._env = process_environment(codex, worker)
        self._env |= take_inheritable(settings, self._env)
        self._settings = settings | self._instruction_settings()

    async def turn(self, prompt: str, output_schema: Json | None, progress: Progress) -> Fault | None:
        for server in self._left_out:
            if server.settings.required:
                return Fault("failed", f"The required MCP server {server.name} cannot start: {_TOO_PRIVATE}")
            progress.warn(failure_notice(server.name, _TOO_PRIVATE))
        if not (self._thread or self._instruction_settings()):
            prompt = f"{self._worker.instructions}\n\n{prompt}"
        async with start(self._command(output_schema), env=self._env) as child:
            child.log.on_line = lambda line: _report_failed_server(line, progress)
            await child.write(prompt)
            await child.end_input()
            fault = await self._follow(child, progress)
        # Its events leave out the phase of a message.
        if not fault and progress.final and self._thread and await ended_on_commentary(self._codex, self._thread):
            progress.final = None
        return fault

    def _instruction_settings(self) -> Json:
        """Empty if the instructions are too long for an argument."""
        instructions = self._worker.instructions
        if self._worker.replace_system_prompt:
            return {"model_instructions_file": self._file("instructions.md", instructions)}
        if len(toml(instructions).encode()) < MAX_ARGUMENT_BYTES:
            return {"developer_instructions": instructions}
        return {}

    def _command(self, output_schema: Json | None) -> list[str]:
        argv = self._codex.command("exec", "--json", "--skip-git-repo-check", settings=self._settings)
        argv += ["--cd", str(self._worker.sandbox.folder)]  # or a resumed thread goes back to its old folder
        if self._worker.ephemeral:
            argv.append("--ephemeral")
        if output_schema:
            argv += ["--output-schema", self._file("schema.json", json.dumps(output_schema))]
        return [*argv, "resume", self._thread, "-"] if self._thread else [*argv, "-"]

    async def _follow(self, child: Child, progress: Progress) -> Fault | None:
        async for event in json_lines(child.stdout):
            with understood(str(event.get("type"))):
                if event.get("type") == "turn.completed":
                    progress.spent(Tokens.model_validate(event["usage"]).usage())
                    return None
                if fault := self._notice(event, progress):
                    return fault
        return await child.last_words()

    async def steer(self, text: str) -> bool:
        return False

    def _notice(self, event: Json, progress: Progress) -> Fault | None:
        match event.get("type"):
            case "thread.started":
                if self._thread not in (None, event["thread_id"]):
                    return Fault("thread_lost", f"Codex has no thread {self._thread}.")
                self._thread = event["thread_id"]
                progress.in_thread(event["thread_id"])
            case "turn.failed":
                return classify(event["error"]["message"])
            case "error" if event["message"].startswith("Reconnecting"):
                progress.retrying(classify(event["message"]))
            case "item.completed" if event["item"]["type"] == "error":
                progress.warn(event["item"]["message"])
            case "item.started" | "item.completed" as kind:
                report_item(event["item"], progress, self._worker.sandbox.folder, done=kind == "item.completed")
            case "turn.started" | "item.updated":
                progress.alive()
        return None

    def _file(self, name: str, text: str) -> str:
        (self._scratch / name).write_text(text, encoding="utf-8")
        return str(self._scratch / name)


def _report_failed_server(line: str, progress: Progress) -> None:
    if found := _SERVER_FAILED.search(line):
        progress.warn(failure_notice(found[1], found[2]))
