"""What a Codex process writes to its standard error."""

import re
from collections import deque
from collections.abc import Callable

MAX_LINE_BYTES = 4096

# Only the log tells of a token refresh, and under `exec` of an MCP server that failed.
LEVELS = {"RUST_LOG": "error,codex_mcp=warn,codex_login::auth::manager=info"}

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ROUTINE = re.compile(r"^WARNING: proceeding|^\S+ +INFO ")
# Each request that gets a 401 reloads the login, even during a refresh. Only a change shows that a token was saved.
_NEW_TOKEN = re.compile(r"Reloaded auth.*\btrue\b")


class CodexLog:
    def __init__(self) -> None:
        self.on_line: Callable[[str], None] = lambda line: None
        """Gets each line, or the end of a very long one."""
        self.refreshing = False
        """Whether Codex is renewing the user's login."""
        self._token_rejected = False
        self._unfinished = b""
        self._complaints: deque[str] = deque(maxlen=20)

    def write(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished[-MAX_LINE_BYTES:] + data).split(b"\n")
        for line in map(_text, lines):
            self._follow_refresh(line)
            if not _ROUTINE.search(line):
                self._complaints.append(line)
            self.on_line(line)

    def complaints(self) -> str:
        return " ".join([*self._complaints, _text(self._unfinished)]).strip()

    def _follow_refresh(self, line: str) -> None:
        if "Refreshing token" in line:
            self.refreshing = not self._token_rejected  # Codex says this of a rejected token too, and sends nothing
        elif "Failed to refresh token" in line:
            self.refreshing = False
            self._token_rejected = bool(re.search(r"\b40[01]\b", line))
        elif _NEW_TOKEN.search(line):
            self.refreshing = False
            self._token_rejected = False


def _text(line: bytes) -> str:
    return _COLOUR.sub("", line[-MAX_LINE_BYTES:].decode(errors="replace"))
