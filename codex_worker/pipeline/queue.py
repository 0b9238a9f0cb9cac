"""The merge queue's decisions. No git and no process here: `merger.py` takes each step and reports back.

Changes stand in a line, each merged onto the one ahead. The branch moves only to a green candidate, and takes all
ahead of it along. On a red base, candidates that fail no gate but the base's own settle into a stack at the head of
the line, and wait there for the sum to turn green.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from codex_worker.gates import GateReport
from codex_worker.pipeline.changes import Candidate, Change, Culprit, Outcome, Stranded, Suspect


@dataclass(frozen=True)
class Job:
    commit: str
    replay: bool = False


@dataclass(frozen=True)
class Merge:
    """Answer with `merged` or `conflicted`."""

    change: Change
    onto: str


@dataclass(frozen=True)
class Start:
    """Answer with `gated`, in time. `covers` is the line up to the job's commit; empty for the base."""

    job: Job
    covers: tuple[Candidate, ...]
    keep_going: bool


@dataclass(frozen=True)
class Cancel:
    job: Job


@dataclass(frozen=True)
class Land:
    """Answer with `landed`, `moved` or `remove`."""

    candidates: tuple[Candidate, ...]


@dataclass(frozen=True)
class Dismiss:
    """These have left the queue."""

    keys: tuple[str, ...]
    outcome: Outcome


Step = Merge | Start | Cancel | Land | Dismiss


class MergeQueue:
    def __init__(self, tip: str) -> None:
        self.tip = tip
        self.line: list[Candidate] = []
        self.waiting: list[Change] = []
        self.running: dict[Job, float] = {}
        """Each with the time that it began, oldest first."""
        self._gate_seconds = 0.0
        self._reports: dict[Job, GateReport] = {}
        self._landed: set[str] = set()
        self._age: dict[str, int] = {}
        self._clashes_with: dict[str, set[str]] = {}  # a waiting change -> the candidates whose outcome it awaits
        self._resolving: dict[str, frozenset[str]] = {}  # a task -> the files on which it is resolving conflicts

    @property
    def stack(self) -> list[Candidate]:
        """The head of the line that is no worse than a red base."""
        excused = self._excused or frozenset()
        settled = [n for n, failing in enumerate(self._failing(), 1) if failing and failing <= excused]
        return self.line[: max(settled, default=0)]

    @property
    def footing(self) -> str:
        """The commit that workers start from."""
        return stack[-1].commit if (stack := self.stack) else self.tip

    def next(self, slots: int, now: float = 0) -> Step | None:
        """What to do now, given how many gate slots the queue may use in all."""
        return self._land() or self._blame() or self._cancel_doomed() or self._merge() or self._gate(slots, now)

    def drain(self, *, incomplete: bool = False) -> Dismiss:
        """Give up on the stack, as no task is left to turn it green. If it is `incomplete`, nobody is to blame."""
        keys = [candidate.change.key for candidate in self.line]
        report = self._reports[Job(self.line[-1].commit)]
        if len(keys) == 1 and not incomplete:
            return self._dismiss(keys, Culprit(self.line[0], tuple(r for r in report.results if not r.passed)))
        why = f"the base fails {', '.join(sorted(report.failing))}, and so does the sum of the changes that can land"
        return self._dismiss(keys, Stranded("blocked", "base_red", why))

    # What happened

    def submit(self, change: Change) -> None:
        self._age.setdefault(change.key, len(self._age))
        self.waiting.append(change)

    def merged(self, candidate: Candidate) -> None:
        self.waiting.remove(candidate.change)
        self.line.append(candidate)

    def conflicted(self, change: Change, in_line: frozenset[str], on_footing: frozenset[str]) -> bool:
        """Note the files that clash at the end of the line and on the footing. True sends the change back."""
        undecided = self.line[len(self.stack) :]
        rivals = [candidate for candidate in undecided if candidate.change.paths & in_line]
        if rivals or not on_footing:
            self._clashes_with[change.key] = {candidate.commit for candidate in rivals or undecided}
            return False
        self._resolving[change.key] = self._resolving.get(change.key, frozenset()) | on_footing
        self.remove([change.key])
        return True

    def gated(self, job: Job, report: GateReport) -> None:
        if job in self.running:
            del self.running[job]
            self._reports[job] = report
            if report.green:
                self._gate_seconds = sum(result.seconds for result in report.results) or self._gate_seconds

    def landed(self, candidates: tuple[Candidate, ...]) -> None:
        self.tip = candidates[-1].commit
        del self.line[: len(candidates)]
        for candidate in candidates:
            self._landed.add(candidate.change.key)
            self.release(candidate.change.key)
        self._forget_stale_reports()

    def moved(self, tip: str) -> None:
        """Someone else moved the branch."""
        self.tip = tip
        self._rebuild_from(0)

    def remove(self, keys: Collection[str]) -> None:
        """Take changes out. Those behind them are merged and gated anew."""
        self._rebuild_from(next((n for n, c in enumerate(self.line) if c.change.key in keys), len(self.line)))
        self.waiting = [change for change in self.waiting if change.key not in keys]
        for key in keys:
            self._clashes_with.pop(key, None)

    def release(self, key: str) -> None:
        """This task has landed, failed or entered review: others may have the files that it was resolving."""
        self._resolving.pop(key, None)

    # What follows from it

    def _land(self) -> Land | Dismiss | None:
        for index in self._green():
            if self._replay_is_green(index):
                return Land(tuple(self.line[: index + 1]))
            if replay := self._reports.get(Job(self.line[index].commit, replay=True)):
                return self._dismiss([c.change.key for c in self.line[: index + 1] if c.change.replay], Suspect(replay))
        return None

    def _blame(self) -> Dismiss | None:
        red = self._first_red()
        if red is None or red != len(self.stack):
            return None
        culprit, excused = self.line[red], self._excused or ()
        results = self._reports[Job(culprit.commit)].results
        failures = tuple(result for result in results if not result.passed and result.name not in excused)
        return self._dismiss([culprit.change.key], Culprit(culprit, failures))

    def _cancel_doomed(self) -> Cancel | None:
        """Whatever stands behind a red candidate will be rebuilt, and what has landed or settled needs no verdict."""
        alive = {Job(self.tip)}
        for candidate in self.line[len(self.stack) : self._first_red()]:
            alive |= {Job(candidate.commit), Job(candidate.commit, replay=True)}
        if self._excused is not None:
            alive.remove(Job(self.tip))
        return self._cancel(min(doomed, key=repr)) if (doomed := self.running.keys() - alive) else None

    def _merge(self) -> Merge | Dismiss | None:
        if not self.waiting or self._first_red() is not None:
            return None
        ahead = self._landed | {candidate.change.key for candidate in self.line}
        waiting = {change.key for change in self.waiting}
        undecided = {candidate.commit for candidate in self.line[len(self.stack) :]}
        resting = waiting | {candidate.change.key for candidate in self.stack}
        claimed = {path for key, paths in self._resolving.items() if key not in resting for path in paths}
        for change in sorted(self.waiting, key=lambda c: (c.key not in self._resolving, self._age[c.key])):
            if change.needs - ahead - waiting:
                return self._dismiss([change.key], Stranded("pending", None, "waits for a task that it builds on"))
            held_back = change.paths & claimed or self._clashes_with.get(change.key, set()) & undecided
            if change.needs <= ahead and not held_back:
                return Merge(change, self.line[-1].commit if self.line else self.tip)
        return None

    def _gate(self, slots: int, now: float) -> Start | Cancel | None:
        free, base = slots - len(self.running), Job(self.tip)
        job = next((job for job in self._wanted() if job not in self.running and job not in self._reports), None)
        if job and (free > 0 or not self.running):
            return self._start(job, now)
        # Until a candidate is red, the base's verdict is only good to know. It must never delay a change.
        if base in self.running and not any(self._failing()) and (job or free < 0):
            return self._cancel(base)
        if free > 0 and self._excused is None and base not in self.running:
            return self._start(base, now)
        if job and free == 0 and (overtaken := self._overtaken_by(job, now)):
            return self._cancel(overtaken)
        return None

    def _overtaken_by(self, job: Job, now: float) -> Job | None:
        """The youngest run, if `job` covers it and would wait longer for a slot than that run has been going.

        The oldest is left to finish, so that something lands, unless it has no urgent change and `job` has.
        """
        first_urgent = next((n for n, candidate in enumerate(self.line) if candidate.change.urgent), 0)
        unhurried = {Job(candidate.commit) for candidate in self.line[:first_urgent]}
        gates = [run for n, run in enumerate(self.running) if not run.replay and (n > 0 or run in unhurried)]
        if not gates or not self.line or job != Job(self.line[-1].commit) or any(self._failing()):
            return None
        wait = next(iter(self.running.values())) + self._gate_seconds - now
        return gates[-1] if now - self.running[gates[-1]] < wait else None

    def _wanted(self) -> Iterator[Job]:
        """The gate runs that would bring a verdict nearer, best first."""
        if self._excused is None and any(self._failing()):
            yield Job(self.tip)
        for index in self._green():
            if not any(job in self.running for job in self._replays_for(index)):
                yield Job(self.line[index].commit, replay=True)
        red = self._first_red()
        if red is not None:
            yield from self._bisection(red)
        elif self.line:
            yield Job(self.line[-1].commit)
            # Beside the gate rather than after it. On a red base it could only fail.
            replays = self._replays_for(len(self.line) - 1)
            if not self._excused and not any(job in self.running or job in self._reports for job in replays):
                yield from replays[:1]

    def _bisection(self, red: int) -> Iterator[Job]:
        """The middle of the longest untested stretch between the last verdict and the first red one."""
        start = max((n for n, failing in enumerate(self._failing()[:red], 1) if failing is not None), default=0)
        jobs = [Job(candidate.commit) for candidate in self.line[start:red]]
        stretches = [list(stretch) for busy, stretch in groupby(jobs, self.running.__contains__) if not busy]
        if stretches:
            longest = max(stretches, key=len)
            yield longest[len(longest) // 2]

    # What is known

    @property
    def _excused(self) -> frozenset[str] | None:
        """The gates that the base itself fails; None until it has been gated."""
        report = self._reports.get(Job(self.tip))
        return report.failing if report else None

    def _failing(self) -> list[frozenset[str] | None]:
        reports = (self._reports.get(Job(candidate.commit)) for candidate in self.line)
        return [report.failing if report else None for report in reports]

    def _green(self) -> list[int]:
        """Newest first."""
        return [n for n, failing in enumerate(self._failing()) if failing == frozenset()][::-1]

    def _first_red(self) -> int | None:
        """The first candidate past the stack that fails a gate which the base passes."""
        if (excused := self._excused) is None:
            return None
        start = len(self.stack)
        return next(
            (n for n, failing in enumerate(self._failing()[start:], start) if failing and failing - excused), None
        )

    def _replays_for(self, index: int) -> list[Job]:
        """The replays of which any one, if green, clears the line up to `index`. Empty when it needs none."""
        touching = [n for n, candidate in enumerate(self.line[: index + 1]) if candidate.change.replay]
        return [Job(c.commit, replay=True) for c in self.line[touching[-1] : index + 1]] if touching else []

    def _replay_is_green(self, index: int) -> bool:
        replays = self._replays_for(index)
        return not replays or any(self._reports[job].green for job in replays if job in self._reports)

    # Bookkeeping

    def _start(self, job: Job, now: float) -> Start:
        self.running[job] = now
        end = next((n for n, candidate in enumerate(self.line, 1) if candidate.commit == job.commit), 0)
        # Unless the base is known to be green, a failure that it shares must not hide one that it does not.
        return Start(job, tuple(self.line[:end]), keep_going=self._excused != frozenset())

    def _cancel(self, job: Job) -> Cancel:
        del self.running[job]
        return Cancel(job)

    def _dismiss(self, keys: list[str], outcome: Outcome) -> Dismiss:
        self.remove(keys)
        return Dismiss(tuple(keys), outcome)

    def _rebuild_from(self, index: int) -> None:
        self.waiting += [candidate.change for candidate in self.line[index:]]
        del self.line[index:]
        self._forget_stale_reports()

    def _forget_stale_reports(self) -> None:
        commits = {self.tip, *(candidate.commit for candidate in self.line)}
        self._reports = {job: report for job, report in self._reports.items() if job.commit in commits}
