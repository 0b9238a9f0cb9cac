"""Roles: the model, sandbox, instructions, skills and MCP servers of a worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from codex_worker.codex.servers import Server
from codex_worker.codex.skills import Skill
from codex_worker.config import FILE_NAME, Config, Role
from codex_worker.errors import SetupError
from codex_worker.templating import render

DEFAULT = "default"


@dataclass(frozen=True)
class ResolvedRole:
    name: str = DEFAULT
    settings: Role = field(default_factory=Role, repr=False)
    notes: str = ""
    """What the base instructions say of this role."""
    servers: tuple[Server, ...] = ()
    higher_effort: bool = False

    @property
    def read_only(self) -> bool:
        return self.settings.sandbox == "read-only"

    def with_settings(self, **settings: object) -> Self:
        return replace(self, settings=self.settings.model_copy(update=settings))

    def with_higher_effort(self) -> Self:
        """This role, one effort above what it would use. Its session asks Codex which efforts the model has."""
        return replace(self, higher_effort=True)

    def redact(self, text: str) -> str:
        """`text` without the secrets of this role's servers."""
        for secret in sorted((secret for server in self.servers for secret in server.secrets), key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text


@dataclass(frozen=True)
class Roles:
    by_name: dict[str, ResolvedRole]

    @classmethod
    def load(cls, root: Path, config: Config) -> Self:
        """The roles of the checkout at `root`, each checked."""
        roles = {name: _resolve(root.absolute(), name, role) for name, role in config.roles.items()}
        return cls({DEFAULT: ResolvedRole()} | roles)

    def get(self, name: str | None, *, model: str | None = None, effort: str | None = None) -> ResolvedRole:
        """The role of that name, or the default one, with a task's own `model` and `effort` on top."""
        role = self.by_name.get(name or DEFAULT)
        if role is None:
            known = ", ".join(self.by_name)
            raise SetupError(f"There is no role `{name}`. Add [roles.{name}] to {FILE_NAME}, or use one of: {known}.")
        return role.with_settings(model=model or role.settings.model, effort=effort or role.settings.effort)


def _resolve(root: Path, name: str, role: Role) -> ResolvedRole:
    servers, skills = {}, []
    for server, given in role.mcp.items():
        with _about(f"The MCP server `{server}` of the role `{name}`"):
            servers[server] = Server.load(root, server, given)
    for skill in role.skills:
        with _about(f"The skill `{skill}` of the role `{name}`"):
            skills.append(Skill.load(root, skill))
            skills[-1].require_tools(name, servers)
    notes = render("prompts/role.md.j2", root, name=name, role=role, skills=skills)
    return ResolvedRole(name, role, notes.strip(), tuple(servers.values()))


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        cause = str(error)
        raise SetupError(f"{subject} {cause}" if cause[0].islower() else f"{subject}: {cause}") from error
