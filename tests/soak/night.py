"""A random plan with mishaps in it, a PM who decides at random, and what must hold wherever a run is killed."""

from collections import Counter

import pytest

from codex_worker.records import Decision
from codex_worker.store import Store
from codex_worker.testing import Turn
from tests.support import until

TASKS = 12
KINDS = ["plain", "plain", "plain", "held", "held", "buggy", "rejected", "partial"]
GATE = "sleep 0.2; ! ls *.bug"


def scripted_turn(name, kind, number, dependency, think):
    """Each turn leaves a file of its own, so that lost work leaves a gap. Only a good turn leaves NAME.whole."""
    flaw = kind if number == 0 else None
    commands = [f"touch {name}.bug" if flaw == "buggy" else f"test ! -e {name}.bug || rm {name}.bug"]
    if flaw not in ("buggy", "rejected", "partial"):
        commands.append(f"touch {name}.whole")
    if kind == "held":
        commands.append(f"mkdir -p .github/workflows; echo 'on: push' > .github/workflows/{name}.yml")
    if dependency:  # with the shell's own `test`, as a program that a kill reaches first would seem to find nothing
        commands.append(f'set -- {dependency}.*; test -e "$1" || touch {name}.blind')
    commands.append(f"touch {name}.{number} && echo wrote {name}.{number}")
    status = "partial: the rest" if flaw == "partial" else "done"
    return Turn("; ".join(commands), think=think, status=status, review="reject" if flaw == "rejected" else "pass")


class Night:
    def __init__(self, project, dice, first=0, kinds=KINDS):
        self.project, self._dice = project, dice
        self.names = names = [f"T{first + number}" for number in range(TASKS)]
        self._kinds = {name: dice.choice(kinds) for name in names}
        self._needs = {name: dice.choice(names[:n]) for n, name in enumerate(names) if n > 1 and dice.random() < 0.7}
        self._approved = set()
        self._finished = {}
        """How many turns each task had taken when its work was seen to be good."""
        self._reviewed = {}
        script = {
            name: [scripted_turn(name, kind, n, self._needs.get(name), dice.random() / 4) for n in range(500)]
            for name, kind in self._kinds.items()
        }
        tags = {name: f"depends:{dependency}" for name, dependency in self._needs.items()}
        verify = {name: f"ls {name}.*" for name in names[::4]}
        project.create(script, gate=GATE, tags=tags, verify=verify, files={"mine.txt": "old\n"})
        project.write({"mine.txt": "typing\n"})

    def store(self):
        """Found without git, which may be about to kill its caller."""
        return Store(self.project.root / ".git/codex-worker")

    def records(self, *states):
        with self.store() as store:
            return [record for record in store.tasks() if not states or record.state in states]

    @property
    def is_over(self):
        return self.project.ticked() == self.names

    # The PM

    def next_command(self):
        """At times a decision, which resumes the run by itself."""
        held, cancelled = self.records("review"), self.records("cancelled")
        if cancelled:
            return self._command("retry", cancelled[0])
        if held and self._dice.random() < 0.3:
            return self._command("approve", self._dice.choice(held))
        return ["run"]

    def decide(self):
        """Leave a decision for the live run, as the commands do. Returns its kind."""
        kind = self._dice.choice(["approve"] * 6 + ["retry", "cancel"])
        if not (records := self.records(*(("working", "checking") if kind == "cancel" else ("review",)))):
            return None
        record = self._dice.choice(records)
        self._note(kind, record)
        with self.store() as store:
            store.post(Decision(kind=kind, key=record.key, commit=record.work.commit if kind == "approve" else None))
        return kind

    def _command(self, kind, record):
        self._note(kind, record)
        return [kind, f"{record.id}@{record.work.commit[:12]}" if kind == "approve" else record.id]

    def _note(self, kind, record):
        if kind == "approve":
            self._approved.add(record.id)
        if kind == "retry":
            self._finished.pop(record.id, None)
            self._reviewed.pop(record.id, None)

    def finish(self):
        """With no more kills, the PM's decisions bring the plan to its end."""
        for _ in range(2 * TASKS):
            self.project.cw(*self.next_command(), expect=None)
            self.check()
            if self.is_over:
                return self._check_the_end()
            for record in self.records("review"):
                self.project.cw(*self._command("approve", record), expect=None)
        return pytest.fail(f"it never ends: {[(each.id, each.state, each.detail) for each in self.records()]}")

    # What must hold

    def situations(self):
        """What the run was in the middle of."""
        records = self.records()
        done = {record.id for record in records if record.state == "done"}
        works = [record.work for record in records if record.work and record.state != "done"]
        with self.store() as store:
            run, decisions = store.run(), store.decisions()
        seen = {
            "ahead": any(set(work.built_on) - done for work in works),
            "paused": bool(run and run.pauses),
            "held": any(record.state == "review" for record in records),
            "behind a hold": any(record.behind_holds for record in records),
            "under review": any(work.checked and not work.approved and work.held is None for work in works),
            "a decision waiting": bool(decisions),
        }
        return Counter(name for name, holds in seen.items() if holds)

    def check(self):
        project = self.project
        try:
            until(lambda: not project.processes(), 30)
        except AssertionError:
            pytest.fail(f"orphans: {[process.cmdline() for process in project.processes()]}")
        assert project.read("mine.txt") == "typing\n"
        self._check_the_branch()
        with self.store() as store:
            undecided = {decision.key for decision in store.decisions().values()}
        for record in self.records():
            assert record.state != "failed", record
            assert record.attempts <= (self._kinds[record.id] in ("buggy", "rejected")), f"unjust blame: {record}"
            if record.key not in undecided:
                self._check_not_redone(record)

    def _check_the_branch(self):
        landed = self.project.landed_ids()
        files = self._files("main")
        assert set(self.project.ticked()) <= set(landed), "falsely ticked"
        assert len(landed) == len(set(landed)), "landed twice"
        assert not [path for path in files if path.endswith((".bug", ".blind"))]
        for position, name in enumerate(landed):
            assert f"{name}.whole" in files, "landed unfinished"
            assert self._needs.get(name) in (None, *landed[:position]), "landed before its dependency"
            assert self._kinds[name] != "held" or name in self._approved, "landed unapproved"

    def _check_not_redone(self, record):
        name, work = record.id, record.work
        if name in self._finished or self._is_good(record):
            assert self._finished.setdefault(name, record.turns) == record.turns, f"work was redone: {record}"
        if name in self._reviewed or (work and work.approved):
            reviews = len(self.project.reviews(name))
            assert self._reviewed.setdefault(name, reviews) == reviews, f"a review was redone: {record}"

    def _is_good(self, record):
        """Whether nothing that is still to come can send it back."""
        will_hear_of_a_finding = self._kinds[record.id] == "held" and not record.told
        if will_hear_of_a_finding or not (record.work and record.work.accepted):
            return False
        return f"{record.id}.whole" in self._files(record.work.commit)

    def _check_the_end(self):
        assert self.project.git("status", "--porcelain").split() == ["M", "Plans.md", "M", "mine.txt"]
        files = self._files("main")
        for name in self.names:
            written = {turn.output.split()[-1] for turn in self.project.turns(name) if "wrote" in turn.output}
            assert written, f"{name} has no work"
            assert written <= files, "work was lost"

    def _files(self, commit):
        return set(self.project.git("ls-tree", "--name-only", commit).split())
