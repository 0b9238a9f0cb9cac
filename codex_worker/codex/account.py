"""The user's login and usage window, as an app server sees them. Nothing here sends a request to a model."""

from contextlib import suppress
from dataclasses import dataclass

from codex_worker.clock import time_limit
from codex_worker.codex.faults import CodexFault
from codex_worker.codex.protocol import RateLimits
from codex_worker.codex.wire import Connection, Json, understood

USAGE_SECONDS = 3


@dataclass(frozen=True)
class UsageWindow:
    """The fullest of a ChatGPT plan's usage windows."""

    used_percent: float
    resets_at: float | None = None
    """Seconds since the epoch."""
    minutes: int | None = None
    """How long the window is."""


def usage_window(snapshot: Json) -> UsageWindow | None:
    limits = RateLimits.model_validate(snapshot)
    windows = [window for window in (limits.primary, limits.secondary) if window]
    if not windows:
        return None
    fullest = max(windows, key=lambda window: (window.used_percent, window.resets_at or 0))
    return UsageWindow(fullest.used_percent, fullest.resets_at, fullest.window_duration_mins)


def uses_chatgpt(account: Json) -> bool:
    """Whether an answer to `account/read` means that requests go out under a ChatGPT login."""
    return bool(account.get("requiresOpenaiAuth")) and (account.get("account") or {}).get("type") == "chatgpt"


async def read_usage_window(server: Connection) -> UsageWindow | None:
    """None if it cannot be had quickly."""
    with suppress(CodexFault), understood("its usage limits"):
        async with time_limit(USAGE_SECONDS):
            return usage_window((await server.call("account/rateLimits/read", None))["rateLimits"])
    return None


async def login_works(server: Connection) -> bool:
    """Whether a ChatGPT login is still good, once renewed if need be. A key cannot be renewed, so it is not."""
    if not uses_chatgpt(await server.call("account/read", {})):
        return False
    if not await _is_rejected(server):
        return True
    renewed = await server.call("account/read", {"refreshToken": True})
    return uses_chatgpt(renewed) and not await _is_rejected(server)


async def _is_rejected(server: Connection) -> bool:
    try:
        await server.call("account/rateLimits/read", None)
    except CodexFault as error:
        return error.fault.kind == "login"
    return False
