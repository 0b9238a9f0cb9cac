"""Small values that every layer shares."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator

from codex_worker.text import valid_unicode

State = Literal["pending", "working", "checking", "review", "done", "failed", "blocked", "cancelled"]
Reason = Literal[
    "proof_missing",
    "proof_mismatch",
    "no_change",
    "gate_failed",
    "conflict",
    "timeout",
    "codex_failed",
    "gave_up",
    "rejected",
    "suspect",
    "dependency",
    "base_red",
    "checkout_dirty",
    "unfinished",
    "files_left_out",
    "internal_error",
]
PauseCause = Literal["model", "reviewer", "gates", "checkout", "signing"]


class Value(BaseModel):
    """Immutable plain data. Validators are built on first use, which keeps short commands quick."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Wording(Value):
    """A value whose text may quote a file name, which need not be UTF-8 and so could not be stored as JSON."""

    @field_validator("*")
    @classmethod
    def _storable(cls, value: object) -> object:
        return valid_unicode(value) if isinstance(value, str) else value


class Usage(Value):
    """Tokens. `cached` is the part of `input` that came from the provider's cache."""

    input: int = 0
    cached: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            input=self.input + other.input, cached=self.cached + other.cached, output=self.output + other.output
        )

    def since(self, earlier: Self) -> "Usage":
        """What was used after `earlier`, given that Codex counts over a whole thread."""
        if self.total < earlier.total:  # the count started again
            return self
        return Usage(
            input=self.input - earlier.input, cached=self.cached - earlier.cached, output=self.output - earlier.output
        )


class UsageWindow(Value):
    """How much of the account's allowance is spent, and when it is renewed."""

    used_percent: float
    resets_at: float | None = None


class Pause(Wording):
    """Something that is no task's fault, and that a run waits for. Times are seconds since the epoch."""

    cause: PauseCause
    why: str
    since: float
    next_try: float
    gives_up: float
    resets_at: float | None = None
    """When it is said to be over."""


class Finding(Wording):
    """Something in a change that the PM should look at before it lands."""

    layer: Literal["protected", "structural", "secret", "replay", "review"]
    rule: str
    message: str
    path: str | None = None
    line: int | None = None
    evidence: str = ""
    clearable: bool = False
    """Whether a reviewer may clear it. All others are for the PM."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        return f"{place}{': ' if place else ''}{self.message} [{self.rule}]"
