"""From a reviewer's reply to what becomes of the change. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pydantic import ValidationError

from codex_worker.review.answers import Reply, Review
from codex_worker.text import one_line
from codex_worker.values import Finding, Usage

if TYPE_CHECKING:
    from codex_worker.codex import Fault

MAX_REMARKS = 50
MAX_REMARK_CHARACTERS = 4_000

_GRAVITY = ("critical", "major", "minor")


@dataclass(frozen=True)
class Verdict:
    action: Literal["land", "send_back", "hold"]
    text: str = ""
    """For `send_back`, what the worker is told. Otherwise a line for people."""
    findings: tuple[Finding, ...] = ()
    """Those that stand. A reviewer's have the layer `review`, and their severity as their rule."""
    usage: Usage | None = None
    is_answer: bool = True
    """False when the change is held because the reviewer gave no usable answer."""
    fault: "Fault | None" = None


def weigh(reply: Reply, screened: Sequence[Finding]) -> Verdict:
    """Only a well-formed answer with nothing grave, and with no finding of the screen left, lets a change land."""
    usage = reply.usage if reply.usage.total else None
    review = reply.failure or _parse(reply.answer, len(screened))
    if isinstance(review, str):
        return Verdict("hold", f"Not reviewed: {one_line(review, 400)}", tuple(screened), usage, False, reply.fault)

    reasons = {entry.finding: entry.reason for entry in review.cleared if screened[entry.finding].clearable}
    standing = [finding for number, finding in enumerate(screened) if number not in reasons]
    remarks = _gravest_first(review)
    # A waiver stays on record, for whoever reads the run later.
    waivers = [_finding("cleared", why, screened[n].path, screened[n].line) for n, why in reasons.items()]
    findings = (*standing, *remarks, *waivers)
    if any(remark.rule != "minor" for remark in remarks):
        return Verdict("send_back", "\n".join(f"- {remark}" for remark in remarks), findings, usage)
    if standing:
        return Verdict("hold", str(standing[0]), findings, usage)
    return Verdict("land", "", findings, usage)


def _parse(answer: object, screened: int) -> Review | str:
    """The review, or what is wrong with it."""
    try:
        review = Review.model_validate({"findings": answer} if isinstance(answer, list | tuple) else answer)
    except ValidationError as error:
        first = error.errors()[0]
        return f"the reviewer's answer is out of shape ({'.'.join(map(str, first['loc'])) or 'all'}: {first['msg']})."
    if strays := [entry.finding for entry in review.cleared if entry.finding not in range(screened)]:
        return f"the reviewer cleared finding {strays[0]}, which does not exist."
    return review


def _gravest_first(review: Review) -> list[Finding]:
    remarks = sorted(review.findings, key=lambda remark: _GRAVITY.index(remark.severity))[:MAX_REMARKS]
    return [_finding(remark.severity, remark.message, remark.path, remark.line) for remark in remarks]


def _finding(rule: str, message: str, path: str | None, line: int | None) -> Finding:
    path = path and one_line(path, 300)
    return Finding(layer="review", rule=rule, message=one_line(message, MAX_REMARK_CHARACTERS), path=path, line=line)
