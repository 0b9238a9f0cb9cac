"""What becomes of a change that has passed its gates, under each review mode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from codex_worker.codex import Codex
from codex_worker.config import Config
from codex_worker.plan import Task
from codex_worker.repo.repository import Repository
from codex_worker.values import Finding, Usage

Reviewer = Callable[[Any], Any]


@dataclass(frozen=True)
class Verdict:
    action: Literal["land", "send_back", "hold"]
    text: str = ""
    """For `send_back`, what the worker is told. Otherwise a line for people."""
    findings: tuple[Finding, ...] = ()
    """Those that stand."""
    usage: Usage | None = None


class Reviews:
    def __init__(self, repo: Repository, config: Config, codex: Codex, function: Reviewer | None) -> None:
        self.sees_every_change = config.review != "none" or function is not None

    async def decide(self, task: Task, base: str, commit: str, answer: str, findings: list[Finding]) -> Verdict:
        if findings or self.sees_every_change:
            return Verdict("hold", findings[0].message if findings else "", tuple(findings))
        return Verdict("land")
