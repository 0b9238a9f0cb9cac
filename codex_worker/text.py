"""Reading the user's text files, and showing text that cannot be trusted."""

import re
from pathlib import Path

from codex_worker.errors import SetupError

MAX_FILE_BYTES = 16 * 1024 * 1024

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def read_bytes(path: Path) -> bytes:
    """The bytes of a file that the user wrote, known to be UTF-8 text of a sane size."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SetupError(f"{path.name} is over the limit of {MAX_FILE_BYTES >> 20} MB. Split or shorten it.")
        data = path.read_bytes()
        data.decode()
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check that it is a readable file.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path.name} is not UTF-8 (line {line}). Save it as UTF-8.") from error
    if b"\0" in data:
        raise SetupError(f"{path.name} holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
    return data


def read_text(path: Path) -> str:
    """The text of a file that the user wrote, without a BOM and with LF line ends."""
    return re.sub(r"\r\n?", "\n", read_bytes(path).decode("utf-8-sig"))


def valid_unicode(text: str) -> str:
    """`text` with a `?` for each byte of a file name that is not UTF-8."""
    return text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """`text` with nothing left that a terminal would act on. Tabs and newlines stay."""
    return _CONTROL.sub("\ufffd", _ESCAPE_SEQUENCE.sub("", re.sub(r"\r\n?", "\n", text)))


def one_line(text: str, limit: int = 200) -> str:
    """The printable start of `text`, on a single line."""
    line = " ".join(printable(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
