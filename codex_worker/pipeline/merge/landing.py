"""Moving the branch to what the merge queue has passed, and waiting for a checkout that is in the way."""

from dataclasses import dataclass, field, replace

import anyio

from codex_worker.errors import CodexWorkerError
from codex_worker.events import Landed
from codex_worker.gates import update_commands
from codex_worker.pipeline.checks.changes import Candidate
from codex_worker.pipeline.merge.queue import MergeQueue
from codex_worker.pipeline.merge.ticks import Ticks
from codex_worker.pipeline.pauses import CircuitBreaker
from codex_worker.pipeline.plan_watch import PlanWatch
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import Tasks
from codex_worker.records import Key, Landing
from codex_worker.repo.git import literal_pathspecs
from codex_worker.repo.landing import Moved, Obstructed, land
from codex_worker.repo.repository import Repository

MAX_WATCHED_PATHS = 200


@dataclass
class Lander:
    repo: Repository
    queue: MergeQueue
    state: RunState
    tasks: Tasks
    ticks: Ticks
    checkout: CircuitBreaker
    plan_path: str
    plan_watch: PlanWatch
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    """Held while the branch moves. Whoever takes a change out of the queue from outside holds it too."""
    _in_the_way: dict[Key, frozenset[str]] = field(default_factory=dict)
    _was_dirty: set[Key] = field(default_factory=set)

    def due(self) -> tuple[Candidate, ...]:
        candidates = self.queue.to_land()
        return () if candidates and self.plan_watch.is_behind else candidates

    async def land(self) -> None:
        """Land all that can, once the checkout lets us."""
        async with self.checkout.attempt(), self.lock:
            if candidates := self.due():
                with anyio.CancelScope(shield=True):
                    await self._land(candidates)

    async def follow_branch(self) -> bool:
        """Rebuild the line if someone else has moved the branch, and say whether they have."""
        if await self._tip() == self.queue.tip.commit:
            return False
        async with self.lock:
            return await self._follow()

    @property
    def waits_for_files(self) -> bool:
        return bool(self._in_the_way)

    async def retry_obstructed(self) -> bool:
        """Put changes back in the queue if the user's files were in their way and no longer are."""
        freed = False
        for key, paths in list(self._in_the_way.items()):
            if key in self._was_dirty and not await self._is_dirty(paths):
                freed = True
                self._was_dirty.discard(key)
                self._in_the_way.pop(key, None)
                if key in self.tasks:
                    self.tasks[key].progress.parked = None
                    self.tasks.changed(key)
        return freed

    def give_up_on_obstructed(self) -> None:
        keys, self._in_the_way = self._in_the_way, {}
        for key in keys:
            if key in self.tasks and (parked := self.tasks[key].progress.parked):
                self.tasks[key].progress.stuck = on.Blocked("checkout_dirty", parked.detail)
                self.tasks.changed(key)

    async def _land(self, candidates: tuple[Candidate, ...]) -> None:
        paths = {candidate.key: self.queue.changes[candidate.key].paths for candidate in candidates}
        changed = frozenset().union(*paths.values())
        old, new = self.queue.tip.commit, candidates[-1].target.commit
        commits = {candidate.key: self._own_commit(candidate) for candidate in candidates}
        edits_plan = self.plan_path in changed
        keep = await self.ticks.kept_when_landing(old, new, edits_plan=edits_plan)
        landing = Landing(branch=self.state.run.branch, old=old, new=new, commits=commits, keep=keep)

        match await self._move_branch(landing):
            case None:
                self.checkout.succeeded()
                if keep and edits_plan:
                    await self.ticks.take_over_edit(new)
                self._finish(candidates, landing, changed)
            case Moved():
                await self._follow()
            case Obstructed(why, _, transient=True):
                self.state.store.set_landing(None)
                self.checkout.failed(why)
            case Obstructed(why, in_the_way):
                self.state.store.set_landing(None)
                self.checkout.succeeded()
                keys = [key for key in paths if paths[key] & in_the_way] or list(paths)
                await self._park(keys, why, in_the_way)

    def _own_commit(self, candidate: Candidate) -> str | None:
        """None if the change adds nothing to its parent, or only a tick."""
        adds_work = self.queue.changes[candidate.key].paths and candidate.target.commit != candidate.parent.commit
        return candidate.target.commit if adds_work else None

    async def _move_branch(self, landing: Landing) -> Moved | Obstructed | None:
        if landing.new == landing.old:
            return None if await self._tip() == landing.old else Moved()

        def begin() -> None:
            self.state.store.set_landing(landing)

        return await land(self.repo, landing.branch, landing.old, landing.new, begin=begin, keep=landing.keep)

    def _finish(self, candidates: tuple[Candidate, ...], landing: Landing, changed: frozenset[str]) -> None:
        state = self.state
        with self.tasks.batch(), state.store.transaction():
            self.queue.landed(candidates)
            if landing.new != landing.old:
                state.emit(Landed(tasks=[state[key].id for key in landing.commits], commit=landing.new))
            for key, commit in landing.commits.items():
                state.apply(key, on.Finished(commit))
            state.store.set_landing(None)
            if commands := [each for each in update_commands(changed) if each not in state.run.update_commands]:
                state.save_run(replace(state.run, update_commands=(*state.run.update_commands, *commands)))
            self._branch_moved(changed)

    async def _park(self, keys: list[Key], why: str, paths: frozenset[str]) -> None:
        # Only what `git status` shows can be seen to go away.
        is_visible = await self._is_dirty(paths)
        with self.tasks.batch():
            for key in keys:
                self._in_the_way[key] = paths
                if is_visible:
                    self._was_dirty.add(key)
                self.tasks[key].progress.parked = on.Waiting(why, reason="checkout_dirty")
                self.tasks.changed(key)

    async def _is_dirty(self, paths: frozenset[str]) -> bool:
        listing = ("--no-optional-locks", "status", "--porcelain", "--ignored", "--")
        return bool(await self.repo.git.maybe(*listing, *literal_pathspecs(sorted(paths)[:MAX_WATCHED_PATHS])))

    async def _follow(self) -> bool:
        old, new = self.queue.tip.commit, await self._tip()
        if new == old:
            return False
        changed = frozenset(change.path for change in await self.repo.changes(old, new))
        self.queue.moved(new)
        with self.tasks.batch():
            self._branch_moved(changed)
        return True

    def _branch_moved(self, changed: frozenset[str]) -> None:
        """Outside the queue, a change may now conflict, or its dependencies may no longer do so."""
        for key, task in self.tasks.items():
            progress = task.progress
            if isinstance(progress.stuck, on.Waiting):
                progress.stuck = None
                self.tasks.changed(key)
            if progress.screened and key not in self.queue.changes and progress.screened.change.paths & changed:
                task.forget_screening()
                self.tasks.changed(key)

    async def _tip(self) -> str:
        branch = self.state.run.branch
        if tip := await self.repo.resolve(f"refs/heads/{branch}"):
            return tip
        raise CodexWorkerError(f"The branch {branch} is gone. `codex-worker run` lands the work on another.")
