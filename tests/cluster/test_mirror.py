"""What is sent to a node's mirror, and what it keeps. Ray only carries these calls, so none is needed here."""

import os
import subprocess

import pytest

from codex_worker.config import Config
from codex_worker.gates.cluster.mirror import KEPT_COMMITS, MAX_PACKS, SENT, Mirror
from codex_worker.gates.cluster.sending import send
from codex_worker.gates.cluster.spec import ProjectSpec
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.repository import Repository
from tests.support import Checkout

pytestmark = pytest.mark.anyio


async def mirrored(root, commit, **config):
    """Send a commit as a new run would, and return the mirror's repository."""
    repo = await Repository.open(root)
    mirror = Mirror(await ProjectSpec.of(repo, Config(**config), []))
    copy = await mirror.open()
    await send(repo, commit, lambda method, *args: getattr(mirror, method)(*args))
    return copy


async def checked_out(copy, commit):
    with WorktreePool(copy, "gate").lease() as worktree:
        await worktree.reset(commit)
    return worktree.path


async def test_a_tag_that_was_deleted_moved_or_replaced_is_so_on_the_node(checkout):
    first, second = checkout.commit(), checkout.commit()
    for name in ("deleted", "moved", "v1"):
        checkout.git("tag", name, first)
    assert await (await mirrored(checkout.root, second)).git("tag") == "deleted\nmoved\nv1"
    checkout.git("tag", "-d", "deleted", "moved", "v1")
    checkout.git("tag", "moved")
    checkout.git("tag", "v1/final")
    copy = await mirrored(checkout.root, second)
    assert await copy.git("tag") == "moved\nv1/final" and await copy.resolve("moved") == second


async def test_a_tagged_commit_outside_the_history_does_not_leave(checkout):
    public, private = checkout.commit(), checkout.commit({"secret": "x"})
    checkout.git("tag", "private")
    assert not await (await mirrored(checkout.root, public)).resolve(private)


async def test_a_clone_that_is_deepened_keeps_its_one_mirror(checkout, tmp_path):
    old, new = checkout.commit({"a": "old"}), checkout.commit({"a": "new"})
    clone = tmp_path / "clone"
    checkout.git("clone", "--depth=1", checkout.root.as_uri(), str(clone))
    shallow = await mirrored(clone, new)
    await checked_out(shallow, new)
    checkout.git("-C", str(clone), "fetch", "--unshallow")
    deep = await mirrored(clone, old)
    assert deep.root == shallow.root and await deep.git("config", "--local", "--includes", "user.name") == "Test"
    assert (await checked_out(deep, old) / "a").read_text() == "old"


async def test_a_shallow_submodule_can_be_pinned_to_an_older_commit(checkout, tmp_path):
    library = Checkout(tmp_path / "library")
    old, _ = library.commit({"lib": "old"}), library.commit({"lib": "new"})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", "--depth=1", library.root.as_uri(), "vendor")
    await mirrored(checkout.root, checkout.commit())
    checkout.git("-C", "vendor", "fetch", "--unshallow")
    checkout.git("-C", "vendor", "checkout", old)
    commit = checkout.commit()
    assert (await checked_out(await mirrored(checkout.root, commit), commit) / "vendor/lib").read_text() == "old"


async def test_candidates_that_never_landed_do_not_pile_up(checkout, monkeypatch):
    base = checkout.commit()
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    repo = await Repository.open(checkout.root)
    rejected = await repo.git("commit-tree", "-p", base, "-m", "rejected", await repo.tree_of(base))
    copy = await mirrored(checkout.root, rejected)
    for commit in (rejected, base):
        await checked_out(copy, commit)
    # As after a long time: many newer commits, many packs, and all of them old.
    await copy.git(
        "update-ref", "--stdin", input=b"".join(f"create {SENT}{n} {base}\n".encode() for n in range(KEPT_COMMITS))
    )
    imports = "".join(f"blob\ndata 3\n{n:03}\ncheckpoint\n" for n in range(MAX_PACKS))
    subprocess.run(
        ["git", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet"],
        cwd=copy.root,
        input=imports,
        text=True,
        check=True,
    )
    for pack in (copy.git_dir / "objects/pack").iterdir():
        os.utime(pack, (1, 1))
    assert await copy.resolve(rejected)
    await mirrored(checkout.root, base)
    assert not await copy.resolve(rejected) and await copy.resolve(base)
    assert len(list(copy.git_dir.glob("objects/pack/*.pack"))) <= 2


async def test_worktrees_lie_under_no_hidden_folder(checkout, home):
    commit = checkout.commit({"package.json": "{}"})
    worktree = await checked_out(await mirrored(checkout.root, commit), commit)
    assert not any(part.startswith(".") for part in worktree.relative_to(home).parts)


async def test_an_included_file_that_is_withdrawn_leaves_idle_worktrees_too(checkout, home):
    commit = checkout.commit({".gitignore": "key\n", ".worktreeinclude": "key\n"})
    checkout.write({"key": "open sesame"})
    copy = await mirrored(checkout.root, commit, cluster_sends_included=True)
    (await checked_out(copy, commit) / "key").write_bytes((copy.root / "key").read_bytes())
    await mirrored(checkout.root, commit, cluster_sends_included=True)
    assert len(list(home.rglob("key"))) == 2
    await mirrored(checkout.root, commit)
    assert not list(home.rglob("key"))


async def test_an_order_holds_no_token_of_a_role_and_no_value_that_is_passed_through(checkout, monkeypatch):
    monkeypatch.setenv("DB", "secret")
    config = Config(setup_env=["DB"], roles={"default": {"mcp": {"notes": {"headers": {"Key": "secret"}}}}})
    spec = await ProjectSpec.of(await Repository.open(checkout.root), config, [])
    assert spec.variables == ["DB"] and "secret" not in repr(spec)
