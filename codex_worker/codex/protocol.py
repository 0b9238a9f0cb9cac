"""The part of the app server's protocol that we use. `codex app-server generate-json-schema` prints all of it."""

from typing import Any, Literal

from pydantic import AliasChoices, ConfigDict, Field
from pydantic.alias_generators import to_camel

from codex_worker.codex.faults import Fault, classify
from codex_worker.values import Usage, Value

CLIENT = {"name": "codex_worker", "version": "1"}

# The first two can be endless. Deltas of the model's own words stay on, as the only sign of life in a long thought.
_UNWANTED = [
    "item/commandExecution/outputDelta",
    "turn/diff/updated",
    "thread/started",
    "thread/status/changed",
]


class Message(Value):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    def sent(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


class Initialize(Message):
    client_info: dict[str, str] = CLIENT
    capabilities: dict[str, list[str]] = {"optOutNotificationMethods": _UNWANTED}


class KeyLogin(Message):
    type: Literal["apiKey"] = "apiKey"
    api_key: str


class ThreadStart(Message):
    """The sandbox is in `config`, and so is the `distrust` without which Codex would save trust in `cwd`."""

    cwd: str
    config: dict[str, Any]
    model: str | None = None
    approval_policy: Literal["never"] = "never"
    base_instructions: str | None = None
    developer_instructions: str | None = None


class ThreadResume(ThreadStart):
    thread_id: str
    exclude_turns: bool = True


class Text(Message):
    type: Literal["text"] = "text"
    text: str


class TurnStart(Message):
    thread_id: str
    input: list[Text]
    output_schema: dict[str, Any] | None = None


class TurnSteer(Message):
    thread_id: str
    expected_turn_id: str
    input: list[Text]


class TurnError(Message):
    message: str
    additional_details: str | None = None
    codex_error_info: str | dict[str, Any] | None = None

    def fault(self) -> Fault:
        return classify(f"{self.message} {self.additional_details or ''}", self.codex_error_info)


class Turn(Message):
    id: str
    status: str
    error: TurnError | None = None

    def fault(self) -> Fault | None:
        if self.status == "completed":
            return None
        if self.error:
            return self.error.fault()
        return Fault("interrupted" if self.status == "interrupted" else "failed", f"The turn ended as {self.status}.")


class Tokens(Message):
    """Every backend counts in these three fields."""

    input_tokens: int
    cached_input_tokens: int
    output_tokens: int

    def usage(self) -> Usage:
        return Usage(input=self.input_tokens, cached=self.cached_input_tokens, output=self.output_tokens)


class Window(Message):
    used_percent: float
    resets_at: float | None = None
    window_duration_mins: int | None = Field(
        None, validation_alias=AliasChoices("windowDurationMins", "window_minutes")
    )


class RateLimits(Message):
    primary: Window | None = None
    secondary: Window | None = None


class Effort(Message):
    reasoning_effort: str


class Model(Message):
    model: str
    hidden: bool = False
    is_default: bool = False
    default_reasoning_effort: str | None = None
    supported_reasoning_efforts: list[Effort] = []

    @property
    def efforts(self) -> list[str]:
        return [effort.reasoning_effort for effort in self.supported_reasoning_efforts]


class Change(Message):
    path: str


class Item(Message):
    """A step of the worker, from the app server or from `exec`. Its type decides which fields it has."""

    id: str
    type: str
    text: str = ""
    phase: str | None = None
    delivery: str | None = None
    """Set on a message that a tool sent in mid-turn."""
    summary: list[str] = Field(default_factory=list)
    command: str = ""
    aggregated_output: str | None = None
    exit_code: int | None = None
    changes: list[Change] = Field(default_factory=list)
    server: str = ""
    tool: str = ""
    query: str = ""
