"""What `doctor` finds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from codex_worker.errors import CodexWorkerError
from codex_worker.gates import GateResult
from codex_worker.values import Value, Wording

Verdict = Literal["ok", "note", "fail"]


class Observation(Wording):
    verdict: Verdict
    subject: str
    detail: str = ""
    """For a failure, its cause and its fix."""
    result: GateResult | None = None
    """The run of a gate on the last commit, if that is what this is about."""
    flaky: tuple[str, ...] = ()
    """The tests of that gate that failed in one of two runs."""


class Diagnosis(Value):
    observations: list[Observation]

    @property
    def problems(self) -> list[Observation]:
        return [each for each in self.observations if each.verdict == "fail"]

    @property
    def ready(self) -> bool:
        return not self.problems


class Notes:
    """Collects observations, and passes each on as it is made."""

    def __init__(self, listener: Callable[[Observation], object] | None) -> None:
        self._observations: list[Observation] = []
        self._listener = listener

    @property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(observations=self._observations)

    def add(self, observation: Observation) -> None:
        self._observations.append(observation)
        if self._listener:
            self._listener(observation)

    def say(self, verdict: Verdict, subject: str, detail: str = "") -> None:
        self.add(Observation(verdict=verdict, subject=subject, detail=detail))

    @contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        """An error inside is a failure of this subject, and the other checks go on."""
        try:
            yield
        except CodexWorkerError as error:
            self.say("fail", subject, str(error))
