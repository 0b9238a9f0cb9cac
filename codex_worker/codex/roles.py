"""Roles: the model, sandbox, instructions, skills and MCP servers of a worker."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from codex_worker.config import FILE_NAME, Config, Role
from codex_worker.errors import SetupError

DEFAULT = "default"


@dataclass(frozen=True)
class ResolvedRole:
    name: str = DEFAULT
    settings: Role = field(default_factory=Role)
    notes: str = ""
    """What the base instructions say of this role."""

    @property
    def read_only(self) -> bool:
        return self.settings.sandbox == "read-only"


@dataclass(frozen=True)
class Roles:
    by_name: dict[str, ResolvedRole]

    @classmethod
    def load(cls, root: Path, config: Config) -> Self:
        """The roles of the checkout at `root`, each checked."""
        roles = {name: ResolvedRole(name, role, role.instructions) for name, role in config.roles.items()}
        return cls({DEFAULT: ResolvedRole()} | roles)

    def get(self, name: str | None, *, model: str | None = None, effort: str | None = None) -> ResolvedRole:
        """The role of that name, or the default one, with a task's own `model` and `effort` on top."""
        role = self.by_name.get(name or DEFAULT)
        if role is None:
            known = ", ".join(self.by_name)
            raise SetupError(f"There is no role `{name}`. Add [roles.{name}] to {FILE_NAME}, or use one of: {known}.")
        chosen = {"model": model or role.settings.model, "effort": effort or role.settings.effort}
        return replace(role, settings=role.settings.model_copy(update=chosen))
