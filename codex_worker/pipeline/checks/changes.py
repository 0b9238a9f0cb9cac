"""What the gates are run on, what goes into the merge queue, and the ways in which it comes out."""

from dataclasses import dataclass, field

from codex_worker.config import Gate
from codex_worker.gates import GateResult
from codex_worker.records import Key


@dataclass(frozen=True)
class TaskGate:
    """A gate that a task brings along: a `Verify:` command, or a check that was detected in a new project."""

    command: str
    is_verify: bool
    gate: Gate = field(compare=False)


@dataclass(frozen=True)
class Target:
    """A commit, and what it has to pass besides the project's gates."""

    commit: str
    gates: frozenset[TaskGate] = frozenset()
    needs_style: bool = True
    """Whether it has to pass linters and formatters. Most replays need not."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """A task's work, offered for landing: what `commit` changed since `base`."""

    key: Key
    base: str
    commit: str
    paths: frozenset[str] = frozenset()
    tests: frozenset[str] = frozenset()
    """The test files among `paths`."""
    removal_is_screened: bool = False
    """If it makes a test vanish, the screen or the replay has its say on that."""
    expects_red: bool = False
    """Its new tests fail until its dependants are in."""
    gates: frozenset[TaskGate] = frozenset()
    waives: frozenset[str] = frozenset()
    """The `Verify:` commands of others that no longer count once it is in."""
    needs: frozenset[Key] = frozenset()
    """Unlanded changes that it must not land without."""
    neighbours: frozenset[Key] = frozenset()
    """Others that it was written on top of. It can land without them, but may conflict if it goes first."""
    follows_red: bool = False
    """It builds on a change that expects red."""
    ready: bool = False
    """Only the gates stand between it and the branch."""

    def on_top_of(self, parent: Target, commit: str) -> Target:
        """`commit`, which is this change merged onto `parent`, with the gates that it inherits."""
        inherited = {gate for gate in parent.gates if not (gate.is_verify and gate.command in self.waives)}
        return Target(commit, self.gates | inherited)


@dataclass(frozen=True)
class Candidate:
    """A change merged onto `parent`. The commit of `target` is the very one that the branch would move to."""

    key: Key
    parent: Target
    target: Target


@dataclass(frozen=True)
class Culprit:
    """The change fails what its parent passes."""

    failures: tuple[GateResult, ...]
    target: Target
    merged_with: tuple[Key, ...] = ()
    """The unlanded changes that were ahead of it."""
    expected: bool = False
    """The failures are those of a tests-first task, which this change was the last chance to fix."""


@dataclass(frozen=True)
class Conflict:
    paths: frozenset[str]
    merged_with: tuple[Key, ...] = ()
