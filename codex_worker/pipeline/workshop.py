"""What the tasks of one run share."""

from dataclasses import dataclass, field

import anyio

from codex_worker.briefing.prompts import Prompts
from codex_worker.codex import Session
from codex_worker.events import Notice
from codex_worker.pipeline.crew import Crew
from codex_worker.pipeline.gatekeeper import Gatekeeper
from codex_worker.pipeline.ledger import Ledger
from codex_worker.pipeline.merger import Merger
from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.scheduler import Scheduler
from codex_worker.review import Reviews
from codex_worker.screen import Screen
from codex_worker.values import Usage


@dataclass
class Workshop:
    project: Project
    ledger: Ledger
    scheduler: Scheduler
    crew: Crew
    gates: Gatekeeper
    screen: Screen
    reviews: Reviews
    merger: Merger
    prompts: Prompts

    turns: dict[str, tuple[Session, anyio.CancelScope]] = field(default_factory=dict)
    """The turns in progress, by task key."""
    usage: Usage = field(default_factory=Usage)
    halted: str | None = None
    """Why no further turn may begin. What is already written still goes through the gates."""

    def halt(self, why: str) -> None:
        if not self.halted:
            self.halted = why
            self.ledger.emit(Notice(level="warning", text=why))

    def spend(self, key: str, usage: Usage) -> None:
        self.usage += usage
        self.ledger.update(key, usage=self.ledger[key].usage + usage)
        budget = self.project.config.token_budget
        if budget and self.usage.total >= budget:
            self.halt(f"The budget of {budget:,} tokens is spent. The same command goes on with a fresh one.")
            for _, scope in self.turns.values():
                scope.cancel()
