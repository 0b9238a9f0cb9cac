"""The merge queue's decisions. No git and no process here: `merger.py` takes each step and reports back.

Changes stand in a line, each merged onto the one ahead. A change has *passed* once its candidate, or a later one, adds
no failure. It keeps its place while it is reviewed. The branch moves only to a green candidate with nothing but ready
changes up to it, and takes them all along.
"""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Literal

from codex_worker.gates import GateReport
from codex_worker.pipeline.checks.changes import Candidate, Change, Conflict, Target, TaskGate
from codex_worker.pipeline.checks.failures import GREEN, Rules, fails_a_task_gate
from codex_worker.records import Key


@dataclass(frozen=True)
class Job:
    """`gate` is one run, and `base` makes sure of the tip. `blame` decides on a red candidate whose parent passed."""

    kind: Literal["gate", "base", "blame"]
    target: Target


@dataclass(frozen=True)
class Merge:
    """Answer with `merged` or `conflicted`."""

    change: Change
    onto: Target


@dataclass(frozen=True)
class Start:
    """Answer with `finished`, in time. `covers` is the line up to the job's target; empty for the base."""

    job: Job
    covers: tuple[Candidate, ...]


@dataclass(frozen=True)
class Cancel:
    job: Job


@dataclass(frozen=True)
class Pass:
    """Tell these changes that they have passed, as part of `target`."""

    keys: tuple[Key, ...]
    target: Target
    report: GateReport
    may_land: bool


Step = Merge | Start | Cancel | Pass


@dataclass(frozen=True)
class _Verdicts:
    """What the reports say of the line."""

    passed: tuple[int, ...] = ()
    """The positions whose own report adds no failure."""
    landable: tuple[int, ...] = ()
    """Those of them that the branch could move to."""
    red: int | None = None
    """The first position after them that does add one."""

    @property
    def cleared(self) -> int:
        """How many changes at the head of the line have passed."""
        return self.passed[-1] + 1 if self.passed else 0


class MergeQueue:
    def __init__(self, tip: Target, rules: Rules) -> None:
        self.tip = tip
        self.changes: dict[Key, Change] = {}
        self.line: list[Candidate] = []
        self.running: dict[Job, float] = {}
        """Each with the time that it began, oldest first."""
        self.reports: dict[Target, GateReport] = {}
        self._rules = rules
        self._cached_verdicts: _Verdicts | None = None
        self._gate_seconds = 0.0
        self._age: dict[Key, int] = {}
        self._told: dict[Key, bool] = {}  # a change that has passed -> whether it was in something that may land
        self._rivals: dict[Key, set[Candidate]] = {}  # a waiting change -> the candidates whose outcome it awaits
        self._resolving: dict[Key, frozenset[str]] = {}  # a task -> the files on which it is resolving conflicts

    @property
    def waiting(self) -> list[Change]:
        in_line = {candidate.key for candidate in self.line}
        return [change for key, change in self.changes.items() if key not in in_line]

    @property
    def stack(self) -> list[Candidate]:
        """The head of the line, if it has passed and yet is red. It waits there for the sum to turn green."""
        verdicts = self._verdicts
        return [] if verdicts.landable else self.line[: verdicts.cleared]

    def next(self, slots: int, now: float = 0, *, hurry: bool = False) -> Step | None:
        """What to do now, given how many gate slots the queue may use. `hurry` says that no more changes are coming."""
        return self._pass() or self._cancel_needless() or self._merge() or self._gate(slots, now, hurry)

    def to_land(self) -> tuple[Candidate, ...]:
        ready = next((n for n, c in enumerate(self.line) if not self.changes[c.key].ready), len(self.line))
        end = max((position + 1 for position in self._verdicts.landable if position < ready), default=0)
        return tuple(self.line[:end])

    # What happened

    def require(self, gates: frozenset[TaskGate]) -> None:
        """Have every candidate pass these too."""
        self.tip = Target(self.tip.commit, self.tip.gates | gates)
        self._cut_line(0)

    def offer(self, change: Change) -> None:
        """Add a change, or bring it up to date. It loses its place only if it needs something that is not ahead."""
        self._age.setdefault(change.key, len(self._age))
        self.changes[change.key] = change
        position = self._position(change.key)
        if position is not None and not change.needs <= {candidate.key for candidate in self.line[:position]}:
            self._cut_line(position)

    def withdraw(self, key: Key) -> None:
        """Take a change out. Those behind it are merged and gated anew."""
        if (position := self._position(key)) is not None:
            self._cut_line(position)
        self.changes.pop(key, None)
        self._told.pop(key, None)
        self._rivals.pop(key, None)

    def release(self, key: Key) -> bool:
        """This task is not coming back soon: others may have the files that it was resolving. True if it had any."""
        return self._resolving.pop(key, None) is not None

    def is_current(self, step: Merge) -> bool:
        """Whether a merge is still wanted, after all that has happened while it was made."""
        change = self.changes.get(step.change.key)
        return bool(change and change.commit == step.change.commit and step.onto == self._end)

    def merged(self, step: Merge, commit: str) -> None:
        self.line.append(Candidate(step.change.key, step.onto, step.change.on_top_of(step.onto, commit)))
        self._cached_verdicts = None

    def conflicted(self, change: Change, at_end: frozenset[str], on_stack: frozenset[str]) -> Conflict | None:
        """Note the files that clash at the end of the line and on the stack. A `Conflict` sends the change back."""
        stack = self.stack
        undecided = self.line[len(stack) :]
        rivals = [candidate for candidate in undecided if self.changes[candidate.key].paths & at_end]
        if rivals or not on_stack:
            self._rivals[change.key] = set(rivals or undecided)
            return None
        self._resolving[change.key] = self._resolving.get(change.key, frozenset()) | on_stack
        self.withdraw(change.key)
        return Conflict(on_stack, tuple(candidate.key for candidate in stack))

    def finished(self, job: Job, reports: dict[Target, GateReport]) -> None:
        self.running.pop(job, None)
        self.reports |= reports
        self._cached_verdicts = None
        if (report := reports.get(job.target)) and report.green:
            self._gate_seconds = sum(result.seconds for result in report.results) or self._gate_seconds

    def landed(self, candidates: tuple[Candidate, ...]) -> None:
        self.tip = candidates[-1].target
        still_ahead = tuple(self.line[: len(candidates)]) == candidates
        self.line = self.line[len(candidates) :] if still_ahead else []
        for candidate in candidates:
            self.withdraw(candidate.key)
            self.release(candidate.key)
        self._cut_line(len(self.line))

    def moved(self, commit: str) -> None:
        """Someone else moved the branch."""
        self.tip = Target(commit, self.tip.gates)
        self._cut_line(0)

    def forget_reports(self) -> None:
        self.reports = {}
        self._cached_verdicts = None

    # What follows from it

    def _pass(self) -> Pass | None:
        verdicts = self._verdicts
        for positions, may_land in ((verdicts.landable, True), (verdicts.passed, False)):
            covered = self.line[: positions[-1] + 1] if positions else []
            keys = [c.key for c in covered if c.key not in self._told or (may_land and not self._told[c.key])]
            if keys:
                self._told |= dict.fromkeys(keys, may_land)
                target = covered[-1].target
                return Pass(tuple(keys), target, self.reports[target], may_land)
        return None

    def _cancel_needless(self) -> Cancel | None:
        """Whatever stands behind a red candidate may be rebuilt, and what has passed needs no further verdict."""
        verdicts = self._verdicts
        needed = {Job("gate", candidate.target) for candidate in self.line[verdicts.cleared : verdicts.red]}
        if verdicts.red is not None:
            needed.add(Job("blame", self.line[verdicts.red].target))
        if self.tip not in self.reports:
            needed.add(Job("base", self.tip))
        needless = next((job for job in self.running if job not in needed), None)
        return self._cancel(needless) if needless else None

    def _merge(self) -> Merge | None:
        if self._verdicts.red is not None:
            return None
        if self._rules.allow_known_failures and self.tip not in self.reports:  # a commit gives their count
            return None
        mergeable = {change.key: change for change in self._mergeable()}
        change = min(mergeable.values(), key=partial(self._priority, mergeable.keys()), default=None)
        if not change:
            return None
        if not _is_red_until_later(change):  # it must not wait for others' tests to turn green
            red = (n for n, candidate in enumerate(self.line) if _is_red_until_later(self.changes[candidate.key]))
            self._cut_line(next(red, len(self.line)))
        return Merge(change, self._end)

    def _mergeable(self) -> Iterator[Change]:
        waiting, stack = self.waiting, self.stack
        in_line = {candidate.key for candidate in self.line}
        undecided = set(self.line[len(stack) :])
        at_rest = {change.key for change in waiting} | {candidate.key for candidate in stack}
        claimed = {path for key, paths in self._resolving.items() if key not in at_rest for path in paths}
        for change in waiting:
            held_back = change.paths & claimed or self._rivals.get(change.key, set()) & undecided
            if change.needs <= in_line and not held_back:
                yield change

    def _priority(self, mergeable: Set[Key], change: Change) -> tuple[bool, bool, bool, int]:
        follows_another = not mergeable.isdisjoint(change.neighbours)
        return _is_red_until_later(change), follows_another, change.key not in self._resolving, self._age[change.key]

    def _gate(self, slots: int, now: float, hurry: bool) -> Start | Cancel | None:
        free = slots - len(self.running)
        job = next((job for job in self._wanted() if job not in self.running), None)
        if job and (free > 0 or not self.running):
            return self._start(job, now)
        if step := self._gate_base_meanwhile(free, now, is_crowded=bool(job) or free < 0):
            return step
        if job and job.kind == "gate" and free == 0:
            return self._make_room(now, hurry)
        return None

    def _gate_base_meanwhile(self, free: int, now: float, *, is_crowded: bool) -> Start | Cancel | None:
        """Until it is needed, the base's verdict is only good to know. It must never delay a change."""
        base = Job("base", self.tip)
        if base in self.running:
            return self._cancel(base) if is_crowded and not self._needs_base else None
        return self._start(base, now) if free > 0 and self.tip not in self.reports else None

    def _make_room(self, now: float, hurry: bool) -> Cancel | None:
        """Cancel the youngest run for the end of the line, if it has run for less time than that would have to wait.

        The oldest run is left to finish, so that something lands, unless the end of the plan is waiting.
        """
        jobs = list(self.running)
        if self._gates_each or self._verdicts.red is not None:
            return None
        if jobs[-1].kind != "gate" or (len(jobs) == 1 and not hurry):
            return None
        wait = self.running[jobs[0]] + self._gate_seconds - now
        return self._cancel(jobs[-1]) if now - self.running[jobs[-1]] < wait else None

    def _wanted(self) -> Iterator[Job]:
        """The jobs that would bring a verdict nearer, best first."""
        verdicts = self._verdicts
        if self._needs_base:
            yield Job("base", self.tip)
        undecided = self.line[verdicts.cleared : verdicts.red]
        if not undecided:
            if verdicts.red is not None and not self._needs_base:
                yield Job("blame", self.line[verdicts.red].target)
        elif self._gates_each:
            yield from (Job("gate", each.target) for each in undecided if each.target not in self.reports)
        elif verdicts.red is None:
            yield Job("gate", self._end)
        else:
            yield from self._bisection(undecided)

    def _bisection(self, untested: list[Candidate]) -> Iterator[Job]:
        """The middle of the longest stretch on which no gate is running."""
        jobs = [Job("gate", candidate.target) for candidate in untested]
        stretches = [list(stretch) for busy, stretch in groupby(jobs, self.running.__contains__) if not busy]
        if stretches:
            longest = max(stretches, key=len)
            yield longest[len(longest) // 2]

    # What is known

    @property
    def _end(self) -> Target:
        return self.line[-1].target if self.line else self.tip

    @property
    def _needs_base(self) -> bool:
        if self.tip in self.reports:
            return False
        verdicts = self._verdicts
        if self._rules.allow_known_failures:
            return bool(self.changes)
        return verdicts.red is not None and not verdicts.passed

    @property
    def _gates_each(self) -> bool:
        """With known failures, each change is compared with its own parent. In a sum, one could undo another's fix."""
        return self._rules.allow_known_failures and not self.reports.get(self.tip, GREEN).green

    @property
    def _verdicts(self) -> _Verdicts:
        self._cached_verdicts = self._cached_verdicts or self._read_reports()
        return self._cached_verdicts

    def _read_reports(self) -> _Verdicts:
        passed: list[int] = []
        red: int | None = None
        reference = self.reports.get(self.tip, GREEN)
        for position, candidate in enumerate(self.line):
            report = self.reports.get(candidate.target)
            if self._gates_each and len(passed) < position:
                break
            if not report:
                continue
            since = self.line[passed[-1] + 1 if passed else 0 : position + 1]
            if not self._rules.regressions(report, reference, [self.changes[each.key] for each in since]):
                passed.append(position)
                reference, red = report, None
            elif red is None:
                red = position
        return _Verdicts(tuple(passed), tuple(filter(self._may_land, passed)), red)

    def _may_land(self, position: int) -> bool:
        target = self.line[position].target
        report = self.reports[target]
        if self._rules.may_land(target, report, self.reports.get(self.tip)):
            return True
        # Tasks that change no code cannot make a red base worse.
        changes_code = any(self.changes[candidate.key].paths for candidate in self.line[: position + 1])
        return not changes_code and not fails_a_task_gate(target, report)

    def _position(self, key: Key) -> int | None:
        return next((n for n, candidate in enumerate(self.line) if candidate.key == key), None)

    # Bookkeeping

    def _start(self, job: Job, now: float) -> Start:
        self.running[job] = now
        ends = (n + 1 for n, candidate in enumerate(self.line) if candidate.target == job.target)
        return Start(job, () if job.kind == "base" else tuple(self.line[: next(ends)]))

    def _cancel(self, job: Job) -> Cancel:
        del self.running[job]
        return Cancel(job)

    def _cut_line(self, length: int) -> None:
        del self.line[length:]
        targets = {self.tip, *(candidate.target for candidate in self.line)}
        self.reports = {target: report for target, report in self.reports.items() if target in targets}
        self._cached_verdicts = None


def _is_red_until_later(change: Change) -> bool:
    return change.expects_red or change.follows_red
