"""`check`: the gates and the screen on a range of commits, whoever wrote them."""

import tempfile
from pathlib import Path

from codex_worker.codex import Codex, require_sandbox
from codex_worker.concurrency import both
from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.events import Emit
from codex_worker.gates import Environment, GateResult, choose_gates, sandbox_advice
from codex_worker.pipeline.checks.blame import Blame
from codex_worker.pipeline.checks.changes import Change, Target
from codex_worker.pipeline.checks.failures import GREEN, Rules, failures_in, names_of
from codex_worker.pipeline.checks.gating import Gates, open_runner
from codex_worker.pipeline.checks.replay import Replays
from codex_worker.records import Key
from codex_worker.repo.repository import Repository
from codex_worker.screen import Screen
from codex_worker.store import Store
from codex_worker.values import Finding, Value


class CheckResult(Value):
    exit_status: int
    """0: clean. 1: a gate failed. 3: findings."""
    base: str
    head: str
    gates: list[GateResult]
    findings: list[Finding]
    new_failures: list[str] = []
    """The failed tests, or whole gates, that `base` passes."""
    base_failures: list[str] = []
    """Those that `base` fails too. It is gated only if `head` is red."""
    flaky: list[str] = []
    advice: str | None = None


async def check(folder: Path, base: str, head: str = "HEAD", emit: Emit = lambda _: None) -> CheckResult:
    """Judge what `head` has changed since it parted from `base`."""
    repo = await Repository.open(folder)
    config = Config.load(repo.project)
    base, head = await _commit(repo, base), await _commit(repo, head)
    base = await repo.git.maybe("merge-base", base, head) or base
    gates, codex = choose_gates(repo, config), Codex.find()
    screen = Screen(repo, config.overridden(gates=gates))
    seen, _ = await both(lambda: screen.inspect(base, head), lambda: require_sandbox(codex, config))
    change = Change(key=Key(""), base=base, commit=head, tests=frozenset(seen.tests), removal_is_screened=True)
    parent, target, rules = Target(base), Target(head), Rules(config.allow_known_failures)
    flaky: list[str] = []
    # A store of its own: a check runs every gate anew, and leaves a live run alone.
    with tempfile.TemporaryDirectory() as scratch, Store(Path(scratch)) as store:
        async with open_runner(Environment(repo, config, codex), gates) as runner:
            blame = Blame(Gates(repo, runner, store, 0, emit, gates=gates), rules, None, flaky.extend)
            replays = Replays(screen, blame)
            judgement, _ = await both(
                lambda: blame.judge(parent, target, change, "alone", []),
                lambda: replays.start(parent, target, seen.replay_paths, []),
            )
            replay = await replays.judge(parent, target, seen.replay_paths, [])
    markers = [
        Finding(
            layer="structural", rule="conflict-markers", path=path, message="Conflict markers are left in this file."
        )
        for path in seen.conflicted
    ]
    findings = [*seen.findings, *markers, *replay.findings]
    report = judgement.report
    passes = rules.may_land(target, report, judgement.parent_report)
    return CheckResult(
        exit_status=1 if not passes else 3 if findings else 0,
        base=base,
        head=head,
        gates=list(report.results),
        findings=findings,
        new_failures=list(names_of(failures_in(judgement.failures))),
        base_failures=list(names_of(failures_in((judgement.parent_report or GREEN).results))),
        flaky=flaky,
        advice=None if report.green else sandbox_advice(report),
    )


async def _commit(repo: Repository, revision: str) -> str:
    if commit := await repo.resolve(revision):
        return commit
    raise SetupError(f"{revision!r} names no commit. Give a branch, a tag or a commit id.")
