"""One turn of a worker: from a free slot to a saved commit and a verdict."""

from pathlib import Path

import anyio

from codex_worker.briefing.proof import Proof, agents_hash, verify_proof
from codex_worker.codex import Activity, Signal, Spent, ThreadKnown, TurnResult, take_turn
from codex_worker.events import Notice, TokensUsed, TurnEnded, TurnStarted, WorkerActed
from codex_worker.pipeline.crew import Fitting, Seat
from codex_worker.pipeline.judge import Ending, Halt, Setback, final_answer, judge
from codex_worker.pipeline.preflight import Assignment
from codex_worker.pipeline.saving import Unsaveable, save_work
from codex_worker.pipeline.workshop import Workshop
from codex_worker.records import TaskRecord, Thread, Work
from codex_worker.text import one_line
from codex_worker.values import Usage

MAX_TRANSCRIPT_CHARACTERS = 2_000_000  # a turn; past it, each activity keeps one line
MAX_INFERRED_ANSWERS = 10


class Attempt:
    def __init__(self, shop: Workshop, assignment: Assignment) -> None:
        self._shop, self._assignment = shop, assignment
        self._task, self._ledger = assignment.task, shop.ledger
        self._usage = Usage()
        self._transcribed = 0

    @property
    def _record(self) -> TaskRecord:
        return self._ledger[self._task.key]

    async def make(self) -> Setback | Ending | Halt | None:
        """Take the turn. None means that the task's work is accepted."""
        shop, key = self._shop, self._task.key
        async with shop.crew.slot(self._task.id) as release_slot:
            if shop.halted:
                return Halt(shop.halted)
            if not self._is_supported():
                return Ending("pending", None, "waits for a task that it builds on")
            work, thread = self._starting_point(), self._record.thread
            agents_file = self._ledger.store.agents_file(thread.agents_hash) if thread else shop.project.agents_file
            fitting = Fitting(
                self._assignment.role, self._assignment.instructions, agents_file, thread.id if thread else None
            )
            old_folder = Path(self._record.folder) if self._record.folder else None
            self._ledger.move(
                key, "working", work=work, owes_review=shop.reviews.sees_every_change or self._record.owes_review
            )
            async with shop.crew.seat(fitting, work.commit, old_folder) as seat:
                prompt = self._prompt(work, seat.worktree.path if old_folder != seat.worktree.folder else None)
                self._ledger.update(key, turns=self._record.turns + 1, folder=str(seat.worktree.folder), unsaved=True)
                try:
                    result = await self._turn(seat, prompt)
                    if result and not result.fault:  # a fault may be a reason for the next worker not to start
                        release_slot()
                finally:
                    unsaved = await self._save(seat)
        verdict = unsaved or (self._judge(result) if result else Halt(shop.halted or ""))
        self._announce(verdict)
        return verdict

    def _is_supported(self) -> bool:
        """A dependency may have left the stack on a red base while this task waited for its slot."""
        stacked = {candidate.change.key for candidate in self._shop.merger.queue.stack}
        return self._ledger.unlanded(self._assignment.depends) <= stacked

    def _starting_point(self) -> Work:
        """The work so far or, while there is none, the newest commit to build on."""
        work, footing = self._record.work, self._shop.merger.queue.footing
        begun = work and work.commit != work.base and not self._assignment.role.read_only
        return work if work and begun else Work(base=footing, commit=footing)

    def _prompt(self, work: Work, new_folder: Path | None) -> str:
        thread, store = self._record.thread, self._ledger.store
        depends = self._assignment.depends[-MAX_INFERRED_ANSWERS if self._task.inferred else 0 :]
        records = (store.task(dependency.key) for dependency in depends)
        return self._shop.prompts.turn(
            self._task,
            briefed=bool(thread and thread.briefed),
            answers={record.id: record.answer for record in records if record and record.answer},
            feedback=self._record.feedback,
            read_only=self._assignment.role.read_only,
            has_work=work.commit != work.base,
            moved_to=new_folder if thread else None,
        )

    async def _turn(self, seat: Seat, prompt: str) -> TurnResult | None:
        """None when the run's budget cut it short."""
        task, record, config = self._task, self._record, self._shop.project.config
        if seat.setup_failure:
            text = f"Set-up failed, so the worker may lack dependencies: {seat.setup_failure.output[-300:]}"
            self._ledger.emit(Notice(level="warning", task=task.id, text=text))
        self._ledger.emit(
            TurnStarted(
                task=task.id,
                turn=record.turns,
                attempt=record.attempts + 1,
                max_attempts=config.max_attempts,
                prompt=prompt,
            )
        )
        self._ledger.mark([task.key], "wip")
        with anyio.CancelScope() as scope:
            self._shop.turns[task.key] = seat.session, scope
            try:
                return await take_turn(
                    seat.session,
                    prompt,
                    timeout=config.turn_timeout,
                    stall_timeout=config.stall_timeout,
                    on_signal=lambda signal: self._hear(signal, seat),
                )
            finally:
                del self._shop.turns[task.key]
        return None

    def _hear(self, signal: Signal, seat: Seat) -> None:
        task, thread = self._task, self._record.thread
        match signal:
            case ThreadKnown(name) if not thread or thread.id != name:
                digest = agents_hash(seat.fitting.agents_file)
                self._ledger.store.pin_agents_file(digest, seat.fitting.agents_file)
                self._ledger.update(task.key, thread=Thread(id=name, agents_hash=digest))
            case Activity(kind, text):
                self._transcribed += len(text)
                text = text if self._transcribed < MAX_TRANSCRIPT_CHARACTERS else one_line(text)
                self._ledger.emit(WorkerActed(task=task.id, kind=kind, text=text))
            case Spent(total) if thread:
                spent = total.since(thread.usage)
                self._usage += spent
                self._ledger.update(task.key, thread=thread.model_copy(update={"usage": total}))
                self._ledger.emit(TokensUsed(task=task.id, turn=self._record.turns, usage=self._usage))
                self._shop.spend(task.key, spent)

    async def _save(self, seat: Seat) -> Ending | None:
        """However the turn ended, Ctrl-C included."""
        with anyio.CancelScope(shield=True):
            await seat.stop()
            try:
                work = await save_work(seat.worktree, self._record, f"turn-{self._record.turns}")
            except Unsaveable as error:
                self._ledger.update(self._task.key, unsaved=False)
                return Ending("failed", "codex_failed", str(error))
            self._ledger.update(self._task.key, unsaved=False, work=work)
        return None

    def _judge(self, result: TurnResult) -> Setback | Ending | Halt | None:
        work, thread = self._record.work, self._record.thread
        assert work
        proof = Proof("missing")
        if thread:
            proof = Proof("valid") if thread.proof else verify_proof("\n".join(result.messages), thread.agents_hash)
            heard = {
                "briefed": thread.briefed or not result.fault,
                "proof": thread.proof or (str(proof) if proof else None),
            }
            thread = thread.model_copy(update=heard)
        verdict = judge(result, proof, changed=work.commit != work.base, read_only=self._assignment.role.read_only)
        self._ledger.update(
            self._task.key,
            thread=thread,
            work=work.model_copy(update={"accepted": verdict is None}),
            answer=final_answer(result) or self._record.answer,
            **({} if result.fault else {"feedback": ""}),
        )
        return verdict

    def _announce(self, verdict: Setback | Ending | Halt | None) -> None:
        record = self._record
        assert record.work
        match verdict:
            case None:
                name = "accepted"
            case Setback(excuse=str(name)) | Setback(reason=name) | Ending(reason=str(name)):
                pass
            case _:
                name = "stopped"
        proof = record.thread and record.thread.proof
        self._ledger.emit(
            TurnEnded(
                task=record.id,
                turn=record.turns,
                verdict=name,
                commit=record.work.commit,
                proof=proof,
                usage=self._usage,
            )
        )
