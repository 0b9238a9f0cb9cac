"""Why a turn did not end well, sorted by what should happen next."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

FaultKind = Literal[
    # About this turn
    "timeout",
    "failed",
    "interrupted",
    "context_full",
    "thread_lost",
    # About every turn, and waiting may cure it
    "rate_limit",
    "outage",
    "quota",
    # About every turn, and only a person can cure it
    "login",
    "no_credit",
    "refused",
]

_BY_CODE: dict[str, FaultKind] = {
    "contextWindowExceeded": "context_full",
    "apiKeySpendLimitExceeded": "no_credit",
    "projectSpendLimitExceeded": "no_credit",
    "organizationSpendLimitExceeded": "no_credit",
    "rateLimitExceeded": "rate_limit",
    "unauthorized": "login",
    "modelNotFound": "refused",
    "serverOverloaded": "outage",
    "flexUnavailable": "outage",
    "policyCapacityUnavailable": "outage",
    "internalServerError": "outage",
    "bioPolicy": "failed",
    "cyberPolicy": "failed",
    "inferenceHookDenied": "failed",
    "misalignmentPolicyViolation": "failed",
    "sandboxError": "failed",
    "sessionBudgetExceeded": "failed",
    "tooManyDenials": "failed",
}

_UNAVAILABLE = r"not supported|unsupported|not found|does not exist|not available|no longer|retired|deprecated"
# The first that matches decides. `exec` gives only words, the app server files many errors under `other`, and its one
# code `usageLimitExceeded` covers both a window that reopens and an empty account.
_BY_WORDS: tuple[tuple[FaultKind, str], ...] = (
    ("failed", r"MCP servers? failed"),  # whose status codes are not the model provider's
    ("thread_lost", r"no rollout found|(thread|session) not found|invalid (thread|session) id"),
    ("thread_lost", r"failed to (read|load|resume) (thread|session|rollout)|active writer"),
    ("context_full", r"context window|context_length_exceeded|maximum context length"),
    ("no_credit", r"quota exceeded|insufficient_quota|spend (limit|cap)|out of credits|status:? 402"),
    ("no_credit", r"to use Codex with your ChatGPT plan"),
    ("quota", r"usage limit"),
    ("login", r"status:? 401|401 unauthorized|unauthorized \(401|(log|sign) in again|missing environment variable"),
    ("rate_limit", r"status:? 429|rate limit"),
    ("failed", r"invalid_prompt|invalid prompt|flagged|content.(policy|filter)|invalid image|image poisoning"),
    ("failed", r"status:? 413|string_above_max_length|exceeds the maximum length|agent loop died"),
    ("outage", r"status:? (408|5\d\d)|high demand|at capacity|temporarily"),
    ("refused", rf"\bmodel\b['`\" ][^,]{{0,80}}({_UNAVAILABLE})|(no such|unknown|unsupported|invalid) model"),
    ("refused", r"model_not_found|access to (the )?model|newer version of Codex"),
    ("refused", r"unsupported[ _](value|parameter)|reasoning[._ ]effort"),
    ("refused", r"(load|loading|reload) (the )?config|config\.toml"),
    ("outage", r"stream disconnected|connection failed|error sending request|timed out"),
    ("outage", r"discovery failed|waiting for network"),
)

# In local time, with a date unless it is today: "try again at Jan 3rd, 2027 6:30 PM."
_TRY_AGAIN = re.compile(
    r"try again at (?:(?P<month>[a-z]{3}) (?P<day>\d+)[a-z]{2}, (?P<year>\d{4}) )?"
    r"(?P<hour>\d+):(?P<minute>\d+) (?P<half>[AP])M",
    re.IGNORECASE,
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str
    resets_at: float | None = None
    """For `quota`, when the usage window reopens, in seconds since the epoch. It may reopen sooner."""


class CodexFault(Exception):
    """Carries a fault out of the depths of a backend, which makes a value of it again."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


def classify(message: str, info: str | dict[str, Any] | None = None, *, otherwise: FaultKind = "outage") -> Fault:
    """The fault behind an error of Codex. `info` is its `codexErrorInfo`, where there is one.

    An error that ends a turn comes from the provider or the network, so one that we do not know is no task's fault.
    """
    code, status = _code_and_status(info)
    words = f"{message} status {status}" if status else message
    kind = _BY_CODE.get(code) or _kind_by_words(words) or ("quota" if code == "usageLimitExceeded" else otherwise)
    return Fault(kind, message.strip(), _reset_time(message) if kind == "quota" else None)


def _code_and_status(info: str | dict[str, Any] | None) -> tuple[str, object]:
    if not (info and isinstance(info, dict)):
        return str(info), None
    code, details = next(iter(info.items()))
    return code, details.get("httpStatusCode") if isinstance(details, dict) else None


def _kind_by_words(words: str) -> FaultKind | None:
    for kind, pattern in _BY_WORDS:
        if re.search(pattern, words, re.IGNORECASE):
            return kind
    return None


def _reset_time(message: str) -> float | None:
    """The end of the minute that the message names, as Codex leaves the seconds out."""
    if found := _TRY_AGAIN.search(message):
        with suppress(ValueError, OverflowError):
            day = date.today()
            if found["month"]:
                day = date(int(found["year"]), _MONTHS.index(found["month"]) + 1, int(found["day"]))
            hour = int(found["hour"]) % 12 + (12 if found["half"] == "P" else 0)
            return datetime(day.year, day.month, day.day, hour, int(found["minute"])).timestamp() + 60
    return None
