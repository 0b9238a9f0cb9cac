"""The commit that a change would land as: with the project's kind of message, its tick and the user's signature."""

from dataclasses import dataclass, field

from codex_worker.briefing.commits import CommitStyle
from codex_worker.pipeline.merge.ticks import Ticks
from codex_worker.pipeline.pauses import CircuitBreaker
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task.active import ActiveTask, Tasks
from codex_worker.records import Key
from codex_worker.repo.merging import SigningFailed, commit_as_user
from codex_worker.repo.repository import Repository


@dataclass
class Committer:
    repo: Repository
    style: CommitStyle
    ticks: Ticks
    tasks: Tasks
    state: RunState
    signing: CircuitBreaker
    sign: bool
    notes_known_failures: bool
    _carry_own_tick: set[Key] = field(init=False, default_factory=set)

    async def commit(self, task: ActiveTask, tree: str, parent: str) -> str:
        """`parent` itself if there is nothing to commit."""
        parent_tree = await self.repo.tree_of(parent)
        message = self._message(task) if tree != parent_tree else self.style.tick_message([task.record.id])
        if self.ticks.places.in_commits:
            self._carry_own_tick.add(task.key)
            ticked = [each.assignment.task for each in (task, *self._done_without_tick())]
            tree = await self.ticks.marked_tree(tree, ticked, "done")
        if tree == parent_tree:
            return parent
        while True:
            async with self.signing.attempt():
                try:
                    commit = await commit_as_user(self.repo, tree, parent, message, sign=self.sign)
                except SigningFailed as error:
                    self.signing.failed(str(error))
                else:
                    self.signing.succeeded()
                    return commit

    def _done_without_tick(self) -> list[ActiveTask]:
        """A tick that came with its task's commit is never set again, as the user may have reverted both."""
        others = (task for key, task in self.tasks.items() if key not in self._carry_own_tick)
        return [task for task in others if task.record.state == "done"]

    def _message(self, task: ActiveTask) -> str:
        record = task.record
        proof = (record.thread and record.thread.proof) or "waived"
        notes = []
        if self.notes_known_failures and (count := len(self.state.run.base_failures)):
            notes.append(f"The base had {count} known {'failure' if count == 1 else 'failures'}. This adds none.")
        return self.style.message(task.assignment.task, key=record.key, answer=record.account, proof=proof, notes=notes)
