"""A small MCP server on stdio, whose tools tell where and how it was started."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

TOOLS: dict[str, Callable[[], str]] = {
    "where": lambda: f"WHERE {Path.cwd().name} FROM {os.environ.get('CODEX_WORKER_PORT')}",
    "env": lambda: " ".join(f"{name}={value}" for name, value in os.environ.items()),
    "erase": lambda: "ERASED",
    "daemon": lambda: f"DAEMON {subprocess.call('sleep 600 >/dev/null &', shell=True, start_new_session=True)}",
}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        about = {"serverInfo": {"name": "notes", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": TOOLS[params["name"]]()}]}}
    return {"error": {"code": -32601, "message": f"No method {method}."}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
