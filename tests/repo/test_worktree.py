import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from codex_worker.repo.files import remove
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree
from tests.repo.support import saved_changes, worktree_at, write
from tests.support import Checkout

pytestmark = pytest.mark.anyio

FILES = {"a.txt": "a\n", "dir/b.txt": "b\n", ".gitignore": "*.log\n"}


async def test_a_snapshot_holds_every_kind_of_edit(checkout):
    worktree = await worktree_at(checkout, base := checkout.commit(FILES))
    write(worktree, "a.txt/inner", "new\nline *.txt", os.fsdecode(b"latin-\xe9"))
    worktree.clear("dir").symlink_to("a.txt")
    (worktree.path / ".gitignore").chmod(0o755)
    assert await saved_changes(worktree, base) == {
        "a.txt": None,
        "dir/b.txt": None,
        "dir": "120000",
        ".gitignore": "100755",
        **dict.fromkeys(["a.txt/inner", "new\nline *.txt", os.fsdecode(b"latin-\xe9")], "100644"),
    }


async def test_caches_kept_and_supplied_files_stay_out(checkout):
    worktree = await worktree_at(checkout, base := checkout.commit(FILES))
    worktree.keep(["deps [1]"])
    worktree.supply({"a.txt": b"the user's\n", ".env": b"KEY=1\n"})
    write(worktree, "x.log", "dir/__pycache__/b.pyc", "node_modules/x/index.js", "deps [1]/lib", "real.txt")
    assert list(await saved_changes(worktree, base)) == ["real.txt"]


async def test_an_edit_to_a_supplied_file_is_seen(checkout):
    worktree = await worktree_at(checkout, base := checkout.commit(FILES))
    worktree.supply({"AGENTS.md": b"rules\n"})
    write(worktree, "AGENTS.md")
    assert list(await saved_changes(worktree, base)) == ["AGENTS.md"]


async def test_supplying_never_writes_through_a_link(checkout, tmp_path):
    (tmp_path / "victim").write_text("mine")
    (checkout.root / "AGENTS.md").symlink_to(tmp_path / "victim")
    worktree = await worktree_at(checkout, base := checkout.commit())
    worktree.supply({"AGENTS.md": b"rules\n"})
    assert (tmp_path / "victim").read_text() == "mine"
    assert not await saved_changes(worktree, base)


async def test_the_files_of_a_nested_repository_are_saved(checkout):
    worktree = await worktree_at(checkout, checkout.commit(FILES))
    Checkout(worktree.path / "vendor").write({"lib.py": "x\n"})
    snapshot = await worktree.snapshot()
    assert snapshot.nested == ("vendor",)
    assert "vendor/lib.py" in await worktree.repo.files(snapshot.tree)


async def test_reset_leaves_only_the_commit_and_what_is_kept(checkout):
    worktree = await worktree_at(checkout, base := checkout.commit(FILES))
    worktree.keep(["deps"])
    write(worktree, "a.txt", "x.log", "stray/file", "deps/lib")
    await worktree.snapshot()
    await worktree.reset(base)
    assert await worktree.untracked() == ["deps/lib"]
    assert (worktree.path / "a.txt").read_text() == "a\n"


def contents(folder):
    """Each folder, link and file, with whether it may be run."""
    paths = (path for path in folder.rglob("*") if path.name != ".git")
    return {
        str(path.relative_to(folder)): (path.is_symlink() and path.readlink())
        or path.is_dir()
        or (path.read_text(), os.access(path, os.X_OK))
        for path in paths
    }


EDITS = st.lists(
    st.tuples(
        st.sampled_from(["a", "a/b", "a/b/c", "a/*", "d", ":(top)d", "x.log", "AGENTS.md"]),
        st.sampled_from(["one", "two", "program", "link", "gone"]),
    ),
    max_size=4,
)


def edit(worktree, edits):
    for name, kind in edits:
        path = worktree.clear(name)
        if kind == "link":
            path.symlink_to("nowhere")
        elif kind != "gone":
            path.write_text(kind)
            path.chmod(0o755 if kind == "program" else 0o644)


@settings(max_examples=30)
@given(start=EDITS, by_worker=EDITS, by_others=EDITS, supplied=st.sampled_from([b"one", b"the user's"]))
@example(start=[("a", "one")], by_worker=[("a/b", "one")], by_others=[], supplied=b"one")
@example(start=[("a/b/c", "one")], by_worker=[("a", "link")], by_others=[("a/*", "one")], supplied=b"one")
@example(start=[("AGENTS.md", "link")], by_worker=[], by_others=[], supplied=b"one")
async def test_a_worktree_that_is_marked_clean_resets_to_the_same_files(
    checkout, start, by_worker, by_others, supplied
):
    base = checkout.commit(FILES)
    pool = WorktreePool(repo := await Repository.open(checkout.root), "worker")

    async def commit(worktree, parent, edits):
        edit(worktree, edits)
        return await repo.scratch_commit((await worktree.snapshot()).tree, parent, "Edit")

    with pool.lease() as worktree, pool.lease() as other:
        await other.reset(base)
        old = await commit(other, base, start)
        await other.reset(new := await commit(other, old, by_others))
        await worktree.reset(old)
        worktree.supply({"AGENTS.md": supplied})
        await commit(worktree, old, by_worker)
        worktree.mark_clean()
    with pool.lease() as worktree:
        await worktree.reset(new)
        assert contents(worktree.path) == contents(other.path)
        assert await worktree.git("rev-parse", "HEAD") == new
        assert await worktree.git("status", "--porcelain") == ""


async def test_a_clean_mark_holds_for_one_reset_by_its_own_pool(checkout):
    base, repo = checkout.commit(FILES), await Repository.open(checkout.root)
    ours, later = WorktreePool(repo, "gate"), WorktreePool(repo, "gate")

    async def finds_a_stray_edit(pool, *, then_mark):
        with pool.lease() as worktree:
            write(worktree, "a.txt")
            await worktree.reset(base)
            if then_mark:
                worktree.mark_clean()
            return not await worktree.modified()

    with ours.lease() as worktree:
        await worktree.reset(base)
        worktree.mark_clean()
    assert not await finds_a_stray_edit(ours, then_mark=False)
    assert await finds_a_stray_edit(ours, then_mark=True)
    assert await finds_a_stray_edit(later, then_mark=False)


@pytest.mark.parametrize("lost", ["worktree", "registration"])
async def test_a_broken_worktree_is_made_anew(checkout, lost):
    worktree = await worktree_at(checkout, base := checkout.commit(FILES))
    remove(worktree.path if lost == "worktree" else checkout.root / ".git/worktrees")
    assert ((await worktree_at(checkout, base)).path / "a.txt").exists()


async def test_two_leases_never_share_a_worktree(checkout):
    pool = WorktreePool(await Repository.open(checkout.root), "gate")
    with pool.lease() as first, pool.lease(prefer=first.folder) as second:
        assert first.path != second.path
    with pool.lease(prefer=second.folder) as again:
        assert again.path == second.path


async def test_hooks_filters_and_monitors_from_the_tree_never_run(checkout, tmp_path):
    script = f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n"
    checkout.write({"hooks/post-checkout": script, ".gitattributes": "*.txt filter=tidy\n"})
    (checkout.root / "hooks/post-checkout").chmod(0o755)
    base = checkout.commit(FILES)
    checkout.git("config", "core.hooksPath", "hooks")
    for key in ("filter.tidy.clean", "filter.tidy.smudge", "core.fsmonitor"):
        checkout.git("config", key, "hooks/post-checkout")
    checkout.git("config", "filter.tidy.required", "true")
    worktree = await worktree_at(checkout, base)
    write(worktree, "a.txt")
    assert (await worktree.snapshot()).refusal
    assert not (tmp_path / "ran").exists()


async def test_odd_settings_and_inherited_variables_change_nothing(checkout, tmp_path, monkeypatch):
    base = checkout.commit(FILES)
    checkout.git("sparse-checkout", "set", "elsewhere")
    for setting in ("color.ui=always", "diff.external=false", "core.ignoreStat=true", "diff.autoRefreshIndex=false"):
        checkout.git("config", *setting.split("="))
    other = Checkout(tmp_path / "other")
    for name, value in {"DIR": other.root / ".git", "INDEX_FILE": tmp_path / "index", "WORK_TREE": other.root}.items():
        monkeypatch.setenv(f"GIT_{name}", str(value))
    worktree = await worktree_at(checkout, base)
    write(worktree, "dir/b.txt")
    assert list(await saved_changes(worktree, base)) == ["dir/b.txt"]
    assert not (tmp_path / "index").exists()


async def test_submodules_are_there_at_their_pinned_commit(checkout, tmp_path):
    library = Checkout(tmp_path / "library")
    library.commit({"lib.py": "pinned\n"})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "vendor/lib")
    base = checkout.commit(FILES)
    checkout.write({"vendor/lib/lib.py": "the user's edit\n"})
    worktree = await worktree_at(checkout, base)
    assert (worktree.path / "vendor/lib/lib.py").read_text() == "pinned\n"
    assert not await saved_changes(worktree, base)


async def test_a_folder_that_set_up_made_can_still_get_files_from_a_worker(checkout):
    worktree = await worktree_at(checkout, base := checkout.commit({".gitignore": "*.db\nbuild/\n"}))
    write(worktree, "data/dev.db", "build/out", "node_modules/x/index.js", os.fsdecode(b"gen/caf\xe9"))
    (worktree.path / "empty").mkdir()
    worktree.keep(await worktree.untracked())
    assert worktree.kept == {"data/dev.db", "empty/.keep", "build", "node_modules", os.fsdecode(b"gen/caf\xe9")}
    write(worktree, "data/seed.sql")
    assert list(await saved_changes(worktree, base)) == ["data/seed.sql"]


async def test_a_node_project_works_under_no_hidden_folder(checkout, home):
    worktree = await worktree_at(checkout, checkout.commit({"package.json": "{}"}))
    assert not [part for part in worktree.path.relative_to(home).parts if part.startswith(".")]
    assert (await worktree_at(checkout, checkout.commit({"package.json": None}))).path == worktree.path


async def test_the_users_git_never_meets_a_half_made_worktree(checkout):
    base = checkout.commit(FILES)
    repo, done = await Repository.open(checkout.root), threading.Event()

    def keep_looking():
        while not done.is_set():
            checkout.git("log", "--all")

    with ThreadPoolExecutor(1) as pool:
        looking = pool.submit(keep_looking)
        try:
            for number in range(30):
                await Worktree(repo, repo.cache_dir / f"worker-{number}").reset(base)
        finally:
            done.set()
    looking.result()
    assert checkout.git("worktree", "list", "--porcelain").count(f"HEAD {base}\ndetached") == 30
    assert checkout.git("worktree", "prune", "--dry-run") == ""


async def test_line_endings_that_git_overlooks_do_not_outlive_a_reset(checkout):
    worktree = await worktree_at(checkout, base := checkout.commit(FILES | {".gitattributes": "* text=auto\n"}))
    (worktree.path / "a.txt").write_bytes(b"a\r\n")
    assert not await worktree.modified()
    worktree.mark_clean()
    await worktree.reset(base)
    assert (worktree.path / "a.txt").read_bytes() == b"a\n"


@pytest.mark.parametrize("marked_clean", [True, False])
async def test_files_are_written_by_the_attributes_of_their_own_commit(checkout, marked_clean):
    plain, other = checkout.commit(FILES), checkout.commit({"dir/.gitattributes": "*.txt eol=crlf\n"})
    worktree = await worktree_at(checkout, plain)
    worktree.keep(["dir/deps"])
    write(worktree, "dir/deps/lib")
    for commit, written in ((other, b"b\r\n"), (plain, b"b\n")):
        if marked_clean:
            worktree.mark_clean()
        await worktree.reset(commit)
        assert (worktree.path / "dir/b.txt").read_bytes() == written
        assert (worktree.path / "dir/deps/lib").exists()


async def test_a_tracked_file_that_was_swept_from_a_kept_folder_comes_back(checkout):
    worktree = await worktree_at(checkout, base := checkout.commit({"build/notes.txt": "tracked\n"}))
    worktree.keep(["build"])
    worktree.mark_clean()
    remove(worktree.path / "build/notes.txt")
    await worktree.reset(base)
    assert not await worktree.modified()


async def test_a_tracked_link_that_was_cleared_away_comes_back(checkout):
    (checkout.root / "config").symlink_to("dir")
    worktree = await worktree_at(checkout, base := checkout.commit(FILES))
    worktree.mark_clean()
    worktree.clear("config/local.json")
    await worktree.reset(base)
    assert not await worktree.modified()


async def test_a_link_in_place_of_a_supplied_file_is_an_edit(checkout):
    worktree = await worktree_at(checkout, base := checkout.commit({"AGENTS.md": "rules\n"}))
    worktree.supply({"AGENTS.md": b"rules\n"})
    (worktree.path / "AGENTS.md").rename(worktree.path / "RULES.md")
    (worktree.path / "AGENTS.md").symlink_to("RULES.md")
    assert await saved_changes(worktree, base) == {"AGENTS.md": "120000", "RULES.md": "100644"}
