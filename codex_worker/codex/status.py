"""Trying the real settings once before a run, with no request to a model."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from codex_worker.codex.account import UsageWindow, read_usage_window, uses_chatgpt
from codex_worker.codex.app_server import start_thread
from codex_worker.codex.binary import KEY_VARIABLE, Codex, users_config
from codex_worker.codex.faults import CodexFault
from codex_worker.codex.models import Catalog
from codex_worker.codex.protocol import Model
from codex_worker.codex.remedies import inside_another_sandbox
from codex_worker.codex.roles import DEFAULT, ResolvedRole
from codex_worker.codex.sandbox import Sandbox
from codex_worker.codex.turns import Worker
from codex_worker.codex.wire import Connection, Json
from codex_worker.concurrency import both_to_the_end
from codex_worker.config import FILE_NAME, Config
from codex_worker.errors import SetupError
from codex_worker.text import one_line

# The API takes these for some models, though Codex offers them for none.
_UNLISTED_EFFORTS = ("none", "minimal")


@dataclass(frozen=True)
class CodexStatus:
    model: str | None
    """What a worker gets whose role names none."""
    effort: str | None
    window: UsageWindow | None = None
    """Known only under a ChatGPT login."""


async def check_settings(codex: Codex, roles: Iterable[ResolvedRole], config: Config | None = None) -> CodexStatus:
    """Refuse a Codex that is logged out, or that would refuse a worker of one of `roles`."""
    if config and config.sandbox == "container":
        roles = [role.with_settings(sandbox="danger-full-access") for role in roles]
    try:
        async with codex.briefly() as server:
            users = await users_config(server)  # first: with a broken config, Codex would only seem logged out
            account = await _require_login(codex, server)
            if not uses_chatgpt(account):
                return await _check_roles(server, users, roles, lists_every_model=False)
            status, window = await both_to_the_end(
                lambda: _check_roles(server, users, roles, lists_every_model=True), lambda: read_usage_window(server)
            )
            return replace(status, window=window)
    except CodexFault as error:
        message = f"Codex does not start. {one_line(str(error), 600)} Run `{codex.typed} doctor`."
        raise SetupError(inside_another_sandbox() or message) from error


async def _require_login(codex: Codex, server: Connection) -> Json:
    """The account. Its model provider may need none."""
    remedy = f"Run `{codex.typed} login`, or set {KEY_VARIABLE}."
    try:
        account = await server.call("account/read", {})
    except CodexFault as error:
        if error.fault.kind == "login":
            raise SetupError(f"Codex has lost its login: {one_line(str(error))} {remedy}") from error
        return {}  # Codex asks the network for it, and a run can wait for that
    if account.get("requiresOpenaiAuth") and not account.get("account"):
        raise SetupError(f"Codex is logged out. {remedy}")
    return account


async def _check_roles(
    server: Connection, users: Json, roles: Iterable[ResolvedRole], *, lists_every_model: bool
) -> CodexStatus:
    catalog = await Catalog.read(server)
    # Company limits bear on the sandbox, and a thread for each of a large plan's tasks would be slow.
    by_sandbox: dict[tuple[str, bool], ResolvedRole] = {}
    for role in roles:
        _check_model(role, catalog, users, lists_every_model=lists_every_model)
        by_sandbox.setdefault((role.settings.sandbox, role.settings.network is True), role)
    for role in by_sandbox.values():
        await _try_thread(server, users, role)
    name, effort = users.get("model"), users.get("model_reasoning_effort")
    if model := catalog.find(name):
        return CodexStatus(model.model, effort or model.default_reasoning_effort)
    return CodexStatus(name, effort)


def _check_model(role: ResolvedRole, catalog: Catalog, users: Json, *, lists_every_model: bool) -> None:
    """Under an API key or another provider, a model that Codex does not list may exist all the same."""
    name = role.settings.model or users.get("model")
    model = catalog.find(name)
    if model is None and name and lists_every_model:
        offered = ", ".join(model.model for model in catalog.models if not model.hidden)
        place = _place(role, role.settings.model)
        raise SetupError(f"Your Codex account has no model `{name}`. In {place}, choose one of: {offered}.")
    if model:
        _check_effort(role, model, users)


def _check_effort(role: ResolvedRole, model: Model, users: Json) -> None:
    effort = role.settings.effort or users.get("model_reasoning_effort")
    if model.efforts and effort and effort not in (*model.efforts, *_UNLISTED_EFFORTS):
        offered = ", ".join(model.efforts)
        place = _place(role, role.settings.effort)
        raise SetupError(f"The model `{model.model}` has no effort `{effort}`. In {place}, choose one of: {offered}.")


def _place(role: ResolvedRole, own_setting: str | None) -> str:
    if own_setting is None:
        return "Codex's own config.toml"
    return f"the plan or {FILE_NAME}" + ("" if role.name == DEFAULT else f", for `{role.name}`")


async def _try_thread(server: Connection, users: Json, role: ResolvedRole) -> None:
    with tempfile.TemporaryDirectory(prefix="codex-worker-") as folder:
        sandbox = Sandbox(Path(folder), network=role.settings.network is True, mode=role.settings.sandbox)
        worker = Worker(sandbox, replace(role, servers=()), instructions="", ephemeral=True)
        try:
            await start_thread(server, worker, users)
        except CodexFault as error:
            cause = one_line(str(error), 600)
            raise SetupError(f"Codex refuses the settings of the role `{role.name}`. {cause}") from error
