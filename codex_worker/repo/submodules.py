"""Gives a worktree the files of its submodules, from the clones in the user's checkout. Nothing is fetched."""

import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from codex_worker.repo.git import Git
from codex_worker.repo.repository import SUBMODULE, Repository


async def cloned_submodules(repo: Repository, commit: str) -> AsyncIterator[tuple[str, Repository, str]]:
    """The path, the user's clone and the pinned commit of each submodule of `commit` whose clone has that commit."""
    for path, pinned in (await repo.files(commit)).items():
        if pinned.mode == SUBMODULE and (repo.root / path / ".git").exists():
            submodule = await Repository.open(repo.root / path)
            if await submodule.resolve(pinned.id):
                yield path, submodule, pinned.id


async def fill_submodules(repo: Repository, commit: str, target: Path) -> None:
    """Write each submodule of `commit` under `target` as plain files, at the commit that it is pinned to."""
    if not (target / ".gitmodules").exists():
        return
    async for path, submodule, pinned in cloned_submodules(repo, commit):
        (target / path).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            env = {"GIT_DIR": str(submodule.git_dir), "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": f"{folder}/index"}
            git = Git(target / path, submodule.git.settings, env)
            await git("read-tree", "--reset", "-u", pinned)
            await git("clean", "-ffdxq")
        await fill_submodules(submodule, pinned, target / path)
