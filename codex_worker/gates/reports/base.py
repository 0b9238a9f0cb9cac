"""What each test runner's module provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from codex_worker.gates.reports.files import locate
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
    arguments: Sequence[str] = ()
    """To add to the end of the gate's command."""


@dataclass(frozen=True)
class Report:
    data: bytes
    cwd: Path
    """Where the runner was started."""


class Runner(ABC):
    """One test runner, for one run of one gate."""

    name: ClassVar[str]
    unexplained: ClassVar[re.Pattern[str] | None] = None
    """What it prints when it stops early, or fails for a reason that its report leaves out."""
    refusal: ClassVar[re.Pattern[str] | None] = None
    """What it prints in a version or a set-up that does not accept the request."""

    def __init__(self, steps: list[Step], root: Path, folder: Path) -> None:
        self.steps = steps
        """The steps that start it."""
        self.root = root
        self.folder = folder
        """An empty folder. Each time that it is started, it leaves a `*.report` there, and may leave a `*.cwd`."""

    @staticmethod
    @abstractmethod
    def starts(step: Step) -> bool:
        """Whether a step starts this runner."""

    @abstractmethod
    def request(self, env: Mapping[str, str], *, appendable: bool) -> Request:
        """Ask for a report. `appendable` says that arguments added to the gate's command would reach the runner."""

    @abstractmethod
    def cases(self, reports: Sequence[Report], output: str) -> Iterator[Case]:
        """The tests of its reports, given also what the gate printed. Raises `Unusable` if they are not whole."""

    def log(self, report: Report) -> str:
        """What it would have printed, if the report took the place of that."""
        return ""

    @property
    def report_path(self) -> str:
        """For a runner that is started once."""
        return str(self.folder / "only.report")

    def case(self, file: str, cwd: Path, titles: Sequence[str], outcome: Outcome, message: str = "") -> Case:
        """A test named for its file, its suites and its title. With no `titles` it stands for the file."""
        path = locate(file, [cwd], self.root)
        return Case(" > ".join((path or file, *titles)), outcome, message, path)
