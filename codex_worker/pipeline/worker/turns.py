"""One turn of a worker: from a free slot to a saved commit and a verdict."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from codex_worker import codex
from codex_worker.briefing.prompts import Prompts
from codex_worker.briefing.proof import Proof, agents_hash, verify_proof
from codex_worker.briefing.report import read_report
from codex_worker.config import Config
from codex_worker.events import TokensUsed, TurnEnded, TurnStarted, UsageWindowChanged, WorkerActed
from codex_worker.gates import Dependencies
from codex_worker.pipeline.budget import Budget
from codex_worker.pipeline.provider import Provider, backoff, is_providers
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import ActiveTask
from codex_worker.pipeline.worker.judge import TurnOutcome, Verdict, judge, judge_fault
from codex_worker.pipeline.worker.pool import Lease, WorkerPool
from codex_worker.pipeline.worker.saving import Unsaveable, save_work, with_tree
from codex_worker.pipeline.worker.setup import Start, TurnSetup
from codex_worker.records import Key, Thread
from codex_worker.repo.merging import without_paths
from codex_worker.repo.repository import Repository
from codex_worker.screen.globs import tag_matcher
from codex_worker.text import one_line
from codex_worker.values import Usage, UsageWindow

MAX_TRANSCRIPT_CHARACTERS = 2_000_000  # a turn; past it, each activity keeps one line


@dataclass(frozen=True)
class Slot:
    """A turn's side of the scheduler."""

    beside: Collection[Key]
    """Unlanded changes to the files that the task owns."""
    under_way: Callable[[], None]
    finished: Callable[[], None]
    """The worker is free, and its work is about to be judged."""
    release: Callable[[], None]


@dataclass
class _Turn:
    """One that is in progress."""

    task: ActiveTask
    slot: Slot
    lease: Lease
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    usage: Usage = field(default_factory=Usage)
    transcribed: int = 0
    model_answered: bool = False
    hidden: tuple[str, ...] = ()


@dataclass
class TurnRunner:
    repo: Repository
    config: Config
    state: RunState
    setup: TurnSetup
    workers: WorkerPool
    provider: Provider
    budget: Budget
    packages: Dependencies
    prompts: Prompts
    mark_begun: Callable[[Key], None]
    _turns: dict[Key, _Turn] = field(default_factory=dict)

    async def take(self, slot: Slot, task: ActiveTask) -> None:
        async with self.provider.attempt():
            start = await self.setup.start(task, slot.beside)
            await checkpoint_if_cancelled()
            if not isinstance(start, Start):
                self._apply(task, start)
                return
            verdict = await self._take(task, slot, start)
        if isinstance(verdict, on.SentBack) and verdict.cause == "outage" and task.record.state == "pending":
            slot.release()
            await anyio.sleep(backoff(task.record.retries["outage"]))

    async def steer(self, key: Key, text: str) -> bool:
        return key in self._turns and await self._turns[key].lease.session.steer(text)

    async def _take(self, task: ActiveTask, slot: Slot, start: Start) -> Verdict | None:
        before = task.record
        self._apply(task, on.TurnBegan(start.work, self.config.review, start.feedback))
        old_folder = Path(before.folder) if before.folder else None
        verdict: Verdict | None = None
        async with self.workers.lease(await self.setup.spec(task), start.work.commit, old_folder) as lease:
            if start.work.left_out:
                await lease.worktree.restore_hidden(start.work.left_out)
            turn = _Turn(task, slot, lease)
            prompt = self.setup.prompt(task.assignment, before, start, lease.worktree)
            self._apply(task, on.WorkerReady(str(lease.worktree.folder)))
            try:
                result = await self._converse(turn, prompt)
            finally:
                verdict = await self._save(turn)
        if result and not verdict:
            verdict = await self._judge(turn, start, result)
            await checkpoint_if_cancelled()
        self._announce(turn, verdict)
        if task.record.state == "working":
            self._apply(task, verdict)
        return verdict

    async def _converse(self, turn: _Turn, prompt: str) -> codex.TurnResult | None:
        """None when the run's budget cut it short."""
        task, record, config = turn.task, turn.task.record, self.config
        if failure := turn.lease.setup_failure:
            self.state.warn(f"Set-up failed, so the worker may lack dependencies: {failure.output[-300:]}", record.id)
        started = TurnStarted(
            task=record.id,
            turn=record.turns,
            attempt=record.attempts + 1,
            max_attempts=config.max_attempts,
            prompt=prompt,
            built_on=list(record.work.built_on if record.work else ()),
        )
        self.state.emit(started)
        self.mark_begun(task.key)
        self._turns[task.key] = turn
        try:
            with turn.scope:
                result = await codex.take_turn(
                    turn.lease.session,
                    prompt,
                    timeout=config.turn_timeout,
                    stall_timeout=config.stall_timeout,
                    on_signal=partial(self._hear, turn),
                )
                if not result.fault:  # a fault may be a reason for the next worker not to start
                    turn.slot.finished()
                return result
        finally:
            del self._turns[task.key]
        return None

    def _hear(self, turn: _Turn, signal: codex.Signal) -> None:
        record = turn.task.record
        match signal:
            case codex.ThreadKnown(thread):
                turn.slot.under_way()
                if not record.thread:
                    digest = agents_hash(self.setup.agents_file)
                    self.state.store.pin_agents_file(digest, self.setup.agents_file)
                    self._apply(turn.task, on.ThreadOpened(Thread(id=thread, agents_hash=digest)))
            case codex.Activity():
                self._hear_activity(turn, signal)
            case codex.Spent(total) if record.thread:
                self._spend(turn, total.since(record.thread.usage), total)
            case codex.UsageWindow():
                window = UsageWindow(used_percent=signal.used_percent, resets_at=signal.resets_at)
                if window != self.state.run.usage_window:
                    self.state.save_run(replace(self.state.run, usage_window=window))
                    self.state.emit(UsageWindowChanged(window=window))

    def _hear_activity(self, turn: _Turn, activity: codex.Activity) -> None:
        if activity.kind != "warning" and not turn.model_answered:
            turn.model_answered = True
            self.provider.answered()
        turn.transcribed += len(activity.text)
        text = activity.text if turn.transcribed < MAX_TRANSCRIPT_CHARACTERS else one_line(activity.text)
        self.state.emit(WorkerActed(task=turn.task.record.id, kind=activity.kind, text=text))

    def _spend(self, turn: _Turn, usage: Usage, thread_total: Usage) -> None:
        record = turn.task.record
        turn.usage += usage
        self.state.emit(TokensUsed(task=record.id, turn=record.turns, usage=turn.usage))
        self.budget.spend_on_turn(record.key, usage, thread_total)
        if self.budget.is_spent:
            for each in self._turns.values():
                each.scope.cancel()

    async def _save(self, turn: _Turn) -> on.Failed | None:
        """However the turn ended, Ctrl-C included."""
        with anyio.CancelScope(shield=True):
            await turn.lease.stop()
            try:
                saved = await save_work(turn.lease.worktree, turn.task.record)
            except Unsaveable as error:
                failed = on.Failed("codex_failed", str(error))
                self._apply(turn.task, failed)
                return failed
            turn.hidden = saved.hidden
            self._apply(turn.task, on.WorkSaved(saved.work))
            turn.lease.worktree.mark_clean()
        return None

    async def _judge(self, turn: _Turn, start: Start, result: codex.TurnResult) -> Verdict:
        task = turn.task
        proof = self._proof(task, result)
        if result.fault and is_providers(result.fault):
            cause = await self.provider.failed(task.key, result.fault)
            return on.SentBack("codex_failed", result.fault.message, cause=cause)
        if result.fault:
            return judge_fault(result.fault, self.prompts)
        self.provider.completed(task.key)

        report = read_report(result.final or "")
        answer = f"{report.text}\n\n{report.note}".strip() if report.status == "already-done" else report.text
        is_interim = report.status not in ("done", "already-done", "expected-red")
        self._apply(task, on.Answered(answer, is_interim))
        made_progress = bool(task.record.work and task.record.work.commit != start.work.commit)
        lock_failure = await self._tidy(task)
        work = task.record.work
        assert work
        outcome = TurnOutcome(
            report=report,
            proof=proof,
            read_only=task.assignment.role.read_only,
            has_change=not work.is_empty or bool(work.refusal),
            made_progress=made_progress,
            left_out=turn.hidden,
            packages=work.packages,
            lock_failure=lock_failure,
        )
        return judge(outcome, self.prompts)

    def _proof(self, task: ActiveTask, result: codex.TurnResult) -> Proof:
        """Once a proof is accepted, its thread needs no other."""
        thread = task.record.thread
        if not thread or thread.proof:
            return Proof("valid" if thread else "missing")
        proof = verify_proof("\n".join(result.messages), thread.agents_hash)
        if proof:
            self._apply(task, on.Proved(str(proof)))
        return proof

    async def _tidy(self, task: ActiveTask) -> str | None:
        """Drop the worker's edit of the plan, and bring the lock files up to date. Returns why that failed."""
        record, assignment = task.record, task.assignment
        work = record.work
        if not work or work.is_empty or work.oversized or assignment.role.read_only:
            return None
        label = f"turn-{record.turns}-tidied"
        if not tag_matcher(assignment.task.allow, self.repo.subfolder)(assignment.plan_path):
            tree = await without_paths(self.repo, work.base, work.commit, [assignment.plan_path])
            work = await with_tree(self.repo, record, work, tree, label)
        locked = await self.packages.lock(work.base, work.commit)
        work = await with_tree(self.repo, record, replace(work, packages=locked.packages), locked.tree, label)
        self._apply(task, on.WorkSaved(work))
        return locked.failure

    def _announce(self, turn: _Turn, verdict: Verdict | None) -> None:
        record = turn.task.record
        assert record.work
        ended = TurnEnded(
            task=record.id,
            turn=record.turns,
            verdict=_name_of(verdict),
            commit=record.work.commit,
            proof=record.thread and record.thread.proof,
            usage=turn.usage,
        )
        self.state.emit(ended)

    def _apply(self, task: ActiveTask, event: on.TaskEvent | None) -> None:
        if event:
            self.state.apply(task.key, event)


def _name_of(verdict: Verdict | None) -> str:
    if verdict is None:
        return "stopped"
    if isinstance(verdict, on.Accepted):
        return "accepted"
    if isinstance(verdict, on.SentBack) and verdict.cause != "attempt":
        return verdict.cause
    return verdict.reason
