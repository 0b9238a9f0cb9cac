"""What the store remembers: runs, tasks, decisions, and a landing in progress."""

from typing import Literal

from pydantic import Field

from codex_worker.config import BackendName, ReviewMode, Table
from codex_worker.values import Finding, Reason, State, Usage, Value, Wording


class RunOptions(Table, Wording):
    """What a run was asked for. None leaves the choice to `codex-worker.toml`."""

    tasks: tuple[str, ...] = ()
    """Ids, ranges and headings; every open task when empty."""
    task: str | None = None
    """The text of a single task, which need not be in the plan."""
    parallel: int | None = None
    review: ReviewMode | None = None
    role: str | None = None
    branch: str | None = None
    backend: BackendName | None = None
    cluster: str | None = None
    token_budget: int | None = None
    update_plan: bool = True
    add_to_plan: bool = False


class RunRecord(Value):
    id: int
    options: RunOptions
    branch: str
    keys: tuple[str, ...] = ()
    """Its tasks, in plan order."""
    started: float
    ended: float | None = None
    exit_status: int | None = None
    stopped: str | None = None
    """Why it ended with work left, if it did."""


class Thread(Value):
    """A task's Codex thread."""

    id: str
    agents_hash: str
    """Of the AGENTS.md that this thread sees, whatever becomes of the user's."""
    briefed: bool = False
    """It has surely heard the task."""
    proof: str | None = None
    usage: Usage = Field(default_factory=Usage)


class Work(Value):
    """A task's files: `commit` on top of `base`. Verdicts are on this commit alone, and go with it."""

    base: str
    commit: str
    nested: tuple[str, ...] = ()
    """Folders in which the worker made a repository."""
    accepted: bool = False
    """The turn that made it passed judgement, so no further turn is due."""
    replayed: bool = False
    approved: bool = False
    findings: tuple[Finding, ...] = ()

    def afresh(self, **changes: object) -> "Work":
        """The files with no verdict on them, so that a turn is due."""
        return Work.model_validate({"base": self.base, "commit": self.commit, "nested": self.nested, **changes})


class Edits(Value):
    """A person's edits in the worktree that `open` gave them. Each field is a commit."""

    opened_at: str
    files: str
    """The worktree as they left it."""
    work: str
    """The task's work with their edits merged in."""


class TaskRecord(Value):
    key: str
    id: str
    title: str
    brief: str = ""
    """A digest of the task's body, by which a done task that was rewritten is known to be new."""
    runs: tuple[int, ...] = ()
    state: State = "pending"
    reason: Reason | None = None
    detail: str = ""
    """The cause of the state, in a line. It may quote a worker."""

    turns: int = 0
    attempts: int = 0
    """Used up, out of `max_attempts`."""
    setbacks: dict[str, int] = {}
    """Turns lost through no fault of the worker, by cause."""
    usage: Usage = Field(default_factory=Usage)

    owes_review: bool = False
    """It was begun under a reviewer. A later run that was not told otherwise will not land it unseen."""
    thread: Thread | None = None
    work: Work | None = None
    feedback: str = ""
    """What the worker is to hear next."""
    folder: str | None = None
    """The worktree of its last turn."""
    unsaved: bool = False
    """That worktree holds work that is in no commit yet."""
    answer: str = ""
    """The worker's latest final message."""
    earlier_answers: str = ""
    edits: Edits | None = None
    """The last that `retry` took."""
    landed: str | None = None

    @property
    def account(self) -> str:
        """All that the worker has reported. A retry's answer alone may be just "Fixed a typo"."""
        return f"{self.earlier_answers}\n\n{self.answer}".strip()


class Decision(Wording):
    """An order from the PM, stored until a run carries it out. A `cancel` without a key stops the run."""

    kind: Literal["approve", "retry", "cancel", "steer"]
    key: str | None = None
    text: str = ""
    commit: str | None = None
    """For `approve`, the commit that was seen."""
    edits: Edits | None = None


class Landing(Value):
    """A move of the branch that has begun. `commits` maps each task's key to its commit."""

    branch: str
    old: str
    new: str
    commits: dict[str, str]
