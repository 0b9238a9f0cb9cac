"""The ways into Codex, by name."""

from codex_worker.codex.app_server import AppServer
from codex_worker.codex.binary import Codex
from codex_worker.codex.turns import Backend
from codex_worker.config import BackendName
from codex_worker.errors import SetupError


async def open_backend(name: BackendName, codex: Codex) -> Backend:
    if name != "app-server":
        raise SetupError(f"The {name} backend is not built yet. Use app-server.")
    return AppServer(codex)
