"""What every backend offers, and one turn of a worker under its deadlines."""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from codex_worker.clock import TimeLimit, time_limit
from codex_worker.codex.account import UsageWindow
from codex_worker.codex.faults import Fault
from codex_worker.codex.roles import ResolvedRole
from codex_worker.codex.sandbox import Sandbox
from codex_worker.codex.wire import Json
from codex_worker.events import ActivityKind
from codex_worker.text import one_line
from codex_worker.values import Usage

MAX_ACTIVITY_CHARS = 16_000
MAX_MESSAGE_CHARS = 1_000_000
MAX_TURN_CHARS = 4_000_000
OPENING_SECONDS = 120


@dataclass(frozen=True)
class Worker:
    """Who works where. With a `thread`, that conversation goes on."""

    sandbox: Sandbox
    role: ResolvedRole
    instructions: str
    thread: str | None = None
    replace_system_prompt: bool = False
    ephemeral: bool = False
    """Keeps the thread out of the user's history. It cannot be resumed."""


@dataclass(frozen=True)
class ThreadKnown:
    thread: str


@dataclass(frozen=True)
class Activity:
    kind: ActivityKind
    text: str


@dataclass(frozen=True)
class Spent:
    usage: Usage


Signal = ThreadKnown | Activity | Spent | UsageWindow


@dataclass(frozen=True)
class TurnResult:
    thread: str | None
    messages: list[str]
    """The worker's own words. Of very many, the first and the latest are kept."""
    usage: Usage
    """Over the whole thread."""
    fault: Fault | None = None
    final: str | None = None
    """The message that ended the turn. None if the turn ended on commentary, or on a command."""


class Progress:
    """What a backend tells of a turn as it goes. Each sign of life puts off the stall."""

    def __init__(self, on_signal: Callable[[Signal], object], stall_timeout: float) -> None:
        self.thread: str | None = None
        self.usage = Usage()
        self.messages: deque[str] = deque()
        self.final: str | None = None
        """The latest message, unless it was commentary or a command or an edit came after it."""
        self.window: UsageWindow | None = None
        self.trouble: Fault | None = None
        """What Codex is trying to get over by itself."""
        self.stall = TimeLimit(max(stall_timeout, OPENING_SECONDS))
        self.redact: Callable[[str], str] = str
        """Takes secrets out of a text."""
        self._stall_timeout = stall_timeout
        self._on_signal = on_signal
        self._running: set[str] = set()
        self._kept_chars = 0

    def alive(self) -> None:
        self.trouble = None
        self.stall.restart(None if self._running else self._stall_timeout)

    def in_thread(self, thread: str) -> None:
        self.thread = thread
        self._on_signal(ThreadKnown(thread))

    def started(self, item: str, kind: ActivityKind, text: str) -> None:
        """A command or tool call begins. However long it is silent, that is no stall."""
        self._running.add(item)
        self.did(kind, text)

    def ended(self, item: str, output: str = "", status: int | None = None) -> None:
        self._running.discard(item)
        self.alive()
        self._tell("output", f"{output.rstrip()}\n[exit status {status}]".lstrip("\n") if status else output)

    def did(self, kind: ActivityKind, text: str) -> None:
        self.alive()
        if kind in ("command", "tool", "file"):
            self.final = None
        if text:
            self._tell(kind, text)

    def said(self, text: str, phase: str | None = None) -> None:
        self.messages.append(_shortened(self.redact(text), MAX_MESSAGE_CHARS))
        self.final = None if phase == "commentary" else self.messages[-1]
        self._kept_chars += len(self.messages[-1])
        while self._kept_chars > MAX_TURN_CHARS:
            self._kept_chars -= len(self.messages[1])  # the first tends to hold the proof
            del self.messages[1]
        self.did("message", text)

    def spent(self, usage: Usage) -> None:
        if usage != self.usage:
            self.usage = usage
            self._on_signal(Spent(usage))

    def used(self, window: UsageWindow | None) -> None:
        if window and window != self.window:
            self.window = window
            self._on_signal(window)

    def warn(self, text: str) -> None:
        self._tell("warning", text)

    def retrying(self, trouble: Fault) -> None:
        """Codex reconnects, at times without end, so this is no sign of life."""
        self.trouble = trouble
        self.warn(trouble.message)

    def _tell(self, kind: ActivityKind, text: str) -> None:
        self._on_signal(Activity(kind, _shortened(self.redact(text), MAX_ACTIVITY_CHARS)))


class Session(Protocol):
    """One Codex, ready for one turn."""

    async def turn(self, prompt: str, output_schema: Json | None, progress: Progress) -> Fault | None:
        """Run the turn to its end. `take_turn` sets the deadlines."""

    async def steer(self, text: str) -> bool:
        """Say `text` to the worker in mid-turn. False when it cannot be reached."""


class Backend(Protocol):
    """A way into Codex."""

    def session(self, worker: Worker) -> AbstractAsyncContextManager[Session]:
        """Get Codex ready for `worker`. A fault on the way becomes the result of the turn.

        Once the block is left, nothing that Codex started is running.
        """


async def take_turn(
    session: Session,
    prompt: str,
    *,
    timeout: float,
    stall_timeout: float,
    on_signal: Callable[[Signal], object] = lambda _: None,
    output_schema: Json | None = None,
) -> TurnResult:
    """Give the worker `prompt` and wait for the end. Its commands may run on until the session is left."""
    progress = Progress(on_signal, stall_timeout)
    async with time_limit(timeout) as whole, progress.stall.enforced():
        fault = await session.turn(prompt, output_schema, progress)
    if whole.expired:
        fault = progress.trouble or Fault("timeout", f"The turn was still going after {timeout:g} s.")
    elif progress.stall.expired:
        fault = progress.trouble or Fault("timeout", f"Codex was silent for {stall_timeout:g} s.")
    messages = list(progress.messages)
    if fault:
        return TurnResult(progress.thread, messages, progress.usage, _for_the_user(fault, progress))
    return TurnResult(progress.thread, messages, progress.usage, final=progress.final)


def _for_the_user(fault: Fault, progress: Progress) -> Fault:
    """`fault` on one line, without secrets, and with the exact reset time where Codex told of a spent window."""
    window, resets_at = progress.window, fault.resets_at
    if fault.kind == "quota" and window and window.used_percent >= 100:
        resets_at = window.resets_at or resets_at
    return replace(fault, message=one_line(progress.redact(fault.message), 1000), resets_at=resets_at)


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[… {len(text) - limit:,} characters left out …]\n{text[-limit // 2 :]}"
