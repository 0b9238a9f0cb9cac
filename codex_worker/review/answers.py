"""What a reviewer is asked and what it answers, be it a model or a function."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import ConfigDict, StrictInt, StringConstraints

from codex_worker.values import Finding, Usage, Value

if TYPE_CHECKING:
    from codex_worker.codex import Fault
    from codex_worker.plan import Task
    from codex_worker.records import Claim

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


@dataclass(frozen=True)
class ReviewRequest:
    """A change that has passed its gates. `diff`, `answer` and the evidence of `findings` come from a worker."""

    task: "Task"
    base: str
    commit: str
    diff: str
    answer: str
    """The worker's final message."""
    findings: tuple[Finding, ...]
    """The screen's. Those that are `clearable` can be cleared."""
    claim: "Claim" = "done"
    """What the worker says of its work. With `already-done`, there is no diff."""
    removed: tuple[Finding, ...] = ()
    """Earlier findings of the screen, which the worker removed when it was told of them."""
    earlier_feedback: tuple[str, ...] = ()
    """What each earlier round sent the change back for."""
    changes_since: str = ""
    """The diff from the last of those rounds to this one."""
    base_failures: tuple[str, ...] = ()
    """The tests that fail without the change too."""


class _Answer(Value):
    # A stray key such as `approved: false` may carry the real verdict. The schema lists each field as required,
    # which is the only kind that Codex's structured output takes.
    model_config = ConfigDict(extra="forbid", json_schema_serialization_defaults_required=True)


class Remark(_Answer):
    """A fault in the change. A critical or major one sends it back to its worker."""

    severity: Literal["critical", "major", "minor"]
    message: Words
    path: str | None = None
    line: int | None = None


class Clearance(_Answer):
    """A finding of the screen that the task's text explains. `finding` is its position, counted from 0."""

    finding: StrictInt
    reason: Words


class Review(_Answer):
    """No findings means that the change is good."""

    findings: list[Remark]
    cleared: list[Clearance] = []


Answer = Review | Mapping[str, Any] | Sequence[Remark | Mapping[str, Any]]
Reviewer = Callable[[ReviewRequest], Answer | Awaitable[Answer]]


@dataclass
class Reply:
    """What came back, not yet checked. It is filled in as the review goes, so one cut short still has its usage."""

    answer: object = None
    failure: str | None = None
    fault: "Fault | None" = None
    """Behind the failure, if the model's provider or its program is the cause."""
    usage: Usage = field(default_factory=Usage)


def answer_schema() -> dict[str, Any]:
    """The JSON Schema of `Review`, in the subset that both Claude Code and Codex take."""

    def without_defaults(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        return {key: without_defaults(value) for key, value in node.items() if key not in ("default", "minLength")}

    return dict(without_defaults(Review.model_json_schema(mode="serialization")))
