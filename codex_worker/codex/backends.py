"""The ways into Codex, by name."""

from codex_worker.codex import app_server, mcp
from codex_worker.codex import exec as exec_backend
from codex_worker.codex.binary import Codex
from codex_worker.codex.sessions import CodexBackend, Opener
from codex_worker.codex.turns import Backend
from codex_worker.config import BackendName

_OPENERS: dict[BackendName, Opener] = {
    "app-server": app_server.open_session,
    "exec": exec_backend.open_session,
    "mcp": mcp.open_session,
}


async def open_backend(name: BackendName, codex: Codex) -> Backend:
    if name == "mcp":
        await mcp.require_server(codex)
    return CodexBackend(codex, _OPENERS[name])
