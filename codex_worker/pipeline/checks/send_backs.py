"""What a worker is told when its accepted work fails the gates or conflicts."""

from collections.abc import Sequence

from codex_worker.briefing.prompts import Prompts
from codex_worker.config import Gate
from codex_worker.pipeline.checks.changes import Change, Conflict, Culprit
from codex_worker.pipeline.checks.failures import listed, outcome_of
from codex_worker.pipeline.task.events import SentBack


class SendBacks:
    def __init__(self, prompts: Prompts, gates: Sequence[Gate]) -> None:
        self._prompts = prompts
        self._commands = {gate.name: gate.run for gate in gates}

    def for_failure(self, change: Change, culprit: Culprit, *, merged: bool) -> SentBack:
        failed = {result.name for result in culprit.failures}
        others = culprit.target.gates - change.gates
        broken = [each for each in others if each.is_verify and each.gate.name in failed]
        feedback = self._prompts.feedback(
            "gate_failed",
            failures=culprit.failures,
            commands=self._commands | {each.gate.name: each.gate.run for each in culprit.target.gates},
            inherited=[each.gate.name for each in broken],
            merged=merged,
            expected=culprit.expected,
        )
        detail = "; ".join(map(outcome_of, culprit.failures))
        breaks = tuple(each.command for each in broken)
        return SentBack("gate_failed", detail, feedback, merge_with=culprit.merged_with, breaks=breaks)

    def for_conflict(self, conflict: Conflict) -> SentBack:
        """The feedback is written as the turn begins, from the merge that it starts with."""
        detail = f"it conflicts in {listed(sorted(conflict.paths))}"
        return SentBack("conflict", detail, cause="conflict", merge_with=conflict.merged_with)
