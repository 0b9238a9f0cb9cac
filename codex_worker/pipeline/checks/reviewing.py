"""Who has to see a change that has passed its gates, and what follows from their answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import anyio

from codex_worker.briefing.prompts import Prompts
from codex_worker.config import Config
from codex_worker.events import Reviewed
from codex_worker.gates import Dependencies
from codex_worker.options import RunOptions
from codex_worker.pipeline.budget import Budget
from codex_worker.pipeline.provider import Provider, backoff, is_providers
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import ActiveTask
from codex_worker.pipeline.task.steps import ScreenedChange
from codex_worker.pipeline.task.transitions import new_findings, untold_findings
from codex_worker.records import Key, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.review import ReviewRequest, Reviews, Verdict
from codex_worker.review.diffs import changes_since, review_diff
from codex_worker.review.models import MAX_DIFF_CHARACTERS
from codex_worker.text import one_line
from codex_worker.values import Finding, Usage

MAX_UNUSABLE_ANSWERS = 2


def findings_to_worker(record: TaskRecord, findings: Sequence[Finding], prompts: Prompts) -> on.SentBack | None:
    """A worker hears of each finding once, and may remove it, before a person is asked."""
    work = record.work
    if not work or work.approved or work.held is not None or not (untold := untold_findings(record, findings)):
        return None
    feedback = prompts.feedback("findings", findings=untold)
    return on.SentBack("suspect", str(untold[0]), feedback, "findings", findings=untold)


@dataclass(frozen=True)
class ReviewPolicy:
    config: Config
    options: RunOptions
    has_reviewer: bool

    def is_due(self, task: ActiveTask) -> bool:
        """A read-only task's answer is its result. It is in doubt only if what it was about has been revised."""
        return not task.assignment.role.read_only or task.record.outdated

    def needs_person(self, task: ActiveTask, findings: Sequence[Finding]) -> str | None:
        """Why the change will be held, whatever a reviewer says. The reason may be empty."""
        for finding in findings:
            if not (finding.clearable and self.has_reviewer):
                return str(finding)
        if not self.is_due(task):
            return None
        if self._was_promised_more(task.record):
            return "it was begun under review, and nobody has seen it yet"
        if self.has_reviewer:
            return None
        if self.config.review == "pm":
            return ""
        is_bare_claim = task.record.work and task.record.work.claim == "already-done" and not task.record.verify
        return "its worker says that it is already done, and nothing here can check that" if is_bare_claim else None

    def _was_promised_more(self, record: TaskRecord) -> bool:
        """Whether it was begun under more review than this run has, and has only by default."""
        if self.options.review or record.begun_under in (None, "none", self.config.review):
            return False
        return record.begun_under == "pm" or self.config.review == "none"


@dataclass
class Reviewing:
    repo: Repository
    reviews: Reviews
    policy: ReviewPolicy
    provider: Provider
    budget: Budget
    state: RunState
    prompts: Prompts
    packages: Dependencies

    async def run(self, task: ActiveTask) -> on.TaskEvent | None:
        record, work, screened = task.record, task.record.work, task.progress.screened
        if not (work and screened):  # a dependency was sent back just as this step was started
            return None
        verdict = await self._verdict(task, screened, work.screened)
        event = self._outcome(record, verdict)
        if verdict.action != "land" or self._is_asked(task):
            reviewed = Reviewed(
                task=record.id,
                action="send_back" if isinstance(event, on.SentBack) else verdict.action,
                text=verdict.text,
                findings=list(verdict.findings),
                usage=verdict.usage or Usage(),
            )
            self.state.emit(reviewed)
        return event

    def _outcome(self, record: TaskRecord, verdict: Verdict) -> on.SentBack | on.Held | on.Cleared:
        if verdict.action == "send_back":
            feedback = self.prompts.feedback("rejected", text=verdict.text)
            return on.SentBack("rejected", verdict.text, feedback, findings=verdict.findings)
        if verdict.action == "hold":
            standing = [finding for finding in verdict.findings if finding.layer != "review"]
            return findings_to_worker(record, standing, self.prompts) or on.Held(verdict.text, verdict.findings)
        return on.Cleared(verdict.findings)

    def _is_asked(self, task: ActiveTask) -> bool:
        return self.reviews.has_reviewer and self.policy.is_due(task)

    async def _verdict(self, task: ActiveTask, screened: ScreenedChange, findings: tuple[Finding, ...]) -> Verdict:
        work = task.record.work
        why = self.policy.needs_person(task, findings)
        too_large = bool(work and work.oversized and why is not None)
        if self._is_asked(task) and not too_large:
            verdict = await self._ask(task.key, await self._request(task, screened, findings))
        else:
            verdict = Verdict("land", findings=findings)
        if verdict.action == "land" and why is not None:
            return replace(verdict, action="hold", text=why)
        return verdict

    async def _request(
        self, task: ActiveTask, screened: ScreenedChange, findings: tuple[Finding, ...]
    ) -> ReviewRequest:
        record = task.record
        assert record.work
        base, commit = screened.parent.commit, screened.target.commit
        return ReviewRequest(
            task=task.assignment.task,
            base=base,
            commit=commit,
            diff=await self._diff(base, commit),
            answer=record.account,
            findings=findings,
            claim=record.work.claim,
            removed=new_findings(record.told, known=findings),
            earlier_feedback=tuple(each.feedback for each in record.rounds),
            changes_since=await changes_since(self.repo, record.rounds[-1], base, commit) if record.rounds else "",
            base_failures=self.state.run.base_failures,
        )

    async def _diff(self, base: str, commit: str) -> str:
        """A new project's lock file alone can be more than a model is shown. One that no worker wrote is only named."""
        whole = await review_diff(self.repo, base, commit)
        if not self.reviews.by_model or len(whole) <= MAX_DIFF_CHARACTERS:
            return whole
        locks = {change.path: change.old for change in await self.packages.untouched_lock_files(base, commit)}
        rest = await review_diff(self.repo, base, await self.repo.edited_tree(commit, locks))
        return "".join(f"Not shown, as the package manager alone wrote it: {one_line(path)}\n" for path in locks) + rest

    async def _ask(self, key: Key, request: ReviewRequest) -> Verdict:
        """A model is asked again after an error of its provider, and once after an answer that is of no use."""
        usage, outages, unusable = Usage(), 0, 0
        while True:
            verdict, is_own_outage = await self._ask_once(key, request)
            usage += verdict.usage or Usage()
            outages += is_own_outage
            unusable += not (verdict.fault and is_providers(verdict.fault))
            has_failed = outages > self.policy.config.max_outages or unusable == MAX_UNUSABLE_ANSWERS
            if verdict.is_answer or has_failed or not self.reviews.by_model:
                return replace(verdict, usage=usage)
            if is_own_outage:
                await anyio.sleep(backoff(outages))

    async def _ask_once(self, key: Key, request: ReviewRequest) -> tuple[Verdict, bool]:
        async with self.provider.attempt():
            verdict = await self.reviews.ask(request)
            if verdict.usage:
                self.budget.spend_on_review(key, verdict.usage)
            if verdict.fault and is_providers(verdict.fault):
                return verdict, await self.provider.failed(key, verdict.fault) == "outage"
            if verdict.is_answer:
                self.provider.completed(key)
            return verdict, False
