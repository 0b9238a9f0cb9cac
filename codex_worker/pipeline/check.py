"""`check`: the gates and the screen on a range of commits, whoever wrote them."""

import tempfile
from pathlib import Path

from codex_worker.codex import Codex, require_sandbox
from codex_worker.concurrency import both
from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.events import Emit
from codex_worker.gates import Environment, GateResult, choose_gates, sandbox_advice
from codex_worker.pipeline.gatekeeper import Gatekeeper, open_runner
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
    advice: str | None = None


async def check(folder: Path, base: str, head: str = "HEAD", emit: Emit = lambda _: None) -> CheckResult:
    """Judge what `head` has changed since it parted from `base`."""
    repo = await Repository.open(folder)
    config = Config.load(repo.root)
    base, head = await _commit(repo, base), await _commit(repo, head)
    base = await repo.git.maybe("merge-base", base, head) or base
    gates, codex = choose_gates(repo.root, config), Codex.find()
    screen = Screen(repo, config.overridden(gates=gates))
    seen, _ = await both(lambda: screen.inspect(base, head), lambda: require_sandbox(codex))
    # A store of its own: a check runs every gate anew, and leaves a live run alone.
    with tempfile.TemporaryDirectory() as scratch, Store(Path(scratch)) as store:
        async with open_runner(Environment(repo, config, codex), gates) as runner:
            alone = await Gatekeeper(repo, runner, screen, store, 0, emit).examine(base, head, seen.replay_paths, [])
    markers = [
        Finding(
            layer="structural", rule="conflict-markers", path=path, message="Conflict markers are left in this file."
        )
        for path in seen.conflicted
    ]
    findings = [*seen.findings, *markers, *alone.findings]
    return CheckResult(
        exit_status=1 if not alone.report.green else 3 if findings else 0,
        base=base,
        head=head,
        gates=list(alone.report.results),
        findings=findings,
        advice=None if alone.report.green else sandbox_advice(alone.report),
    )


async def _commit(repo: Repository, revision: str) -> str:
    if commit := await repo.resolve(revision):
        return commit
    raise SetupError(f"{revision!r} names no commit. Give a branch, a tag or a commit id.")
