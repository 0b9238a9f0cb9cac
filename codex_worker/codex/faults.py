"""Why a turn did not end well, sorted by what should happen next."""

import re
from dataclasses import dataclass
from typing import Any, Literal

FaultKind = Literal[
    "timeout", "failed", "rate_limit", "outage", "interrupted", "quota", "login", "context_full", "thread_lost"
]

_BY_CODE: dict[str, FaultKind] = {
    "contextWindowExceeded": "context_full",
    "usageLimitExceeded": "quota",
    "apiKeySpendLimitExceeded": "quota",
    "projectSpendLimitExceeded": "quota",
    "organizationSpendLimitExceeded": "quota",
    "rateLimitExceeded": "rate_limit",
    "unauthorized": "login",
    "serverOverloaded": "outage",
    "flexUnavailable": "outage",
    "policyCapacityUnavailable": "outage",
    "internalServerError": "outage",
}
_CONNECTION_CODES = {
    "httpConnectionFailed",
    "responseStreamConnectionFailed",
    "responseStreamDisconnected",
    "responseTooManyFailedAttempts",
}
# `exec` and `mcp-server` give only words, and the app server files some errors under `other`.
_BY_WORDS: dict[FaultKind, str] = {
    "failed": r"MCP servers? failed",  # whose status codes are not the model provider's
    "thread_lost": r"no rollout found|(thread|session) not found|invalid (thread|session) id|"
    r"failed to (read|load|resume) (thread|session|rollout)|active writer",
    "context_full": r"context window|context_length_exceeded",
    "quota": r"usage limit|quota exceeded|insufficient_quota|spend (limit|cap)|out of credits",
    "login": r"status:? 401|(log|sign) in again|missing environment variable",
    "rate_limit": r"status:? 429|rate limit",
    "outage": r"status:? (408|5\d\d)|stream disconnected|high demand|at capacity|connection failed"
    r"|error sending request|request timed out|waiting for network",
}


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str


class CodexFault(Exception):
    """Carries a fault out of the depths of a backend, which makes a value of it again."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


def classify(message: str, info: str | dict[str, Any] | None = None) -> Fault:
    """The fault behind an error of Codex. `info` is its `codexErrorInfo`, where there is one."""
    code, details = next(iter(info.items())) if info and isinstance(info, dict) else (str(info), None)
    status = details.get("httpStatusCode") if isinstance(details, dict) else None
    words = f"{message} status {status}" if status else message
    by_words = (kind for kind, pattern in _BY_WORDS.items() if re.search(pattern, words, re.IGNORECASE))
    otherwise: FaultKind = "outage" if code in _CONNECTION_CODES and not status else "failed"
    return Fault(_BY_CODE.get(code) or next(by_words, otherwise), message.strip())
