"""The Codex config of one worker, the same through every backend."""

from collections.abc import Iterable

from codex_worker.codex.sandbox import policy
from codex_worker.codex.turns import Json, Worker

FEATURES = {"apps": False, "plugins": False, "hooks": False, "shell_snapshot": False}


def worker_settings(worker: Worker, foreign_servers: Iterable[str]) -> Json:
    """What goes on top of the user's config. `foreign_servers` are the MCP servers that it names."""
    role, settings = worker.role.settings, policy(worker.sandbox)
    settings["features"] |= FEATURES
    settings |= {
        "approval_policy": "never",
        "agents": {"enabled": False},
        "notify": [],
        "mcp_servers": {name: {"enabled": False} for name in foreign_servers},
        "model": role.model,
        "model_reasoning_effort": role.effort,
    }
    return {key: value for key, value in settings.items() if value is not None}
