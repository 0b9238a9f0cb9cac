"""The first look at an accepted change, on top of its dependencies. Nothing is run."""

from dataclasses import dataclass, replace

from anyio.lowlevel import checkpoint_if_cancelled

from codex_worker.briefing.prompts import Prompts
from codex_worker.gates import Dependencies
from codex_worker.pipeline.checks.changes import Change, Target, TaskGate
from codex_worker.pipeline.checks.failures import listed
from codex_worker.pipeline.checks.reviewing import ReviewPolicy, findings_to_worker
from codex_worker.pipeline.checks.task_gates import TaskGates
from codex_worker.pipeline.merge.stacking import Stacker
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import ActiveTask, Tasks
from codex_worker.pipeline.task.steps import ScreenedChange
from codex_worker.records import Work
from codex_worker.repo.repository import Repository
from codex_worker.screen import Inspection, Screen
from codex_worker.screen.globs import tag_matcher
from codex_worker.values import Finding


@dataclass
class Screening:
    repo: Repository
    screen: Screen
    stacker: Stacker
    packages: Dependencies
    task_gates: TaskGates
    policy: ReviewPolicy
    prompts: Prompts
    tasks: Tasks
    commits_ticks: bool

    async def run(self, task: ActiveTask) -> on.TaskEvent | None:
        progress, planned, work = task.progress, task.assignment.task, _work(task)
        if not (base := await self.stacker.base_for(task)):
            return None
        if work.is_empty and base.neighbours:  # what it found to be done may be their work
            self.stacker.wait_for_neighbours(task, base)
            return None
        parent, commit, conflicts = await self._rebase(task, base.target)

        seen = await self.screen.inspect(
            parent.commit, commit, owns=planned.owns, allow=planned.allow, nested=work.nested
        )
        if seen.conflicted:
            detail = f"conflict markers are left in {listed(seen.conflicted)}"
            return on.SentBack("conflict", detail, self.prompts.feedback("markers", paths=seen.conflicted))
        detected, ungated = await self.task_gates.detect(commit, seen.paths)
        findings = (*self._not_allowed(task, (*work.file_findings, *ungated)), *seen.findings)
        if send_back := findings_to_worker(task.record, findings, self.prompts):
            return send_back

        await checkpoint_if_cancelled()  # its findings would be dropped, and it must not count as screened without them
        change = replace(self._change(task, seen, detected), neighbours=frozenset(base.neighbours))
        progress.screened = ScreenedChange(
            change=change,
            parent=parent,
            target=change.on_top_of(parent, commit),
            conflicts=conflicts,
            replay_paths=seen.replay_paths,
            needs_person=self.policy.needs_person(task, findings) is not None,
            needs_queue=not work.is_empty or bool(planned.verify) or self.commits_ticks,
        )
        return on.Screened(findings, conflicts, needs_replay=bool(seen.replay_paths))

    def _not_allowed(self, task: ActiveTask, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        """Those that the task's `allow:` does not waive. It waives none of a change that may not land at all."""
        if _work(task).refusal:
            return findings
        is_allowed = tag_matcher(task.assignment.task.allow, self.repo.subfolder)
        return tuple(finding for finding in findings if not is_allowed(finding.path or ""))

    def _change(self, task: ActiveTask, seen: Inspection, detected: frozenset[TaskGate]) -> Change:
        planned, work = task.assignment.task, _work(task)
        is_allowed = tag_matcher(planned.allow, self.repo.subfolder)
        has_dependants = bool(self.tasks.graph.dependants.get(task.key))
        return Change(
            key=task.key,
            base=work.base,
            commit=work.commit,
            paths=frozenset(seen.paths),
            tests=frozenset(seen.tests),
            removal_is_screened=bool(seen.replay_paths or seen.findings or any(map(is_allowed, seen.tests))),
            expects_red=work.claim == "expected-red" and seen.only_tests and has_dependants,
            gates=self.task_gates.verifying(planned.verify) | detected,
            waives=frozenset(task.record.waived),
        )

    async def _rebase(self, task: ActiveTask, base: Target) -> tuple[Target, str, bool]:
        """The parent and the commit of the change as it would land, and whether it conflicts instead."""
        work = _work(task)
        if work.is_empty:
            return base, base.commit, False
        if work.base == base.commit:
            return base, work.commit, False
        merged = await self.packages.merge(work.base, work.commit, base.commit)
        if merged.conflicts:
            return Target(work.base, base.gates), work.commit, True
        return base, await self.repo.scratch_commit(merged.tree, base.commit, f"{task.record.id}, rebased"), False


def _work(task: ActiveTask) -> Work:
    assert task.record.work
    return task.record.work
