"""All that can happen to a task. `transitions.py` says what each does to its record."""

from dataclasses import dataclass

from codex_worker.options import ReviewMode
from codex_worker.records import Claim, Edits, Key, RetryCause, Thread, Work
from codex_worker.values import Finding, Reason, Usage

# In the plan and the run


@dataclass(frozen=True)
class Entered:
    run: int


@dataclass(frozen=True)
class Described:
    """The task as the plan now has it."""

    id: str
    title: str
    brief: str
    place: tuple[str, ...]
    verify: tuple[str, ...]
    depends: tuple[Key, ...]


@dataclass(frozen=True)
class DependencyRevised:
    """Something that it builds on has gone back to its worker."""


@dataclass(frozen=True)
class ReviewTightened:
    """This run asks for more review than the one before."""


@dataclass(frozen=True)
class Spent:
    usage: Usage
    thread_total: Usage | None = None
    """None for a review, which has a thread of its own."""


@dataclass(frozen=True)
class Interrupted:
    """What was being done for it has been stopped."""


RunEvent = Entered | Described | DependencyRevised | ReviewTightened | Spent | Interrupted

# Where it stands


@dataclass(frozen=True)
class Waiting:
    detail: str = ""
    waits_for: tuple[str, ...] = ()
    behind_holds: tuple[str, ...] = ()
    reason: Reason | None = None


@dataclass(frozen=True)
class Checking:
    behind_holds: tuple[str, ...] = ()


@dataclass(frozen=True)
class Held:
    why: str
    findings: tuple[Finding, ...]
    behind_holds: tuple[str, ...] = ()


@dataclass(frozen=True)
class Blocked:
    reason: Reason
    detail: str


@dataclass(frozen=True)
class Failed:
    reason: Reason
    detail: str


@dataclass(frozen=True)
class Finished:
    commit: str | None
    """Its commit on the branch; None if it needed none."""


StatusEvent = Waiting | Checking | Held | Blocked | Failed | Finished

# In a turn


@dataclass(frozen=True)
class TurnBegan:
    work: Work
    review: ReviewMode
    feedback: str
    """Kept until a turn has run to its end."""


@dataclass(frozen=True)
class WorkerReady:
    folder: str


@dataclass(frozen=True)
class ThreadOpened:
    thread: Thread


@dataclass(frozen=True)
class WorkSaved:
    work: Work


@dataclass(frozen=True)
class Proved:
    proof: str


@dataclass(frozen=True)
class Answered:
    """The turn ran to its end, so the worker has heard its prompt."""

    answer: str
    is_interim: bool = False


TurnEvent = TurnBegan | WorkerReady | ThreadOpened | WorkSaved | Proved | Answered

# Verdicts on its work


@dataclass(frozen=True)
class Accepted:
    claim: Claim


@dataclass(frozen=True)
class SentBack:
    """The task needs another turn, unless it has reached the limit for `cause`."""

    reason: Reason
    detail: str
    feedback: str = ""
    """Without any, the worker hears again what it was told last."""
    cause: RetryCause = "attempt"
    findings: tuple[Finding, ...] = ()
    """Those that it comes back for."""
    merge_with: tuple[Key, ...] | None = None
    breaks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Screened:
    findings: tuple[Finding, ...]
    conflicts: bool = False
    needs_replay: bool = True


@dataclass(frozen=True)
class GatesPassed:
    results: tuple[str, ...]


@dataclass(frozen=True)
class Replayed:
    findings: tuple[Finding, ...]
    conclusive: bool
    """False while the tests also fail without the replay, as on a red base."""


@dataclass(frozen=True)
class Cleared:
    """Nobody has to look at it any further."""

    findings: tuple[Finding, ...] = ()


VerdictEvent = Accepted | SentBack | Screened | GatesPassed | Replayed | Cleared

# The PM's decisions


@dataclass(frozen=True)
class Approved:
    pass


@dataclass(frozen=True)
class Retried:
    text: str
    feedback: str
    edits: Edits | None


@dataclass(frozen=True)
class Cancelled:
    pass


DecisionEvent = Approved | Retried | Cancelled

TaskEvent = RunEvent | StatusEvent | TurnEvent | VerdictEvent | DecisionEvent
