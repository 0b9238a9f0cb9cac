"""The one draft pull request of a branch."""

from dataclasses import dataclass
from typing import Self

from codex_worker.briefing.commits import CommitStyle
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.publish.github import GitHubError, GitHubRepository
from codex_worker.publish.remote import PushFailed, Remote
from codex_worker.publish.summary import Summary, describe
from codex_worker.repo.repository import Repository


@dataclass(frozen=True)
class PullRequest:
    repo: Repository
    branch: str
    base_branch: str
    remote: Remote
    github: GitHubRepository

    @classmethod
    async def prepare(cls, repo: Repository, branch: str, base_branch: str) -> Self:
        """Check all that `publish` will need, so that nothing is found missing after a night's work."""
        remote = await Remote.for_branch(repo, branch, base_branch)
        try:
            github = await GitHubRepository.of(repo.root)
            has_base = await github.has_branch(base_branch)
        except GitHubError as error:
            raise SetupError(f"--pr cannot reach GitHub: {error}. Check `gh auth status`, or log in.") from error
        if branch in (base_branch, github.default_branch):
            raise SetupError(f"--pr would push straight to {branch}. Name another branch with --branch.")
        if not has_base:
            raise SetupError(f"{github.name} has no branch {base_branch} to merge into. Push that branch first.")
        start = await repo.resolve(f"refs/heads/{branch}") or "HEAD"
        try:
            await remote.push(start, branch, dry_run=True)
        except PushFailed as error:
            raise SetupError(f"--pr could not push {branch}: {error}. Then run the same command.") from error
        return cls(repo, branch, base_branch, remote, github)

    async def publish(self, commit: str, summary: Summary) -> str:
        """Push `commit`, open or update the pull request, and return its URL. After a failure, call it again."""
        try:
            await self.remote.push(commit, self.branch)
        except PushFailed as error:
            raise CodexWorkerError(
                f"The push failed: {error}. The work is safe on {self.branch}, and the same command tries again."
            ) from error
        try:
            return await self._open_or_update(commit, summary)
        except GitHubError as error:
            raise CodexWorkerError(
                f"{self.branch} is pushed, but its pull request was not written: {error}. The same command tries again."
            ) from error

    async def _open_or_update(self, commit: str, summary: Summary) -> str:
        head = f"{self.remote.owner}:{self.branch}"
        if existing := await self.github.find_open(head):
            await self.github.set_body(existing.number, describe(summary, commit, self.repo.project, existing.body))
            return existing.url
        # A squash merge makes the title a commit's first line.
        title = (await CommitStyle.detect(self.repo)).header(summary.headline())
        return await self.github.open_draft(head, self.base_branch, title, describe(summary, commit, self.repo.project))
