"""Takes the merge queue's steps: merging in memory, starting and cancelling gates, and landing."""

import anyio
from anyio.abc import TaskGroup

from codex_worker.concurrency import Bell, task_group
from codex_worker.errors import CodexWorkerError
from codex_worker.events import Landed, QueueChanged
from codex_worker.gates import GateReport
from codex_worker.pipeline.changes import Candidate, Change, Conflict, OnBranch, Outcome, Stranded
from codex_worker.pipeline.gatekeeper import GREEN, Gatekeeper
from codex_worker.pipeline.ledger import Ledger
from codex_worker.pipeline.queue import Cancel, Dismiss, Job, Land, Merge, MergeQueue, Start, Step
from codex_worker.records import Landing
from codex_worker.repo.landing import Moved, Obstructed, land
from codex_worker.repo.merging import commit_as_user, merge
from codex_worker.repo.repository import Repository
from codex_worker.screen import Screen


class Merger:
    def __init__(
        self,
        repo: Repository,
        tip: str,
        ledger: Ledger,
        gates: Gatekeeper,
        screen: Screen,
        run_bell: Bell,
        *,
        sign: bool,
    ) -> None:
        self.queue = MergeQueue(tip)
        self.between_steps = anyio.Lock()
        """Held while a step is taken. Whoever takes a change out from outside holds it too."""
        self._repo, self._ledger, self._gates, self._screen, self._sign = repo, ledger, gates, screen, sign
        self._branch = ledger.run.branch
        self._bell, self._run_bell = Bell(), run_bell
        self._resting = False
        self._submitted: dict[str, anyio.Event] = {}
        self._outcomes: dict[str, Outcome] = {}
        self._jobs: dict[Job, anyio.CancelScope] = {}
        self._shown: tuple[list[str], list[str]] = ([], [])
        gates.on_release = self._wake

    async def submit(self, change: Change) -> Outcome:
        """Queue a change and wait for what becomes of it."""
        self._submitted[change.key] = answered = anyio.Event()
        self.queue.submit(change)
        self._wake()
        await answered.wait()
        return self._outcomes.pop(change.key)

    async def footing(self) -> str:
        """The newest commit to start from, with whatever the user has committed."""
        if await self._repo.resolve(f"refs/heads/{self._branch}") != self.queue.tip:
            async with self.between_steps:
                await self._follow_branch()
            self._wake()
        return self.queue.footing

    def forget(self, key: str) -> None:
        """A task's life has ended, in or outside the queue."""
        if self._submitted.pop(key, None):
            self.queue.remove([key])
        self.queue.release(key)
        self._wake()

    def is_stuck_with(self, count: int) -> bool:
        """Whether it holds `count` changes, and can do nothing for any of them."""
        return self._resting and not self.queue.running and len(self._submitted) == count > 0

    async def drain(self, *, incomplete: bool) -> None:
        async with self.between_steps:
            if not await self._follow_branch():  # the user may have mended the base
                self._answer(self.queue.drain(incomplete=incomplete))
        self._wake()

    async def serve(self) -> None:
        async with task_group() as jobs:
            while True:
                async with self.between_steps:
                    step = self.queue.next(self._gates.slots - self._gates.examining, anyio.current_time())
                    if step:
                        await self._take(step, jobs)
                if not step:
                    self._show()
                    self._resting = True
                    self._run_bell.ring()
                    await self._bell.wait()

    async def _take(self, step: Step, jobs: TaskGroup) -> None:
        match step:
            case Merge(change, onto):
                if not await self._follow_branch():
                    await self._merge(change, onto)
            case Start(job):
                self._jobs[job] = scope = anyio.CancelScope()
                jobs.start_soon(self._gate, step, scope)
            case Cancel(job):
                self._jobs.pop(job).cancel()
            case Land(candidates):
                await self._land(candidates)
            case Dismiss():
                self._answer(step)

    async def _merge(self, change: Change, onto: str) -> None:
        merged = await merge(self._repo, change.base, change.commit, onto)
        if not merged.conflicts:
            commit = await commit_as_user(self._repo, merged.tree, onto, change.message, sign=self._sign)
            self.queue.merged(Candidate(change, onto, commit))
            return
        # A verdict may come in meanwhile and settle more of the line. Then the next step merges again.
        footing = self.queue.footing
        on_footing = merged if footing == onto else await merge(self._repo, change.base, change.commit, footing)
        if footing == self.queue.footing and self.queue.conflicted(change, merged.conflicts, on_footing.conflicts):
            self._answer(Dismiss((change.key,), Conflict(footing, on_footing)))

    async def _gate(self, step: Start, scope: anyio.CancelScope) -> None:
        job, tasks = step.job, self._ids([candidate.change for candidate in step.covers])
        with scope:
            if job.replay:
                report = await self._replay(step.covers, tasks)
            else:
                report = await self._gates.gate(
                    job.commit, "candidate" if tasks else "base", tasks, keep_going=step.keep_going
                )
            if not scope.cancel_called:
                del self._jobs[job]
                self.queue.gated(job, report)
                self._wake()

    async def _replay(self, line: tuple[Candidate, ...], tasks: list[str]) -> GateReport:
        """Gate the sum of `line` with its tests put back. Green unless that gives a finding."""
        commit = head = line[-1].commit
        # Newest first, so that a test which one change adds and a later one edits is put back as it was added.
        for candidate in reversed(line):
            if candidate.change.replay:
                commit = await self._screen.replay_commit(candidate.parent, commit, candidate.change.replay) or commit
        if commit == head:
            return GREEN
        report = await self._gates.gate(commit, "replay", tasks, keep_going=True)
        paths = sorted({path for candidate in line for path in candidate.change.replay})
        return report if await self._gates.replay_findings(line[0].parent, head, paths, report) else GREEN

    async def _land(self, candidates: tuple[Candidate, ...]) -> None:
        commits = {candidate.change.key: candidate.commit for candidate in candidates}
        landing = Landing(branch=self._branch, old=self.queue.tip, new=candidates[-1].commit, commits=commits)
        store = self._ledger.store
        match await land(self._repo, self._branch, landing.old, landing.new, begin=lambda: store.set_landing(landing)):
            case None:
                self.queue.landed(candidates)
                self._ledger.emit(Landed(tasks=self._ids([c.change for c in candidates]), commit=landing.new))
                self._ledger.finish(commits)
                for key, commit in commits.items():
                    self._answer(Dismiss((key,), OnBranch(commit)))
            case Moved():
                await self._follow_branch()
            case Obstructed(why, paths):
                store.set_landing(None)
                keys = [c.change.key for c in candidates if c.change.paths & paths] or list(commits)
                self.queue.remove(keys)
                self._answer(Dismiss(tuple(keys), Stranded("blocked", "checkout_dirty", why)))

    async def _follow_branch(self) -> bool:
        """Rebuild the line if someone else has moved the branch, and say whether they have."""
        tip = await self._repo.resolve(f"refs/heads/{self._branch}")
        if tip is None:
            raise CodexWorkerError(f"The branch {self._branch} is gone. `codex-worker run` lands the work on another.")
        if moved := tip != self.queue.tip:
            self.queue.moved(tip)
        return moved

    def _answer(self, dismissal: Dismiss) -> None:
        for key in dismissal.keys:
            self._outcomes[key] = dismissal.outcome
            self._submitted.pop(key).set()

    def _wake(self) -> None:
        self._resting = False
        self._bell.ring()

    def _show(self) -> None:
        now = self._ids([candidate.change for candidate in self.queue.line]), self._ids(self.queue.waiting)
        if now != self._shown:
            self._shown = now
            self._ledger.emit(QueueChanged(line=now[0], waiting=now[1]))

    def _ids(self, changes: list[Change]) -> list[str]:
        return [self._ledger[change.key].id for change in changes]
