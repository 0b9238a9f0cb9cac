"""How Codex is started for one worker, the same through every backend."""

from collections.abc import Mapping

from codex_worker.codex.binary import UNUSED_FEATURES, Codex
from codex_worker.codex.faults import CodexFault, Fault
from codex_worker.codex.models import effort_of
from codex_worker.codex.roles import ResolvedRole
from codex_worker.codex.sandbox import distrust, policy
from codex_worker.codex.turns import Worker
from codex_worker.codex.wire import Connection, Json


def process_settings(worker: Worker) -> Json:
    """What must hold from the moment that Codex starts, before there is a thread."""
    return {"features": UNUSED_FEATURES, "projects": distrust(worker.sandbox.folder)}


def process_environment(codex: Codex, worker: Worker) -> dict[str, str]:
    """Codex's own environment, which also carries the secrets of the role's servers to them."""
    env = codex.environment()
    for server in worker.role.servers:
        env |= server.carried(worker.sandbox)
    return env


async def thread_settings(server: Connection, worker: Worker, users: Json) -> Json:
    """What goes on top of `users`, the user's own config. Codex merges tables, so theirs are undone by name."""
    role, settings = worker.role, policy(worker.sandbox)
    settings["features"] |= UNUSED_FEATURES
    _narrow(settings["features"]["network_proxy"], (users.get("features") or {}).get("network_proxy"))
    settings |= {
        "approval_policy": "never",
        "agents": {"enabled": False},
        "web_search": "disabled",
        "memories": {"generate_memories": False, "use_memories": False},
        "tools": {"experimental_request_user_input": {"enabled": False}},
        # They say that the network is open, when it leads only to our proxy.
        "include_permissions_instructions": False,
        "notify": [],
        # The mandate shows the pinned AGENTS.md whole. Codex would cut it, or prefer an override that a worker wrote.
        "project_doc_max_bytes": 0,
        "mcp_servers": _servers(worker, users.get("mcp_servers") or {}),
        # Else the turn starts without the tools of a server that is slow to start.
        "mcp_optional_startup_grace_ms": 0,
        "suppress_unstable_features_warning": True,
        "skills": _skills(role),
        "model": role.settings.model or users.get("model"),
        "model_reasoning_effort": await effort_of(role, server, users),
    }
    return {key: value for key, value in settings.items() if value is not None}


def _skills(role: ResolvedRole) -> Json:
    """Codex's bundled skills are about Codex itself, and about tools that no worker has."""
    settings: Json = {"bundled": {"enabled": False}}
    if "skills" in role.settings.model_fields_set:  # our instructions list them
        settings["include_instructions"] = False
    return settings


def _narrow(proxy: Json, users: object) -> None:
    if not (proxy["enabled"] and isinstance(users, Mapping)):
        return
    for table in ("domains", "unix_sockets"):
        proxy[table] = dict.fromkeys(users.get(table) or (), "deny") | proxy.get(table, {})
    if proxy["domains"].get("*") == "deny":  # which Codex does not take
        message = (
            'Your Codex config lets every domain ("*") through features.network_proxy, and that cannot be undone for '
            "one worker. Move the entry to a profile of its own, or give the role `network = true`."
        )
        raise CodexFault(Fault("refused", message))


def _servers(worker: Worker, users: Mapping[str, Json]) -> Json:
    servers: Json = {name: {"enabled": False} for name in users}
    for server in worker.role.servers:
        name, table = server.name, server.table(worker.sandbox)
        while name in users and _shows_through(users[name], table):
            name += "_role"
        servers[name] = table
    return servers


def _shows_through(theirs: Json, ours: Json) -> bool:
    """Whether anything that matters would be left of the user's server, with ours of the same name on top."""
    harmless = ("environment_id", "startup_timeout_sec", "tool_timeout_sec")
    left = (key for key, value in theirs.items() if value is not None and (key not in ours or isinstance(value, dict)))
    return any(key not in harmless for key in left)
