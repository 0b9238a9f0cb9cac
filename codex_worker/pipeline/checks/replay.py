"""Gating a change with the tests as they were before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from codex_worker.gates import GateReport, GateResult
from codex_worker.pipeline.checks.blame import Blame
from codex_worker.pipeline.checks.changes import Change, Target
from codex_worker.pipeline.checks.failures import listed, result_named
from codex_worker.records import Key
from codex_worker.screen import Screen
from codex_worker.values import Finding

# Putting tests back removes the new ones, and any test that then fails may be a flake.
_PUTTING_BACK = Change(key=Key(""), base="", commit="", removal_is_screened=True)


@dataclass(frozen=True)
class ReplayResult:
    findings: tuple[Finding, ...] = ()
    own_report: GateReport | None = None
    """That of the change as it is. None if the replay was green, which settles it."""


class Replays:
    def __init__(self, screen: Screen, blame: Blame) -> None:
        self._screen = screen
        self._blame = blame

    async def start(self, parent: Target, target: Target, paths: Sequence[str], tasks: Sequence[str]) -> None:
        """Have the run done by the time that `judge` asks for it."""
        if replay := await self._target(parent, target, paths):
            await self._blame.first_run(replay, "replay", tasks)

    async def judge(self, parent: Target, target: Target, paths: Sequence[str], tasks: Sequence[str]) -> ReplayResult:
        """A finding for each gate that fails more once `paths` are as `parent` has them."""
        if not (replay := await self._target(parent, target, paths)):
            return ReplayResult()
        own = replace(target, needs_style=replay.needs_style)  # it is run only to be compared
        judgement = await self._blame.judge(own, replay, _PUTTING_BACK, "replay", tasks)
        if judgement.report.green:
            return ReplayResult()
        findings = []
        for failure in judgement.failures:
            for finding in await self._screen.replay_findings(parent.commit, target.commit, paths, [failure]):
                clearable = finding.clearable and _passed(failure, await self._blame.baseline(parent))
                findings.append(finding.model_copy(update={"clearable": clearable}))
        if judgement.parent_report:
            findings += _dropped_tests(judgement.report, judgement.parent_report)
        return ReplayResult(tuple(findings), judgement.parent_report)

    async def _target(self, parent: Target, target: Target, paths: Sequence[str]) -> Target | None:
        commit = await self._screen.replay_commit(parent.commit, target.commit, paths) if paths else None
        if not commit:
            return None
        # A `Verify:` command is likely to name the very tests that are taken away.
        gates = frozenset(gate for gate in target.gates if not gate.is_verify)
        return Target(commit, gates, needs_style=not await self._screen.excuses_style(commit, target.commit))


def _dropped_tests(replay: GateReport, own: GateReport) -> Iterator[Finding]:
    """On a red base, where fewer tests run than did: a row may have left a table of cases. A renamed test is none."""
    for before in replay.results:
        after = result_named(own, before.name)
        if not (before.tests and after and after.tests and after.tests.failed):
            continue
        gone = before.tests.missing_from(after.tests)
        if gone and len(after.tests.ran) < len(before.tests.ran):
            message = f"{before.name} no longer runs {listed(gone)}"
            yield Finding(layer="replay", rule="lost-test", message=message, clearable=True)


def _passed(failure: GateResult, parent: GateReport) -> bool:
    """Whether what fails in the replay is known to have passed before. A failing test is not to be rewritten unseen."""
    before = result_named(parent, failure.name)
    if not before or before.passed:
        return True
    return bool(before.tests and failure.tests and failure.tests.failed.keys() <= before.tests.passed)
