"""The two lines of a worker's that mean something: its proof of having read AGENTS.md, and its giving up."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal

# Markdown may decorate any part, and a model that writes Japanese may use full-width punctuation.
_DECORATION = "*_`~ \t\\"
_COLON = r"[*_`~ \t]{0,8}[:：][*_`~ \t]{0,8}"
_LABEL = re.compile(rf"AGENTS\\?_SUMMARY{_COLON}")
_HASH = re.compile(rf"[|｜][*_`~ \t]{{0,8}}HASH{_COLON}([0-9A-Za-z]+)")
_GAVE_UP = re.compile(rf"^[-+>#*_`~ \t]{{0,12}}GAVE\\?_UP{_COLON}(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Proof:
    """What a text proves. True only when `status` is `valid`."""

    status: Literal["valid", "mismatch", "missing"]
    summary: str = ""
    hash: str = ""

    def __bool__(self) -> bool:
        return self.status == "valid"

    def __str__(self) -> str:
        return f"{self.summary} | HASH:{self.hash}"


def agents_hash(data: bytes | str) -> str:
    """The first 8 hex digits of SHA-256 over AGENTS.md, without a leading BOM and with LF line ends."""
    raw = data.encode() if isinstance(data, str) else data
    return hashlib.sha256(re.sub(rb"\r\n?", b"\n", raw.removeprefix(b"\xef\xbb\xbf"))).hexdigest()[:8]


def verify_proof(text: str, expected: str) -> Proof:
    """Check the last `AGENTS_SUMMARY: <one line> | HASH:<8 hex>` in `text` against the hash that is due."""
    for line in reversed(text.split("\n")):
        if claim := _claim(line):
            summary, claimed = claim
            return Proof("valid" if claimed == expected.lower() else "mismatch", summary, claimed)
    return Proof("missing")


def gave_up(text: str) -> str | None:
    """Why the task cannot be done, if `text` has a line `GAVE_UP: <why>`."""
    match = _GAVE_UP.search(text)
    return match and (match[1].strip(_DECORATION + "\r") or text[match.end() :].strip() or "no reason given")


def without_proof(text: str) -> str:
    return "\n".join(line for line in text.split("\n") if not _claim(line)).strip()


def _claim(line: str) -> tuple[str, str] | None:
    for claim in reversed(_LABEL.split(line)[1:]):
        *_, last = None, *_HASH.finditer(claim)
        if last and (summary := claim[: last.start()].strip(_DECORATION)):
            return summary, last[1].lower()
    return None
