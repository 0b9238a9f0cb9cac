"""A worker's proof that it has read AGENTS.md."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal

# Markdown may decorate any part, and a model that writes Japanese may use full-width punctuation.
DECORATION = "*_`~ \t\\"
COLON = r"[*_`~ \t]{0,8}[:：][*_`~ \t]{0,8}"
_LABEL = re.compile(rf"AGENTS\\?_SUMMARY{COLON}")
_HASH = re.compile(rf"[|｜][*_`~ \t]{{0,8}}HASH{COLON}([0-9A-Za-z]+)")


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
    """Check `text` for the hash that is due. Only a worker that has read the file can know it, so it counts anywhere.

    The summary comes from the last `AGENTS_SUMMARY: <one line> | HASH:<8 hex>`, and a wrong hash from there too.
    """
    expected = expected.lower()
    claims = (_claim(line) for line in reversed(text.split("\n")))
    summary, claimed = next(filter(None, claims), ("", ""))
    if expected in re.findall(r"[0-9a-z]+", text.lower()):
        return Proof("valid", summary or "no summary", expected)
    return Proof("mismatch" if claimed else "missing", summary, claimed)


def without_proof(text: str) -> str:
    return "\n".join(line for line in text.split("\n") if not _claim(line)).strip()


def _claim(line: str) -> tuple[str, str] | None:
    for claim in reversed(_LABEL.split(line)[1:]):
        *_, last = None, *_HASH.finditer(claim)
        if last and (summary := claim[: last.start()].strip(DECORATION)):
            return summary, last[1].lower()
    return None
