"""Gives a worktree the files of its submodules, from the clones in the user's checkout. Nothing is fetched."""

import tempfile
from pathlib import Path

from codex_worker.repo.git import Git
from codex_worker.repo.repository import SUBMODULE, Repository


async def fill_submodules(repo: Repository, commit: str, target: Path) -> None:
    """Write each submodule of `commit` under `target` as plain files, at the commit that it is pinned to."""
    if not (target / ".gitmodules").exists():
        return
    for path, pinned in (await repo.files(commit)).items():
        clone = repo.root / path
        if pinned.mode != SUBMODULE or not (clone / ".git").exists():
            continue
        submodule = await Repository.open(clone)
        if not await submodule.resolve(pinned.id):
            continue
        (target / path).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            env = {"GIT_DIR": str(submodule.git_dir), "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": f"{folder}/index"}
            git = Git(target / path, submodule.git.settings, env)
            await git("read-tree", "--reset", "-u", pinned.id)
            await git("clean", "-ffdxq")
        await fill_submodules(submodule, pinned.id, target / path)
