"""A repository that is moved or copied while a worktree holds half-done work, and where the project lies in it."""

import json
import shutil
from pathlib import Path

import pytest

from codex_worker.repo.pool import WorktreePool, free_worktrees
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree
from tests.repo.support import saved_changes, worktree_at, write
from tests.support import Checkout

pytestmark = pytest.mark.anyio


@pytest.fixture
def base(checkout):
    return checkout.commit({"a.txt": "a\n", "gone.txt": "x\n", ".gitignore": "lib/\n"})


@pytest.fixture
async def half_done(checkout, base):
    worktree = await worktree_at(checkout, base)
    worktree.keep(["deps"])
    write(worktree, "a.txt", "new.txt", "lib/hidden.py", "deps/installed")
    (worktree.path / "gone.txt").unlink()
    Path(worktree.git.env["GIT_DIR"], "index.lock").touch()
    return worktree


async def relocated(checkout, how):
    there = checkout.root.with_name("elsewhere")
    if how == "moved":
        checkout.root.rename(there)
    elif how == "copied":
        shutil.copytree(checkout.root, there, symlinks=True)
    return await Repository.open(checkout.root if how == "in place" else there)


def state_of(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("how", ["in place", "moved", "copied"])
async def test_the_half_done_turn_is_saved_in_the_repository_at_hand(checkout, base, half_done, how):
    repo = await relocated(checkout, how)
    adopted = await Worktree.adopt(repo, half_done.folder)
    assert list(await saved_changes(adopted, base)) == ["a.txt", "gone.txt", "new.txt"]
    assert list(await repo.files((await adopted.snapshot()).hidden_tree)) == ["lib/hidden.py"]
    assert await Repository.locate(adopted.path).git("rev-parse", "--git-common-dir") == str(repo.git_dir)


async def test_a_worktree_from_the_last_release_is_adopted_after_a_move(checkout, base, half_done):
    manifest = {"git_dir": half_done.git.env["GIT_DIR"], "kept": ["deps"], "supplied": {}, "vouched_to": None}
    (half_done.folder / "manifest.json").write_text(json.dumps(manifest))
    for folder in (half_done.folder, Path(manifest["git_dir"])):
        (folder / "codex-worker-stamp").unlink()
    write(half_done, "__pycache__/a.pyc")
    adopted = await Worktree.adopt(await relocated(checkout, "moved"), half_done.folder)
    assert list(await saved_changes(adopted, base)) == ["a.txt", "gone.txt", "new.txt"]


async def test_a_copy_changes_nothing_of_the_originals(checkout, half_done):
    Checkout(half_done.path / "nested").commit({"x": "x\n"})
    before = state_of(checkout.root, half_done.folder.parent)
    copy = await relocated(checkout, "copied")
    assert not Worktree(copy, half_done.folder).exists
    await (await Worktree.adopt(copy, half_done.folder)).snapshot()
    assert await free_worktrees(copy) == 1
    assert state_of(checkout.root, half_done.folder.parent) == before
    assert len((await copy.git("worktree", "list")).splitlines()) == 1


async def test_a_copy_does_not_take_the_originals_next_turn_for_its_own(checkout, base, half_done):
    copy = await relocated(checkout, "copied")
    await half_done.reset(base)
    write(half_done, "another task")
    assert await Worktree.adopt(copy, half_done.folder) is None


async def test_a_worktree_that_is_gone_is_not_adopted(half_done):
    shutil.rmtree(half_done.path)
    assert await Worktree.adopt(half_done.repo, half_done.folder) is None


async def test_clean_frees_what_a_moved_repository_left_behind(checkout, half_done, tmp_path):
    (half_done.repo.cache_dir / "caches").mkdir()
    checkout.git("worktree", "add", "-q", "--detach", str(tmp_path / "theirs/theirs"))
    moved = await relocated(checkout, "moved")
    assert await free_worktrees(moved) == 1
    assert not half_done.repo.cache_dir.exists() and (tmp_path / "theirs/theirs/a.txt").exists()
    assert len((await moved.git("worktree", "list")).splitlines()) == 2


async def test_clean_spares_a_persons_edits_from_before_a_move(checkout, base):
    repo = await Repository.open(checkout.root)
    edited, untouched = (Worktree(repo, repo.cache_dir / name) for name in ("open-1", "open-2"))
    for worktree in (edited, untouched):
        await worktree.reset(base)
    write(edited, "a.txt")
    assert await free_worktrees(await relocated(checkout, "moved")) == 1
    assert (edited.path.exists(), untouched.path.exists()) == (True, False)


async def test_clean_spares_a_worktree_in_use(checkout, base):
    repo = await Repository.open(checkout.root)
    with WorktreePool(repo, "gate").lease() as worktree:
        await worktree.reset(base)
        assert await free_worktrees(repo) == 0
    assert await free_worktrees(repo) == 1


async def test_the_cache_is_closed_to_other_users(checkout, base):
    repo = await Repository.open(checkout.root)
    repo.cache_dir.mkdir(parents=True, mode=0o755)
    await Worktree(repo, repo.cache_dir / "open-1").reset(base)
    assert repo.cache_dir.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("files", "subfolder"),
    [
        ([], "."),
        (["Plans.md"], "."),
        (["Plans.md", "apps/web/Plans.md"], "apps/web"),
        (["apps/codex-worker.toml", "apps/other/Plans.md"], "apps"),
        (["../Plans.md"], "."),
    ],
)
def test_the_project_is_the_nearest_folder_with_a_config_or_a_plan(checkout, files, subfolder):
    checkout.write(dict.fromkeys([*files, "apps/web/src/a.js"], ""))
    repo = Repository.locate(checkout.root / "apps/web/src")
    assert (repo.root, repo.project) == (checkout.root, checkout.root / subfolder)


@pytest.mark.parametrize(
    ("files", "hidden"), [(["a.py"], True), (["a.py", "web/ui/package.json"], False), (["Plans.md"], False)]
)
def test_what_may_run_node_is_cached_under_no_hidden_folder(checkout, files, hidden):
    checkout.commit(dict.fromkeys(files, ""))
    assert (".cache" in Repository.locate(checkout.root).cache_dir.parts) == hidden
