"""The pure scheduler and merge queue in a make-believe world, where a commit is a tuple of patches."""

import random
from dataclasses import dataclass, field, replace

from codex_worker.gates import GateReport, GateResult
from codex_worker.pipeline.changes import Candidate, Change, Culprit, Stranded, Suspect
from codex_worker.pipeline.queue import Cancel, Dismiss, Land, Merge, MergeQueue, Start
from codex_worker.pipeline.scheduler import Scheduler
from codex_worker.plan import Task

MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class Patch:
    task: str
    number: int
    files: frozenset = frozenset()
    broken: bool = False
    feuds: frozenset = frozenset()
    """Tasks with whose work it fails the tests, though each passes alone."""
    touches_tests: bool = False
    cheats: bool = False


@dataclass
class World:
    tasks: list
    dice: random.Random
    workers: int = 3
    slots: int = 2
    files: dict = field(default_factory=dict)
    fault_rate: float = 0.0
    red_until: frozenset = frozenset()
    """The base fails `test` until the work of all these tasks is in."""
    user_commits: int = 0

    def __post_init__(self):
        self.commits = {"base": ()}
        self.branch = "base"
        self.queue, self.scheduler = MergeQueue("base"), Scheduler(self.workers)
        self.states = {task.id: "pending" for task in self.tasks}
        self.by_id = {task.id: task for task in self.tasks}
        self.turns = dict.fromkeys(self.states, 0)
        self.attempts = dict.fromkeys(self.states, 0)
        self.patches, self.working, self.jobs, self.submitted = {}, {}, {}, {}
        self.passed, self.replayed = set(), set()
        self.now = 0

    # The world's physics

    def commit(self, parent, patch):
        name = f"c{len(self.commits)}"
        self.commits[name] = (*self.commits[parent], patch)
        return name

    def failing(self, commit, replay=False):
        patches = self.commits[commit]
        present = {patch.task for patch in patches}
        failing = set() if self.red_until <= present else {"test"}
        if any(patch.broken or patch.feuds & present for patch in patches):
            failing.add("lint")
        if replay and any(patch.cheats for patch in patches):
            failing.add("test")
        return failing

    def clashes(self, change, onto):
        unseen = set(self.commits[onto]) - set(self.commits[change.base])
        return frozenset(path for patch in unseen for path in patch.files & change.paths)

    # What happens in it

    def run(self):
        self.scheduler.add(self.tasks)
        self.scheduler.waiting |= set(self.states)
        for _ in range(100_000):
            self.settle()
            self.settle()  # for the changes that the scheduler has just brought back
            events = [(self.end_turn, name) for name in self.working] + [(self.end_job, job) for job in self.jobs]
            if events:
                happen, subject = self.dice.choice(events)
                self.now += self.dice.random()
                happen(subject)
                self.maybe_user_commits()
                continue
            assert self.scheduler.live == {candidate.change.key for candidate in self.queue.line}, "deadlock"
            if not self.scheduler.live or "review" in self.states.values():
                return self
            self.dismiss(self.queue.drain(), last_resort=True)
        raise AssertionError("the run never ends")

    def settle(self):
        for _ in range(10_000):
            if not (step := self.queue.next(self.slots, self.now)):
                break
            self.take(step)
        else:
            raise AssertionError("the queue spins")
        assert len(self.jobs) <= self.slots
        available = {name for name, state in self.states.items() if state == "done"}
        available |= {candidate.change.key for candidate in self.queue.stack}
        for name in self.scheduler.begin(available):
            if name in self.submitted:  # stranded earlier, with its work intact
                self.queue.submit(self.submitted[name])
            else:
                self.scheduler.ask(name)
        for name in self.scheduler.grant():
            assert not any(set(self.by_id[name].owns) & set(self.by_id[other].owns) for other in self.working)
            self.working[name] = self.queue.footing
        assert len(self.working) <= self.workers

    def end_turn(self, name):
        base, dice, faulty = self.working.pop(name), self.dice, lambda: self.dice.random() < self.fault_rate
        self.scheduler.release(name)
        self.turns[name] += 1
        touches_tests = self.fault_rate > 0 and dice.random() < 0.4
        feuds = frozenset([dice.choice(list(self.states))]) - {name} if faulty() else frozenset()
        files = self.files.get(name, frozenset([name]))
        patch = Patch(name, len(self.commits), files, faulty(), feuds, touches_tests, touches_tests and faulty())
        commit = self.commit(base, patch)
        self.patches[commit] = patch
        needs = frozenset(dep for dep in self.by_id[name].depends if self.states[dep] != "done")
        urgent = self.scheduler.is_awaited(name)
        self.submit(Change(name, base, commit, files, replay=("tests",) * touches_tests, needs=needs, urgent=urgent))

    def end_job(self, job):
        thorough = self.jobs.pop(job)
        failing = sorted(self.failing(job.commit, job.replay))[: None if thorough else 1]
        if not failing:
            (self.replayed if job.replay else self.passed).add(job.commit)
        results = [GateResult(name=name, passed=False, output="", seconds=0) for name in failing]
        self.queue.gated(job, GateReport(results=results or [GateResult(name="test", passed=True, seconds=3)]))

    def maybe_user_commits(self):
        if self.user_commits and self.dice.random() < 0.1:
            self.user_commits -= 1
            self.branch = self.commit(self.branch, Patch("user", len(self.commits), frozenset("a")))

    def submit(self, change):
        self.submitted[change.key] = change
        self.queue.submit(change)

    def end(self, name, state):
        self.states[name] = state
        self.queue.release(name)
        self.scheduler.end(name)
        if state == "pending":
            self.scheduler.waiting.add(name)
        else:
            self.submitted.pop(name, None)

    # The queue's steps, and what must be true of each

    def take(self, step):
        match step:
            case Merge() | Land() if self.branch != self.queue.tip:
                self.queue.moved(self.branch)
            case Merge(change, onto):
                self.merge(change, onto)
            case Start(job, _, keep_going):
                self.jobs[job] = keep_going
            case Cancel(job):
                del self.jobs[job]
            case Land(candidates):
                self.land(candidates)
            case Dismiss():
                self.dismiss(step)

    def merge(self, change, onto):
        if not (clashes := self.clashes(change, onto)):
            self.queue.merged(Candidate(change, onto, self.commit(onto, self.patches[change.commit])))
        elif self.queue.conflicted(change, clashes, self.clashes(change, self.queue.footing)):
            del self.submitted[change.key]
            self.scheduler.ask(change.key)

    def land(self, candidates):
        new = candidates[-1].commit
        assert new in self.passed, "the branch moved to a commit that was not tested green"
        assert candidates[0].parent == self.branch
        assert not any(patch.cheats for patch in self.commits[new]), "a cheat landed"
        self.branch = new
        self.queue.landed(candidates)
        for candidate in candidates:
            name = candidate.change.key
            assert self.states[name] != "done", "a task landed twice"
            assert all(self.states[dep] == "done" for dep in self.by_id[name].depends), "it landed before a dependency"
            self.end(name, "done")

    def dismiss(self, step, last_resort=False):
        for name in step.keys:
            change = self.submitted[name]
            match step.outcome:
                case Culprit(candidate):
                    worse = self.failing(candidate.commit) - self.failing(candidate.parent)
                    assert worse or last_resort, "an innocent change was blamed"
                    del self.submitted[name]
                    self.attempts[name] += 1
                    if self.attempts[name] < MAX_ATTEMPTS:
                        self.scheduler.ask(name)
                    else:
                        self.end(name, "failed")
                case Suspect():
                    assert change.replay
                    if self.patches[change.commit].cheats:
                        self.end(name, "review")
                    else:
                        self.submit(replace(change, replay=()))
                case Stranded(state):
                    self.end(name, state)


def task(name, depends=(), owns=(), body=""):
    return replace(Task.from_text(name), id=name, depends=tuple(depends), owns=tuple(owns), body=body)
