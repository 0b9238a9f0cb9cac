"""A task's whole life.

    attempt -> judge -> screen, review -> merge queue -> tick
       ^                (gated alone)    (gated in line)
       +------- feedback, same Codex thread ------+

Each step is saved before the next begins, so the same loop also resumes a task wherever a dead run left it.
"""

from codex_worker.events import Reviewed
from codex_worker.gates import GateResult
from codex_worker.pipeline.attempt import Attempt
from codex_worker.pipeline.changes import Change, Conflict, Culprit, OnBranch, Stranded, Suspect
from codex_worker.pipeline.judge import Ending, Halt, Setback
from codex_worker.pipeline.preflight import Assignment
from codex_worker.pipeline.saving import move_work, require_disk_space
from codex_worker.pipeline.workshop import Workshop
from codex_worker.records import TaskRecord, Work
from codex_worker.repo.merging import subjects
from codex_worker.review import Verdict
from codex_worker.screen import Inspection
from codex_worker.values import Finding, Usage

MAX_CONFLICTS = 10
MAX_NEW_THREADS = 5


class TaskLife:
    def __init__(self, shop: Workshop, assignment: Assignment) -> None:
        self._shop, self._assignment = shop, assignment
        self._task, self._ledger, self._repo = assignment.task, shop.ledger, shop.project.repo

    @property
    def _record(self) -> TaskRecord:
        return self._ledger[self._task.key]

    @property
    def _work(self) -> Work:
        assert self._record.work
        return self._record.work

    @property
    def _owes_review(self) -> bool:
        """Whether an earlier run's review is due, and this run has no reviewer only by default."""
        shop = self._shop
        return self._record.owes_review and not shop.reviews.sees_every_change and shop.project.options.review is None

    async def live(self) -> None:
        while True:
            accepted = self._record.work and self._record.work.accepted
            result = await (self._deliver() if accepted else Attempt(self._shop, self._assignment).make())
            if isinstance(result, Setback):
                result = await self._send_back(result)
            if isinstance(result, Halt):
                self._shop.halt(result.why)
                result = Ending("pending")
            if result:
                self._ledger.move(self._task.key, result.state, result.reason, result.detail)
                return

    async def _deliver(self) -> Setback | Ending:
        """Take accepted work through the screen, the review and the merge queue."""
        task, work = self._task, self._work
        if work.commit == work.base:  # only a read-only turn is accepted with no change
            self._ledger.finish({task.key: None})
            return Ending("done")
        self._ledger.move(task.key, "checking")
        seen = await self._shop.screen.inspect(
            work.base, work.commit, owns=task.owns, allow=task.allow, nested=work.nested
        )
        if seen.conflicted:
            detail = f"conflict markers are left in {', '.join(seen.conflicted)}"
            return Setback("conflict", detail, "markers", {"paths": seen.conflicted})
        wants_eyes = seen.findings or self._shop.reviews.sees_every_change or self._owes_review
        result = await self._review(seen) if wants_eyes and not work.approved else None
        while not result:
            result = await self._queue(seen)
        return result

    async def _review(self, seen: Inspection, suspicion: Suspect | None = None) -> Setback | Ending | None:
        """Gate the change alone, and show it to whoever reviews. None lets it go on to the queue."""
        gates, work = self._shop.gates, self._work
        alone = await gates.examine(work.base, work.commit, seen.replay_paths, [self._task.id])
        replay = alone.findings
        if not alone.report.green:
            excused = (await gates.gate(work.base, "base", [], keep_going=True)).failing
            if failures := [result for result in alone.report.results if result.name in alone.report.failing - excused]:
                return self._gate_failure(failures, merged=False)
            if suspicion:  # on a red base only the sum can be replayed, so its verdict stands for this change too
                replay = await gates.replay_findings(work.base, work.commit, seen.replay_paths, suspicion.replay)
        self._amend(replayed=alone.report.green or suspicion is not None)
        if work.approved and not replay:
            return None
        return await self._hear_reviewer(replay if work.approved else [*seen.findings, *replay])

    async def _hear_reviewer(self, findings: list[Finding]) -> Setback | Ending | None:
        work = self._work
        verdict = await self._shop.reviews.decide(self._task, work.base, work.commit, self._record.account, findings)
        if self._owes_review and verdict.action == "land":
            verdict = Verdict("hold", "it was begun under review, and nobody has seen it yet")
        usage, findings = verdict.usage or Usage(), list(verdict.findings)
        self._ledger.emit(
            Reviewed(task=self._task.id, action=verdict.action, text=verdict.text, findings=findings, usage=usage)
        )
        self._shop.spend(self._task.key, usage)
        self._amend(findings=verdict.findings, approved=verdict.action == "land")
        match verdict.action:
            case "send_back":
                return Setback("rejected", verdict.text, "rejected", {"text": verdict.text})
            case "hold":
                suspect = any(finding.layer != "review" for finding in verdict.findings)
                return Ending("review", "suspect" if suspect else None, verdict.text)
            case "land":
                return None

    async def _queue(self, seen: Inspection) -> Setback | Ending | None:
        """Stand in the merge queue. None means that the change should stand in it again."""
        record, work = self._record, self._work
        proof = (record.thread and record.thread.proof) or "waived"
        change = Change(
            record.key,
            work.base,
            work.commit,
            frozenset(seen.paths),
            message=self._shop.prompts.commit_message(self._task, record.account, proof),
            replay=() if work.replayed else seen.replay_paths,
            needs=self._ledger.unlanded(self._assignment.depends),
            urgent=self._shop.scheduler.is_awaited(self._task.id),
        )
        match outcome := await self._shop.merger.submit(change):
            case OnBranch():
                return Ending("done")
            case Stranded(state, reason, detail):
                return Ending(state, reason, detail)
            case Suspect():
                return await self._review(seen, outcome)
            case Culprit(candidate, failures):
                await self._move_onto(candidate.parent, await self._repo.tree_of(candidate.commit))
                return self._gate_failure(list(failures), merged=candidate.parent != work.base)
            case Conflict(onto, merged):
                paths, landed = sorted(merged.conflicts), await subjects(self._repo, work.base, onto)
                await self._move_onto(onto, merged.tree)
                values = {"paths": paths, "landed": landed, "messages": merged.messages}
                return Setback("conflict", f"it conflicts in {', '.join(paths)}", "conflict", values, "conflict")

    async def _send_back(self, setback: Setback) -> Ending | None:
        """Prepare the next turn, unless the task has had its last."""
        require_disk_space(self._repo)
        record, config = self._record, self._shop.project.config
        cause = "outage" if setback.excuse == "rate_limit" else setback.excuse
        attempts, setbacks = record.attempts, record.setbacks | {"outage": 0}  # only outages in a row count
        if cause:
            setbacks[cause] = record.setbacks.get(cause, 0) + 1
            caps = {"outage": config.max_outages, "conflict": MAX_CONFLICTS, "new_thread": MAX_NEW_THREADS}
            was_last = setbacks[cause] > caps[cause]
        else:
            attempts += 1
            was_last = attempts >= config.max_attempts
        feedback = setback.feedback and self._shop.prompts.feedback(setback.feedback, **setback.values)
        self._ledger.move(
            record.key,
            "failed" if was_last else "pending",
            setback.reason,
            setback.detail,
            attempts=attempts,
            setbacks=setbacks,
            work=self._work.afresh(),
            feedback=feedback or record.feedback,
            thread=None if cause == "new_thread" else record.thread,
        )
        if was_last:
            return Ending("failed", setback.reason, setback.detail)
        if cause == "outage":
            await self._shop.crew.back_off(setbacks[cause], everyone=setback.excuse == "rate_limit")
        return None

    def _gate_failure(self, failures: list[GateResult], *, merged: bool) -> Setback:
        commands = {gate.name: gate.run for gate in self._shop.project.gates}
        detail = f"{', '.join(failure.name for failure in failures)} failed"
        return Setback(
            "gate_failed", detail, "gate_failed", {"failures": failures, "commands": commands, "merged": merged}
        )

    async def _move_onto(self, base: str, tree: str) -> None:
        """Let the worker go on from its work as it was merged with that of others."""
        if base != self._work.base:
            self._ledger.update(self._task.key, work=await move_work(self._repo, self._record, base, tree))

    def _amend(self, **verdicts: object) -> None:
        self._ledger.update(self._task.key, work=self._work.model_copy(update=verdicts))
