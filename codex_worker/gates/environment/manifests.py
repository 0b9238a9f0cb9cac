"""The files of a commit that decide its dependencies. A worktree is set up again when one of them changes."""

import re
from collections.abc import Sequence

from codex_worker.repo.repository import Repository
from codex_worker.toolchains.tree import named

# Of the languages that only `setup` serves.
_OTHERS = (
    *("*.lock", "*.lockfile", "*.lock.json"),
    *("mix.exs", "pubspec.yaml", "Package.resolved", "*.csproj", "environment.yml", ".pre-commit-config.yaml"),
    *(".tool-versions", "mise.toml"),
)


class Manifests:
    def __init__(self, repo: Repository, globs: Sequence[str], setup: str | None = None) -> None:
        """A file that the `setup` command names counts too."""
        if setup:
            words = {word.rpartition("/")[2] for word in re.findall(r"[\w./-]+", setup)}
            globs = [*globs, *_OTHERS, *words, *(("Makefile", "makefile", "GNUmakefile") if "make" in words else ())]
        self._repo = repo
        self._pattern = named(globs)
        self._by_commit: dict[str, dict[str, str]] = {}

    async def of(self, commit: str) -> dict[str, str]:
        """The id of each one's contents."""
        if commit not in self._by_commit:
            self._by_commit[commit] = await self._find(commit)
        return self._by_commit[commit]

    async def _find(self, commit: str) -> dict[str, str]:
        """Only the first commit is listed whole; of the others, their differences."""
        if not self._by_commit:
            files = await self._repo.files(commit, only=self._pattern.search)
            return {path: files[path].id for path in sorted(files)}
        latest, known = next(reversed(self._by_commit.items()))
        changes = [change for change in await self._repo.changes(latest, commit) if self._pattern.search(change.path)]
        if not changes:
            return known
        found = known | {change.path: change.new.id if change.new else "" for change in changes}
        return {path: found[path] for path in sorted(found) if found[path]}
