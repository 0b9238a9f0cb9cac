"""The steps of a worker, as progress. The app server and `exec` differ here only in spelling."""

import shlex
from contextlib import suppress
from pathlib import Path

from pydantic.alias_generators import to_snake

from codex_worker.codex.protocol import Item
from codex_worker.codex.turns import Progress
from codex_worker.codex.wire import Json

_KNOWN = {"command_execution", "mcp_tool_call", "agent_message", "reasoning", "file_change", "web_search"}


def report_item(fields: Json, progress: Progress, folder: Path, *, done: bool) -> None:
    kind = to_snake(fields["type"])
    progress.alive()
    if kind not in _KNOWN:
        return
    item = Item.model_validate(fields)
    if done:
        _report_end(kind, item, progress, folder)
    elif kind == "command_execution":
        progress.started(item.id, "command", _without_shell(item.command))
    elif kind == "mcp_tool_call":
        progress.started(item.id, "tool", f"{item.server}.{item.tool}")


def _report_end(kind: str, item: Item, progress: Progress, folder: Path) -> None:
    match kind:
        case "command_execution" | "mcp_tool_call":
            progress.ended(item.id, item.aggregated_output or "", item.exit_code)
        case "agent_message":
            progress.said(item.text, "commentary" if item.delivery else item.phase)
        case "reasoning":
            progress.did("thinking", item.text or "\n".join(item.summary))
        case "file_change":
            progress.did("file", ", ".join(change.path.removeprefix(f"{folder}/") for change in item.changes))
        case "web_search":
            progress.did("tool", f"web search: {item.query}")


def _without_shell(command: str) -> str:
    """`make test`, out of `/bin/bash -c 'make test'`."""
    with suppress(ValueError):
        if len(command) < 10_000:  # shlex is slow
            _, option, script = shlex.split(command)
            return script if option in ("-c", "-lc") else command
    return command
