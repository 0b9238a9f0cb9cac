"""The MCP servers of a role: read from the config or `.mcp.json`, and handed to Codex without their secrets."""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from codex_worker.codex.binary import INSIDE_VARIABLE
from codex_worker.codex.ports import PORT_VARIABLES
from codex_worker.codex.programs import anchored
from codex_worker.codex.sandbox import Sandbox
from codex_worker.config import FILE_NAME, McpServer
from codex_worker.errors import SetupError
from codex_worker.processes import MARK_VARIABLE
from codex_worker.text import read_text

SHARED_FILE = ".mcp.json"
WORKTREE_VARIABLE = "CODEX_WORKER_WORKTREE"
STARTUP_SECONDS = 30
SHORTEST_SECRET = 8

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\}")
_PER_WORKER = (*PORT_VARIABLES, WORKTREE_VARIABLE)
_SECRET_NAME = re.compile("key|token|secret|pass|auth|credential|cookie|dsn|url|uri", re.IGNORECASE)


@dataclass(frozen=True)
class Server:
    name: str
    settings: McpServer = field(repr=False)
    """With every variable expanded but those that differ by worker."""
    secrets: frozenset[str] = field(default=frozenset(), repr=False)

    @classmethod
    def load(cls, root: Path, name: str, given: McpServer) -> Self:
        """Raises a `SetupError` that goes on from the server's name."""
        written = given if given.command or given.url else _shared(root, name, given)
        if written.command and written.url:
            raise SetupError("has both `command` and `url`. Keep one.")
        variables = {**os.environ, "CLAUDE_PROJECT_DIR": str(root)} | {name: f"${{{name}}}" for name in _PER_WORKER}
        server = _mapped(written, lambda text: expand(text, variables))
        _check_texts(server)
        secrets = _secrets(written, server, variables)
        return cls(name, anchored(server, root) if server.command else server, secrets)

    @property
    def private_url(self) -> bool:
        return self.settings.url in self.secrets

    def table(self, sandbox: Sandbox) -> dict[str, Any]:
        """Its entry in Codex's `mcp_servers`, which names the variables of `carried` and holds none of their values."""
        server = self._in(sandbox)
        table: dict[str, Any] = {
            "enabled": True,
            "required": server.required,
            "default_tools_approval_mode": "approve",
            "startup_timeout_sec": server.startup_timeout or STARTUP_SECONDS,
            "disabled_tools": server.disabled_tools,
        }
        if server.enabled_tools is not None:
            table["enabled_tools"] = server.enabled_tools
        if server.url:
            return table | {"url": server.url, "env_http_headers": {key: self._carrier(key) for key in server.headers}}
        return table | {
            "command": "/bin/sh",
            "args": ["-c", f'eval "${self._carrier()}"'],
            "cwd": str(sandbox.folder),
            "env_vars": [self._carrier(), INSIDE_VARIABLE, MARK_VARIABLE],
        }

    def carried(self, sandbox: Sandbox) -> dict[str, str]:
        """What reaches it through the environment of Codex: its headers, or the script that starts it."""
        server = self._in(sandbox)
        if not server.command:
            return {self._carrier(key): value for key, value in server.headers.items()}
        exports = shlex.join(f"{name}={value}" for name, value in (_of_worker(sandbox) | server.env).items())
        script = f"unset {self._carrier()}; export {exports}; exec {shlex.join([server.command, *server.args])}"
        return {self._carrier(): script}

    def _carrier(self, header: str = "") -> str:
        return f"CODEX_WORKER_MCP_{f'{self.name}:{header}'.encode().hex()}"

    def _in(self, sandbox: Sandbox) -> McpServer:
        own = _of_worker(sandbox)
        return _mapped(self.settings, lambda text: _VARIABLE.sub(lambda found: own.get(found[1], found[0]), text))


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`${NAME}` and `${NAME:-default}` as Claude Code reads them: unset stays as written, and empty stays empty."""
    return _VARIABLE.sub(lambda found: variables.get(found[1], found[0] if found[2] is None else found[2]), text)


def failure_notice(name: str, cause: str | None) -> str:
    return f"The MCP server {name} did not start, so the worker goes on without it: {cause or 'no cause was given'}"


def _check_texts(server: McpServer) -> None:
    if any("\0" in text for text in _texts(server)):
        raise SetupError("has a NUL character in its settings. Remove it.")
    for name in server.env:
        if not (name.isascii() and name.isidentifier()):
            raise SetupError(f"sets `{name}`, which is not a variable's name. Use letters, digits and `_`.")


def _secrets(written: McpServer, expanded: McpServer, variables: Mapping[str, str]) -> frozenset[str]:
    """The values whose names suggest a secret, and a URL with a variable, a query or a login in it."""
    named = [*expanded.env.items(), *expanded.headers.items()]
    for text in _texts(written):
        named += [(found[1], variables.get(found[1], "")) for found in _VARIABLE.finditer(text)]
    secrets = [value for name, value in named if _SECRET_NAME.search(name)]
    if expanded.url and (expanded.url != written.url or re.search("[?@]", expanded.url)):
        secrets.append(expanded.url)
    return frozenset(secret for secret in secrets if len(secret) >= SHORTEST_SECRET)


def _of_worker(sandbox: Sandbox) -> dict[str, str]:
    ports = {name: sandbox.env[name] for name in PORT_VARIABLES if name in sandbox.env}
    return ports | {WORKTREE_VARIABLE: str(sandbox.folder)}


def _texts(server: McpServer) -> list[str]:
    return [server.command or "", *server.args, *server.env.values(), server.url or "", *server.headers.values()]


def _mapped(server: McpServer, change: Callable[[str], str]) -> McpServer:
    return server.model_copy(
        update={
            "command": server.command and change(server.command),
            "args": [change(arg) for arg in server.args],
            "env": {name: change(value) for name, value in server.env.items()},
            "url": server.url and change(server.url),
            "headers": {name: change(value) for name, value in server.headers.items()},
        }
    )


def _shared(root: Path, name: str, given: McpServer) -> McpServer:
    """Claude Code's server of that name, with what the role says of it on top."""
    entry = _shared_entry(root, name)
    if entry.get("type") in ("sse", "ws"):
        raise SetupError(
            f"is of type {entry['type']}, and Codex speaks only stdio and HTTP. Give the role its HTTP `url`."
        )
    try:
        shared = McpServer(**{key: entry[key] for key in ("command", "args", "env", "url", "headers") if key in entry})
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise SetupError(f"has a wrong `{place}` in {SHARED_FILE}: {first['msg'].lower()}. Fix it.") from None
    own = {key: getattr(given, key) for key in given.model_fields_set - {"command", "url"}}
    return shared.model_copy(update=own | {"env": shared.env | given.env, "headers": shared.headers | given.headers})


def _shared_entry(root: Path, name: str) -> dict[str, Any]:
    servers = _shared_servers(root / SHARED_FILE)
    entry = servers.get(name)
    if isinstance(entry, dict) and (entry.get("command") or entry.get("url")):
        return entry
    known = f" (it has {', '.join(servers)})" if servers and name not in servers else ""
    raise SetupError(f"is not defined in {SHARED_FILE}{known}. Give it a `command` or `url` there or in {FILE_NAME}.")


def _shared_servers(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path)) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise SetupError(f"comes from {SHARED_FILE}, which is not valid JSON: {error}. Fix it.") from error
    servers = document.get("mcpServers") if isinstance(document, dict) else None
    return servers if isinstance(servers, dict) else {}
