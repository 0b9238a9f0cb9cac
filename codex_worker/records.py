"""What the store remembers: runs, tasks, decisions, and a landing in progress.

Records are frozen dataclasses, so that mypy checks each `replace`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NewType

from codex_worker.options import ReviewMode, RunOptions
from codex_worker.values import Finding, Pause, Reason, State, Usage, UsageWindow

Key = NewType("Key", str)
"""A task's identity. Its id is only the name that people call it by, and may change with the plan."""

Claim = Literal["done", "already-done", "expected-red"]
RetryCause = Literal["attempt", "partial", "install", "findings", "conflict", "new_thread", "outage", "pause"]
"""Why a task takes another turn. Each cause has a limit of its own."""


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    id: int
    options: RunOptions
    branch: str
    keys: tuple[Key, ...] = ()
    """Its tasks, in plan order."""
    started: float
    ended: float | None = None
    exit_status: int | None = None
    stopped: str | None = None
    """Why it ended with work left, if it did."""

    review: ReviewMode | None = None
    usage: Usage = field(default_factory=Usage)
    review_usage: Usage = field(default_factory=Usage)
    """The part of `usage` that reviewers spent."""
    usage_window: UsageWindow | None = None
    pauses: tuple[Pause, ...] = ()
    """What it is waiting for now."""
    flaky: tuple[str, ...] = ()
    """Tests, or whole gates, that failed and then passed on the same tree."""
    base_failures: tuple[str, ...] = ()
    """Tests, or whole gates, that the branch fails by itself."""
    update_commands: tuple[str, ...] = ()
    """What brings the user's installed packages in line with what has landed."""
    pull_request: str | None = None


@dataclass(frozen=True, kw_only=True)
class Thread:
    """A task's Codex thread."""

    id: str
    agents_hash: str
    """Of the AGENTS.md that this thread sees, whatever becomes of the user's."""
    briefed: bool = False
    """It has heard the task's present text."""
    proof: str | None = None
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True, kw_only=True)
class Work:
    """A task's change: the difference between `base` and `commit`. A clean rebase leaves both as they are."""

    base: str
    commit: str
    built_on: tuple[str, ...] = ()
    """The ids of the unlanded tasks whose work is in `base`."""
    nested: tuple[str, ...] = ()
    """Folders in which the worker made a repository."""
    left_out: str | None = None
    """A commit of the files that the worker wrote and that cannot be part of `commit`, such as ignored ones."""
    file_findings: tuple[Finding, ...] = ()
    """Found as the files were saved: sizes, scratch files."""
    oversized: bool = False
    refusal: str | None = None
    """Why nobody may approve it."""
    packages: tuple[str, ...] = ()
    """Those that it adds to the project."""

    # Verdicts. They are about this change alone, and a new turn drops them.
    accepted: bool = False
    """The turn that made it passed judgement, so no further turn is due."""
    claim: Claim = "done"
    checked: bool = False
    """On top of its dependencies, it adds no failure to the gates."""
    gates: tuple[str, ...] = ()
    """The result of each gate, in a line."""
    replayed: bool = False
    screened: tuple[Finding, ...] = ()
    """All that the screen and the replay found."""
    findings: tuple[Finding, ...] = ()
    """What stands after the review, with the reviewer's remarks and its reasons for what it cleared."""
    held: str | None = None
    """Why a person has to decide on it."""
    approved: bool = False

    @property
    def is_empty(self) -> bool:
        return self.commit == self.base


@dataclass(frozen=True, kw_only=True)
class ReviewRound:
    """A version of a change that a reviewer or the PM sent back, and what they said."""

    base: str
    commit: str
    feedback: str


@dataclass(frozen=True, kw_only=True)
class Edits:
    """A person's edits in the worktree that `open` gave them. Each field is a commit."""

    opened_at: str
    files: str
    """The worktree as they left it."""
    work: str
    """The task's work with their edits merged in."""


@dataclass(frozen=True, kw_only=True)
class TaskRecord:
    """Only `pipeline.task.transitions` changes one."""

    key: Key
    id: str
    title: str
    brief: str = ""
    """A digest of the task's text, by which a task that was rewritten is known."""
    place: tuple[str, ...] = ()
    """The plan's path, then the headings above the task."""
    verify: tuple[str, ...] = ()
    depends: tuple[Key, ...] = ()
    """Every task that it has depended on. A plan forgets an inferred order as its tasks are ticked."""
    runs: tuple[int, ...] = ()

    state: State = "pending"
    reason: Reason | None = None
    detail: str = ""
    """The cause of the state, in a line. It may quote a worker."""
    waits_for: tuple[str, ...] = ()
    """The ids of the tasks that keep it from going on."""
    behind_holds: tuple[str, ...] = ()
    """The ids of the held tasks that it cannot land without."""

    turns: int = 0
    attempts: int = 0
    """Used up, out of `max_attempts`."""
    retries: Mapping[RetryCause, int] = field(default_factory=dict)
    """Further turns that used no attempt, by cause."""
    failures: tuple[str, ...] = ()
    """What each used attempt failed on."""
    escalated: bool = False
    """Its last attempt has a new thread and a higher effort."""
    usage: Usage = field(default_factory=Usage)

    thread: Thread | None = None
    old_threads: tuple[str, ...] = ()
    work: Work | None = None
    folder: str | None = None
    """The worktree of its last turn."""
    unsaved: bool = False
    """That worktree holds work that is in no commit yet."""
    answer: str = ""
    """The worker's latest final message."""
    answer_is_interim: bool = False
    """That message came with unfinished work, so the next one replaces it."""
    earlier_answers: str = ""
    edits: Edits | None = None
    """The last that `retry` took."""

    feedback: str = ""
    """What the worker is to hear next."""
    retry_text: str | None = None
    """The feedback of the `retry` that it is following."""
    approval: str | None = None
    """The commit that the PM has approved."""
    merge_with: tuple[Key, ...] = ()
    """Changes that it failed with or conflicted with in the merge queue. Its next turn starts on top of them."""
    has_conflict: bool = False
    """Its next turn starts from the merge, conflict markers and all."""
    reworded: bool = False
    """Its text has changed since its last turn began."""
    outdated: bool = False
    """A dependency has been revised since its last turn began."""

    begun_under: ReviewMode | None = None
    """A later run that is not told otherwise will not land it with less review than that."""
    told: tuple[Finding, ...] = ()
    """The findings that its worker has had the chance to remove."""
    rounds: tuple[ReviewRound, ...] = ()
    breaks: tuple[str, ...] = ()
    """The `Verify:` commands of other tasks that its last change failed."""
    waived: tuple[str, ...] = ()
    """Those of them that the PM has waived."""
    landed: str | None = None

    @property
    def account(self) -> str:
        """All that the worker has reported. A retry's answer alone may be just "Fixed a typo"."""
        return f"{self.earlier_answers}\n\n{self.answer}".strip()


@dataclass(frozen=True, kw_only=True)
class Decision:
    """An order from the PM, stored until a run carries it out. A `cancel` without a key stops the run."""

    kind: Literal["approve", "retry", "cancel", "steer"]
    key: Key | None = None
    text: str = ""
    commit: str | None = None
    """For `approve`, the commit that was seen, or the start of its id."""
    edits: Edits | None = None


@dataclass(frozen=True, kw_only=True)
class Landing:
    """A move of the branch that has begun."""

    branch: str
    old: str
    new: str
    commits: Mapping[Key, str | None]
    """Each task's commit; None for a task that has none."""
    keep: tuple[str, ...] = ()
    """Paths whose files in the checkout are left alone."""
