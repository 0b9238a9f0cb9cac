"""The commit that a change would land as: with the project's kind of message, its tick and the user's signature."""

from dataclasses import dataclass

from codex_worker.briefing.commits import CommitStyle
from codex_worker.pipeline.merge.ticks import Ticks
from codex_worker.pipeline.pauses import CircuitBreaker
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task.active import ActiveTask, Tasks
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

    async def commit(self, task: ActiveTask, tree: str, parent: str) -> str:
        """`parent` itself if there is nothing to commit."""
        parent_tree = await self.repo.tree_of(parent)
        message = self._message(task) if tree != parent_tree else self.style.tick_message([task.record.id])
        if self.ticks.places.in_commits:
            done = [each for each in self.tasks.values() if each is task or each.record.state == "done"]
            tree = await self.ticks.marked_tree(tree, (each.assignment.task for each in done), "done")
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

    def _message(self, task: ActiveTask) -> str:
        record = task.record
        proof = (record.thread and record.thread.proof) or "waived"
        notes = []
        if self.notes_known_failures and (count := len(self.state.run.base_failures)):
            notes.append(f"The base had {count} known {'failure' if count == 1 else 'failures'}. This adds none.")
        return self.style.message(task.assignment.task, key=record.key, answer=record.account, proof=proof, notes=notes)
