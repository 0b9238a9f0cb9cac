"""The models that Codex knows, and their efforts."""

from dataclasses import dataclass
from typing import Self

from codex_worker.codex.protocol import Model
from codex_worker.codex.roles import ResolvedRole
from codex_worker.codex.wire import Connection, Json, understood

# In rising order. `ultra` is left out: it stands for sub-agents, which no worker has.
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class Catalog:
    models: tuple[Model, ...]

    @classmethod
    async def read(cls, server: Connection) -> Self:
        models: list[Model] = []
        params: Json = {"includeHidden": True}
        with understood("its list of models"):
            while True:
                page = await server.call("model/list", params)
                models += map(Model.model_validate, page["data"])
                if not page.get("nextCursor"):
                    return cls(tuple(models))
                params["cursor"] = page["nextCursor"]

    def find(self, name: str | None) -> Model | None:
        """The model of that name, or with none the default one."""
        for model in self.models:
            if model.model == name or (name is None and model.is_default):
                return model
        return None

    def effort_above(self, name: str | None, effort: str | None) -> str | None:
        """The model's next effort above `effort`, or above its default. `effort` itself if there is none."""
        model = self.find(name)
        if model is None:
            return effort
        current = effort or model.default_reasoning_effort
        higher = _EFFORTS[_EFFORTS.index(current) + 1 :] if current in _EFFORTS else ()
        return next((candidate for candidate in higher if candidate in model.efforts), effort)


async def effort_of(role: ResolvedRole, server: Connection, users: Json) -> str | None:
    """The effort that a worker of `role` asks for, given `users`, the user's own Codex config."""
    effort: str | None = role.settings.effort or users.get("model_reasoning_effort")
    if not role.higher_effort:
        return effort
    catalog = await Catalog.read(server)
    return catalog.effort_above(role.settings.model or users.get("model"), effort)
