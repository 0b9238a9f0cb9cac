"""The skills of a role, and the check that it was granted the tools they depend on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from codex_worker.codex.binary import codex_home
from codex_worker.codex.servers import Server
from codex_worker.config import FILE_NAME
from codex_worker.errors import SetupError
from codex_worker.text import one_line, read_text

_FOLDERS = (".agents/skills", ".codex/skills", ".claude/skills")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)^---", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: Path
    needs: tuple[str, ...]
    """The MCP servers or tools in its `dependencies.tools`."""

    @classmethod
    def load(cls, root: Path, name: str) -> Self:
        """The skill of that name or at that path. Raises a `SetupError` that goes on from its name."""
        places = [
            *(base / folder for base in (root, Path.home()) for folder in _FOLDERS),
            codex_home() / "skills",
            root,
        ]
        given = re.sub(r"^~(?=/)", lambda _: str(Path.home()), name).removesuffix("/SKILL.md")
        path = next((path for place in places if (path := place / given / "SKILL.md").is_file()), None)
        if path is None:
            raise SetupError(f"was not found. Put it in {_FOLDERS[0]}/{name}/SKILL.md, or give the path of its folder.")
        return cls(path.parent.name, _description(read_text(path)), path, _needs(path.parent / "agents/openai.yaml"))

    def require_tools(self, role: str, servers: Mapping[str, Server]) -> None:
        """Codex reads `dependencies.tools` as a mere label, so a worker would find out only in mid-task."""
        for need in self.needs:
            name, tool = _server_and_tool(need, servers)
            table = f"[roles.{role}.mcp.{name}]"
            if name not in servers:
                raise SetupError(f"needs the MCP server `{name}`. Add {table} to {FILE_NAME}.")
            enabled, disabled = servers[name].settings.enabled_tools, servers[name].settings.disabled_tools
            if tool in disabled:
                raise SetupError(f"needs the tool `{tool}`. Take it out of `disabled_tools` in {table}.")
            if enabled is not None and not ({tool} & {*enabled} if tool else {*enabled} - {*disabled}):
                wanted = f"the tool `{tool}`" if tool else f"a tool of `{name}`"
                raise SetupError(f"needs {wanted}. Add it to `enabled_tools` in {table}.")


def _server_and_tool(need: str, servers: Mapping[str, Server]) -> tuple[str, str | None]:
    """Reads `notes`, and for one tool `notes.search`, `notes/search` or `mcp__notes__search`."""
    if need in servers:
        return need, None
    name, *tool = re.split(r"__|[./:]", need.removeprefix("mcp__"), maxsplit=1)
    return name, tool[0] if tool else None


def _description(text: str) -> str:
    front = found[1] if (found := _FRONT_MATTER.match(text)) else ""
    try:
        return one_line(str(_yaml(front).get("description") or ""), 1024)
    except ValueError:  # Codex and Claude Code both take an unquoted description with a colon in it
        return one_line("".join(re.findall(r"^description:(.*)", front, re.MULTILINE)), 1024)


def _needs(path: Path) -> tuple[str, ...]:
    if not path.exists():
        return ()
    try:
        tools = (_yaml(read_text(path)).get("dependencies") or {}).get("tools") or []
        return tuple(tool["value"].strip() for tool in tools if tool.get("type", "mcp").lower() == "mcp")
    except ValueError as error:
        raise SetupError(f"has invalid YAML in {path}: {one_line(str(error))}. Fix it.") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise SetupError(f"has a wrong `dependencies.tools` in {path}. List entries of `type` and `value`.") from error


def _yaml(text: str) -> dict[str, Any]:
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(error) from error
    return document if isinstance(document, dict) else {}
