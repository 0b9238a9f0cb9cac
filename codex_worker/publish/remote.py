"""Pushing one commit to one branch: never forced, and with nothing else, whatever the user's git config adds."""

import re
from dataclasses import dataclass
from typing import Self

from codex_worker.clock import time_limit
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.repo.git import CommandFailed
from codex_worker.repo.repository import Repository
from codex_worker.text import one_line

PUSH_TIMEOUT = 600
_OWNER = re.compile(r"([^/:]+)/[^/]+/?$")


class PushFailed(CodexWorkerError):
    """The message holds the cause alone: the caller knows the next step."""


@dataclass(frozen=True)
class Remote:
    repo: Repository
    name: str
    owner: str
    """Whose repository it is, which differs from the pull request's own for a fork."""

    @classmethod
    async def for_branch(cls, repo: Repository, branch: str, base: str) -> Self:
        """The remote that `git push` would choose, or else the base's, `origin`, or the only one."""
        remotes = (await repo.git("remote")).split()
        keys = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote", f"branch.{base}.remote")
        candidates = [await repo.git.maybe("config", key) for key in keys]
        candidates.append(remotes[0] if len(remotes) == 1 else "origin")
        name = next((name for name in candidates if name in remotes), None)
        if not remotes:
            raise SetupError("--pr needs a remote, and this repository has none. Add one with `git remote add`.")
        if not name:
            raise SetupError("--pr cannot tell which remote to push to. Run `git config remote.pushDefault NAME`.")
        url = await repo.git.maybe("config", f"remote.{name}.pushurl") or await repo.git("config", f"remote.{name}.url")
        owner = _OWNER.search(url)
        if not owner:
            raise SetupError(f"The remote {name} is not a GitHub repository. Check it with `git remote -v`.")
        return cls(repo, name, owner[1])

    async def push(self, commit: str, branch: str, *, dry_run: bool = False) -> None:
        git = self.repo.git.configured(f"remote.{self.name}.mirror=false")
        flags = ["--no-follow-tags", "--no-recurse-submodules"]
        if dry_run:
            flags.append("--dry-run")
        try:
            async with time_limit(PUSH_TIMEOUT):
                if self._has_lfs_objects() and not dry_run:  # the pre-push hook would send them, but no hook runs
                    await git.interruptible("lfs", "push", self.name, commit)
                await git.interruptible("push", *flags, "--", self.name, f"{commit}:refs/heads/{branch}")
                return
        except CommandFailed as error:
            raise PushFailed(self._cause(error.said, branch)) from error
        raise PushFailed(f"{self.name} had not answered after {PUSH_TIMEOUT} s")

    def _has_lfs_objects(self) -> bool:
        return self.repo.filters.is_lfs("lfs") and any(self.repo.git_dir.glob("lfs/objects/*"))

    def _cause(self, said: str, branch: str) -> str:
        if "(fetch first)" in said or "(non-fast-forward)" in said:
            return f"{self.name} has commits on {branch} that are not here. Pull them into it; nothing is ever forced"
        return one_line(said, 500).rstrip(".")
