"""What each test runner's module provides."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from codex_worker.gates.reports.steps import Step

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Case:
    """One test, or one file that failed to load."""

    name: str
    outcome: Outcome
    message: str = ""
    file: str | None = None
    """From the repository's root."""


@dataclass(frozen=True)
class Request:
    """What makes a runner write a report."""

    env: dict[str, str] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()
    """To add to the end of the gate's command."""


class Runner(ABC):
    """One test runner, for one run of one gate."""

    name: ClassVar[str]
    unexplained: ClassVar[re.Pattern[str] | None] = None
    """What it prints when it stops early, or fails for a reason that its report leaves out."""
    refusal: ClassVar[re.Pattern[str] | None] = None
    """What a version or a set-up prints that does not accept the request."""

    def __init__(self, steps: list[Step], root: Path, folder: Path) -> None:
        self.steps = steps
        """The steps that start it."""
        self.root = root
        self.folder = folder
        """An empty folder for its reports, one for each time that it is started."""

    @staticmethod
    @abstractmethod
    def starts(step: Step) -> bool:
        """Whether a step starts this runner."""

    @abstractmethod
    def request(self, env: Mapping[str, str], *, appendable: bool) -> Request:
        """Ask for a report. `appendable` says that arguments added to the gate's command would reach the runner."""

    @abstractmethod
    def cases(self, report: bytes, folder: Path) -> Iterator[Case]:
        """The tests in the report of a run that started in `folder`. Raises `Unusable` if it is not whole."""

    def log(self, report: bytes) -> str:
        """What it would have printed, if the report took the place of that."""
        return ""


def extended(env: Mapping[str, str], name: str, options: Iterable[str]) -> dict[str, str]:
    """A variable of options, with more after those that it has."""
    return {name: f"{env.get(name, '')} {shlex.join(options)}".lstrip()}
