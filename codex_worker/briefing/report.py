"""The control line that ends a worker's final message: `STATUS: ...` or `GAVE_UP: ...`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, cast

from codex_worker.briefing.proof import COLON, DECORATION, without_proof

Status = Literal["done", "partial", "already-done", "needs-install", "expected-red", "gave-up"]

_START = r"(?:[-+>#*_`~ \t]|\d+[.)]){0,12}"
_WORDS = "done|partial|already[-_ ]done|needs[-_ ]install|expected[-_ ]red"
_STATUS = re.compile(rf"{_START}STATUS{COLON}({_WORDS})(?![^\W_])(.*)", re.IGNORECASE)
_GAVE_UP = re.compile(rf"{_START}GAVE\\?_UP{COLON}(.*)")
_FENCE = re.compile(r"[> \t]{0,12}(`{3,}(?=[^`]*$)|~{3,})(.*)")
# "STATUS: done, except for the tests" is not done.
_RESERVATION = re.compile(
    r"\b(except|but|not|apart|only|left|remain\w*|partial\w*|pending|mostly|to ?do)\b", re.IGNORECASE
)
_SEPARATORS = DECORATION + "\r:：.。,;-–—"


@dataclass(frozen=True)
class Report:
    status: Status | None
    """None when the message has no control line."""
    note: str = ""
    """The rest of that line: what is left, the evidence, or why the worker gave up."""
    text: str = ""
    """The message without its proof and its control lines."""


def read_report(message: str) -> Report:
    """The last control line outside code fences decides."""
    status: Status | None = None
    note = ""
    kept = []
    for line, is_code in _lines(message):
        if not is_code and (control := _control(line)):
            status, note = control
        else:
            kept.append(line)
    return Report(status, note, without_proof("\n".join(kept)))


def _control(line: str) -> tuple[Status, str] | None:
    if gave_up := _GAVE_UP.match(line):
        return "gave-up", gave_up[1].strip(DECORATION + "\r")
    if not (found := _STATUS.match(line)):
        return None
    status = cast(Status, re.sub("[_ ]", "-", found[1].lower()))
    note = found[2].strip(_SEPARATORS)
    if status == "done" and _RESERVATION.search(note):
        return "partial", note
    return status, note


def _lines(message: str) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it belongs to a code block."""
    opening = ""
    for line in message.split("\n"):
        fence = _FENCE.match(line)
        yield line, bool(opening or fence)
        if fence and not opening:
            opening = fence[1]
        elif fence and fence[1].startswith(opening) and not fence[2].strip():
            opening = ""
