"""The part of the app server's protocol that we read. `codex app-server generate-json-schema` prints all of it."""

from typing import Any

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from codex_worker.codex.faults import Fault, classify
from codex_worker.values import Usage, Value


class Message(Value):
    model_config = ConfigDict(alias_generator=to_camel)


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
    input_tokens: int
    cached_input_tokens: int
    output_tokens: int

    def usage(self) -> Usage:
        return Usage(input=self.input_tokens, cached=self.cached_input_tokens, output=self.output_tokens)
