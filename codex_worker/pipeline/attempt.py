"""One turn of a worker: from a free slot to a saved commit and a verdict."""

from pathlib import Path

import anyio

from codex_worker.briefing.proof import Proof, agents_hash, gave_up, verify_proof
from codex_worker.codex import Activity, Signal, Spent, ThreadKnown, TurnResult, take_turn
from codex_worker.events import Notice, TokensUsed, TurnEnded, TurnStarted, WorkerActed
from codex_worker.pipeline.crew import Fitting, Seat
from codex_worker.pipeline.judge import Ending, Halt, Setback, final_answer, judge
from codex_worker.pipeline.preflight import Assignment
from codex_worker.pipeline.saving import Unsaveable, move_work, pinned_agents_file, save_work
from codex_worker.pipeline.workshop import Workshop
from codex_worker.records import TaskRecord, Thread, Work
from codex_worker.repo.merging import merge
from codex_worker.text import one_line
from codex_worker.values import Usage

MAX_TRANSCRIPT_CHARACTERS = 2_000_000  # a turn; past it, each activity keeps one line
MAX_EARLIER_ANSWERS_CHARACTERS = 20_000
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
            footing = await shop.merger.footing()
            if shop.halted:
                return Halt(shop.halted)
            if not self._is_supported():
                return Ending("pending", None, "waits for a task that it builds on")
            before = self._record
            work = await self._starting_point(footing)
            self._ledger.move(
                key, "working", work=work, owes_review=shop.reviews.sees_every_change or before.owes_review
            )
            old_folder = Path(before.folder) if before.folder else None
            async with shop.crew.seat(await self._fitting(), work.commit, old_folder) as seat:
                prompt = self._prompt(before, work, seat)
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

    async def _starting_point(self, footing: str) -> Work:
        """The newest commit to build on, with the work so far merged in. Work that would conflict stays where it is."""
        repo, work = self._shop.project.repo, self._record.work
        if not work or work.commit == work.base or self._assignment.role.read_only:
            return Work(base=footing, commit=footing)
        if work.base == footing or (merged := await merge(repo, work.base, work.commit, footing)).conflicts:
            return work
        return await move_work(repo, self._record, footing, merged.tree)

    async def _fitting(self) -> Fitting:
        project, assignment, thread = self._shop.project, self._assignment, self._record.thread
        if not thread:
            return Fitting(assignment.role, assignment.instructions, project.agents_file)
        agents_file = await pinned_agents_file(project.repo, self._ledger.store, self._record)
        return Fitting(assignment.role, assignment.instructions, agents_file, thread.id)

    def _prompt(self, before: TaskRecord, work: Work, seat: Seat) -> str:
        thread, store = before.thread, self._ledger.store
        depends = self._assignment.depends[-MAX_INFERRED_ANSWERS if self._task.inferred else 0 :]
        records = (store.task(dependency.key) for dependency in depends)
        return self._shop.prompts.turn(
            self._task,
            briefed=bool(thread and thread.briefed),
            answers={record.id: record.account for record in records if record and record.account},
            feedback=before.feedback,
            read_only=self._assignment.role.read_only,
            has_work=work.commit != work.base,
            moved_to=seat.worktree.path if thread and before.folder != str(seat.worktree.folder) else None,
            caught_up=bool(thread and before.work and before.work.base != work.base),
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
                    on_signal=self._hear,
                )
            finally:
                del self._shop.turns[task.key]
        return None

    def _hear(self, signal: Signal) -> None:
        task, thread = self._task, self._record.thread
        match signal:
            case ThreadKnown(name):
                self._shop.crew.under_way(task.id)
                if not thread:
                    agents_file = self._shop.project.agents_file
                    self._ledger.store.pin_agents_file(digest := agents_hash(agents_file), agents_file)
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
            seat.worktree.mark_clean()
        return None

    def _judge(self, result: TurnResult) -> Setback | Ending | Halt | None:
        work, thread = self._record.work, self._record.thread
        assert work
        proof = Proof("missing")
        if thread:
            proof = Proof("valid") if thread.proof else verify_proof("\n".join(result.messages), thread.agents_hash)
            accepted = thread.proof or (str(proof) if proof else None)
            thread = thread.model_copy(update={"briefed": thread.briefed or not result.fault, "proof": accepted})
        verdict = judge(result, proof, changed=work.commit != work.base, read_only=self._assignment.role.read_only)
        heard = {} if result.fault else self._heard(final_answer(result))
        self._ledger.update(
            self._task.key, thread=thread, work=work.model_copy(update={"accepted": not verdict}), **heard
        )
        return verdict

    def _heard(self, answer: str) -> dict[str, str]:
        """What a whole turn changes in the record: the feedback has been delivered, and there may be a new answer."""
        record = self._record
        if answer in ("", record.answer):
            return {"feedback": ""}
        earlier = record.earlier_answers if gave_up(record.answer) else record.account
        return {"feedback": "", "answer": answer, "earlier_answers": earlier[:MAX_EARLIER_ANSWERS_CHARACTERS]}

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
