"""One run: the loop that owns all scheduling state. Tasks and the merge queue ring its bell, and it looks again."""

from dataclasses import dataclass, field, replace
from itertools import islice

import anyio
from anyio.abc import TaskGroup

from codex_worker.concurrency import Bell
from codex_worker.errors import SetupError
from codex_worker.events import Notice
from codex_worker.pipeline.crew import SPARE_SEATS, Fitting
from codex_worker.pipeline.decisions import decide
from codex_worker.pipeline.preflight import Assignment
from codex_worker.pipeline.recovery import reconcile
from codex_worker.pipeline.task import TaskLife
from codex_worker.pipeline.workshop import Workshop
from codex_worker.records import Decision, TaskRecord
from codex_worker.values import State

DECISION_POLL = 0.1  # seconds; only another process's orders wait for this, never a task
STEER_TIMEOUT = 10


@dataclass(frozen=True)
class _Life:
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)


class Run:
    def __init__(self, shop: Workshop, bell: Bell, group: TaskGroup) -> None:
        self._shop, self._scheduler, self._bell, self._group = shop, shop.scheduler, bell, group
        self._ledger, self._store = shop.ledger, shop.ledger.store
        self._assignments: dict[str, Assignment] = {}
        self._outside: dict[str, State] = {}  # dependencies that this run has not taken
        self._lives: dict[str, _Life] = {}

    async def admit(self, assignments: list[Assignment]) -> None:
        """Take on tasks that are open in the plan, each from where the store says it is."""
        project = self._shop.project
        self._assignments |= {assignment.task.id: assignment for assignment in assignments}
        self._scheduler.add(assignment.task for assignment in assignments)
        for task in (assignment.task for assignment in assignments):
            record = await reconcile(project.repo, project.branch, task, self._store.task(task.key))
            self._ledger.enter(record)
            if record.state in ("pending", "blocked"):
                self._scheduler.waiting.add(task.id)
            elif record.state == "done":
                self._ledger.already_done(task.key)
        for dependency in {task.id: task for assignment in assignments for task in assignment.depends}.values():
            if dependency.id not in self._assignments:
                state: State = "done" if dependency.state == "done" else "blocked"
                if dependency.open and (known := self._store.task(dependency.key)):
                    known = await reconcile(project.repo, project.branch, dependency, known)
                    state = known.state if known.state in ("done", "review") else "blocked"
                self._outside[dependency.id] = state

    async def to_the_end(self) -> None:
        """Go on until no task can, and no decision is waiting."""
        self._group.start_soon(self._watch_for_decisions)
        while True:
            await self.carry_out_decisions()
            self._begin_tasks()
            self._shop.crew.hand_out_slots()
            stuck = self._shop.merger.is_stuck_with(len(self._lives))
            if stuck and not self._may_go_on_later():
                kept_out = any(record.reason == "checkout_dirty" for record in self._ledger.records.values())
                await self._shop.merger.drain(incomplete=kept_out)
            elif (stuck or not self._lives) and not self._store.decisions():
                for name in self._lives:
                    self._ledger.move(self._key(name), "pending", None, "waits for others to turn the red base green")
                return  # whoever posts a decision from now on waits for our lock, and runs it themselves
            self._make_spares()
            await self._bell.wait()

    # Scheduling

    def _may_go_on_later(self) -> bool:
        return bool(self._shop.halted) or any(record.state == "review" for record in self._ledger.records.values())

    def _begin_tasks(self) -> None:
        scheduler = self._scheduler
        if not scheduler.waiting or self._shop.halted:
            return
        states = self._outside | {name: self._record(name).state for name in self._assignments}
        for name in [name for name in scheduler.waiting if self._assignments[name].task.unresolved]:
            scheduler.waiting.remove(name)
            states[name] = "blocked"
            unknown = ", ".join(self._assignments[name].task.unresolved)
            self._ledger.move(self._key(name), "blocked", "dependency", f"it depends on {unknown}, which names no task")
        doomed = scheduler.doomed(states)
        for name in scheduler.waiting:
            if obstacle := doomed.get(name):
                why = "did not land" if obstacle in self._assignments else "is neither done nor in this run"
                self._ledger.move(self._key(name), "blocked", "dependency", f"it depends on {obstacle}, which {why}")
            elif states[name] == "blocked":
                self._ledger.move(self._key(name), "pending")
        stacked = {self._ledger[candidate.change.key].id for candidate in self._shop.merger.queue.stack}
        for name in scheduler.begin(stacked | {name for name, state in states.items() if state == "done"}):
            self._lives[name] = _Life()
            self._group.start_soon(self._live, name)

    async def _live(self, name: str) -> None:
        with self._lives[name].scope:
            await TaskLife(self._shop, self._assignments[name]).live()
        self._lives.pop(name).ended.set()
        self._shop.merger.forget(self._key(name))
        self._scheduler.end(name)
        if self._record(name).state == "pending":
            self._scheduler.waiting.add(name)
        self._bell.ring()

    def _make_spares(self) -> None:
        if self._shop.halted:
            return
        first_turns = (name for name in self._scheduler.upcoming() if self._is_untouched(self._record(name)))
        next_up = (self._assignments[name] for name in islice(first_turns, SPARE_SEATS))
        fittings = (Fitting(a.role, a.instructions, self._shop.project.agents_file) for a in next_up)
        self._shop.crew.make_spares(fittings, self._shop.merger.queue.footing)

    @staticmethod
    def _is_untouched(record: TaskRecord) -> bool:
        return record.state == "pending" and not record.work

    # Decisions

    async def _watch_for_decisions(self) -> None:
        while True:
            await anyio.sleep(DECISION_POLL)
            if self._store.decisions():
                self._bell.ring()

    async def carry_out_decisions(self) -> None:
        for number, decision in self._store.decisions().items():
            try:
                decided = await self._carry_out(decision)
            except SetupError as refusal:
                self._store.answer(number, str(refusal))
                continue
            with self._store.transaction():  # a retry that was carried out twice would be refused the second time
                self._store.answer(number, None)
                if decided:
                    self._ledger.put(decided)
                    self._scheduler.waiting.add(decided.id)

    async def _carry_out(self, decision: Decision) -> TaskRecord | None:
        """Returns the new record of a task that is to go on."""
        shop = self._shop
        if not decision.key:
            shop.halt("The run was cancelled. The same command goes on with the tasks that had not begun.")
            await self._cancel(list(self._lives), spare_untouched=True)
            return None
        record = self._store.task(decision.key)
        assert record
        decided = decide(record, decision, shop.prompts)
        match decision.kind:
            case "steer":
                await self._steer(record, decision.text)
            case "cancel" if record.key in self._ledger.records:
                await self._cancel([record.id])
            case "cancel":
                self._store.save(decided)
            case "approve" | "retry":
                await self.admit([self._as_now_written(record)])
                return decide(self._ledger[record.key], decision, shop.prompts)
        return None

    def _as_now_written(self, record: TaskRecord) -> Assignment:
        """The PM may have edited the task's text and tags. Its place in the order stays as this run began."""
        now = self._shop.project.reassign(record, self._store)
        if not (then := self._assignments.get(record.id)):
            return now
        task = replace(now.task, id=record.id, depends=then.task.depends, inferred=then.task.inferred)
        return replace(now, task=task, depends=then.depends)

    async def _cancel(self, names: list[str], *, spare_untouched: bool = False) -> None:
        async with self._shop.merger.between_steps:  # a landing under way wins
            lives = [self._lives[name] for name in names if name in self._lives]
            for life in lives:
                life.scope.cancel()
            for life in lives:  # it saves its turn first, and may take one more step before it notices
                await life.ended.wait()
        for record in map(self._record, names):
            if record.state != "done" and not (spare_untouched and self._is_untouched(record)):
                self._scheduler.waiting.discard(record.id)
                self._ledger.move(record.key, "cancelled")

    async def _steer(self, record: TaskRecord, text: str) -> None:
        with anyio.move_on_after(STEER_TIMEOUT):
            if record.key in self._shop.turns and await self._shop.turns[record.key][0].steer(text):
                return self._ledger.emit(Notice(task=record.id, text=f"Steered: {text}"))
        backend = self._shop.project.config.backend
        when = "now" if backend == "app-server" else f"on the {backend} backend"
        raise SetupError(f"{record.id}'s worker cannot be steered {when}. Use `retry {record.id} --feedback` later.")

    def _key(self, name: str) -> str:
        return self._assignments[name].task.key

    def _record(self, name: str) -> TaskRecord:
        return self._ledger[self._key(name)]
