"""What goes into the merge queue, and the ways in which it comes out."""

from dataclasses import dataclass

from codex_worker.gates import GateReport, GateResult
from codex_worker.repo.merging import Merged
from codex_worker.values import Reason, State


@dataclass(frozen=True)
class Change:
    """A task's work, offered for landing: what `commit` changed since `base`."""

    key: str
    base: str
    commit: str
    paths: frozenset[str]
    message: str = ""
    replay: tuple[str, ...] = ()
    """Tests that it touched. It lands only if the gates also pass with those put back."""
    needs: frozenset[str] = frozenset()
    """Unlanded changes that it must not land without."""
    urgent: bool = False
    """Another task, or the end of the run, is waiting for it."""


@dataclass(frozen=True)
class Candidate:
    """A change merged onto `parent`: the very commit that the branch would move to."""

    change: Change
    parent: str
    commit: str


@dataclass(frozen=True)
class OnBranch:
    commit: str


@dataclass(frozen=True)
class Culprit:
    """It fails gates that its parent passes."""

    candidate: Candidate
    failures: tuple[GateResult, ...]


@dataclass(frozen=True)
class Conflict:
    onto: str
    merged: Merged


@dataclass(frozen=True)
class Suspect:
    """A green candidate with this change in it went red once the tests were put back."""

    replay: GateReport


@dataclass(frozen=True)
class Stranded:
    """It cannot land now, through no fault of its own."""

    state: State
    reason: Reason | None
    detail: str


Outcome = OnBranch | Culprit | Conflict | Suspect | Stranded
