import os
import subprocess
import threading

import pytest

from codex_worker.repo.landing import Moved, Obstructed, land
from codex_worker.repo.merging import merge
from codex_worker.repo.repository import Repository

pytestmark = pytest.mark.anyio

START = {"edited.txt": "old\n", "gone.txt": "old\n", "other.txt": "old\n", ".gitignore": "*.env\n"}
CHANGE = {"edited.txt": "new and longer\n", "gone.txt": None, "sub/added.txt": "new\n"}


class Move:
    """`main` at `old`, and a commit `new` that it may move to."""

    def __init__(self, checkout):
        self.checkout = checkout
        self.old = checkout.commit(START)
        checkout.write(CHANGE | {"local.env": "new\n"})
        checkout.git("add", "-f", "local.env")
        self.new = checkout.commit()
        checkout.git("reset", "-q", "--hard", self.old)

    async def land(self, begin=lambda: None, resume=False):
        repo = await Repository.open(self.checkout.root)
        return await land(repo, "main", self.old, self.new, begin=begin, resume=resume)

    @property
    def tip(self):
        return self.checkout.git("rev-parse", "main")


@pytest.fixture
def move(checkout):
    return Move(checkout)


async def test_the_checkout_follows_and_keeps_the_users_edits(move, checkout):
    checkout.write({"other.txt": "staged\n", "mine.env": "ignored\n", "sub/mine.txt": "untracked\n"})
    checkout.git("add", "other.txt")
    checkout.write({"other.txt": "typing\n"})
    os.utime(checkout.root / "edited.txt", (1, 1))
    assert await move.land() is None
    assert (move.tip, checkout.read("edited.txt")) == (move.new, CHANGE["edited.txt"])
    assert checkout.git("status", "--porcelain", "--ignored").split("\n") == [
        "MM other.txt",
        "?? sub/mine.txt",
        "!! mine.env",
    ]


@pytest.mark.parametrize(
    ("mine", "blocked"),
    [
        ("edited.txt", "edited.txt"),
        ("gone.txt", "gone.txt"),
        ("sub/added.txt", "sub/added.txt"),
        ("sub", "sub/added.txt"),
        ("local.env", "local.env"),
        ("local.env/inner", "local.env"),
    ],
)
async def test_no_file_of_the_users_is_overwritten(move, checkout, mine, blocked):
    checkout.write({mine: "mine\n"})
    assert (await move.land()).paths == {blocked}
    assert (move.tip, checkout.read(mine)) == (move.old, "mine\n")


async def test_a_deletion_and_a_hidden_edit_are_the_users_too(move, checkout):
    checkout.write({"edited.txt": None})
    assert (await move.land()).paths == {"edited.txt"}
    checkout.git("checkout", "edited.txt")
    checkout.git("update-index", "--assume-unchanged", "edited.txt")
    checkout.write({"edited.txt": "hidden from git status\n"})
    assert (await move.land()).paths == {"edited.txt"}


async def test_a_commit_by_the_user_is_noticed(move, checkout):
    theirs = checkout.commit({"theirs.txt": "x\n"})
    assert (await move.land(), move.tip) == (Moved(), theirs)


async def test_the_user_cannot_commit_in_the_middle_of_a_landing(move, checkout):
    statuses = []
    commit = ["git", "-c", "core.filesRefLockTimeout=0", "commit", "--allow-empty", "-m", "theirs"]
    await move.land(lambda: statuses.append(subprocess.run(commit, cwd=checkout.root, capture_output=True).returncode))
    assert (statuses, move.tip) == ([128], move.new)


async def test_an_editor_that_holds_the_index_is_waited_for(move, checkout):
    lock = checkout.root / ".git/index.lock"
    lock.touch()
    assert await move.land(threading.Timer(0.1, lock.unlink).start) is None


async def test_a_checkout_on_another_branch_is_left_alone(move, checkout):
    checkout.git("switch", "-qc", "theirs")
    assert await move.land() is None
    assert (move.tip, checkout.read("edited.txt"), checkout.git("status", "--porcelain")) == (move.new, "old\n", "")


async def test_another_worktree_that_has_the_branch_follows(move, checkout, tmp_path):
    checkout.git("switch", "-qc", "theirs")
    checkout.git("worktree", "add", "-q", str(tmp_path / "second"), "main")
    assert await move.land() is None
    assert (tmp_path / "second/edited.txt").read_text() == CHANGE["edited.txt"]


@pytest.mark.parametrize("operation", ["merge", "rebase"])
async def test_an_operation_in_progress_is_left_alone(move, checkout, operation):
    checkout.git("switch", "-qc", "side")
    checkout.commit({"side.txt": "x\n"})
    checkout.git("switch", "-q", "main")
    if operation == "merge":
        checkout.git("merge", "--no-ff", "--no-commit", "side")
    else:
        checkout.git("-c", "sequence.editor=echo break >", "rebase", "-i", "side")
    outcome = await move.land()
    assert isinstance(outcome, Obstructed)
    assert (operation in outcome.why, move.tip) == (True, move.old)


@pytest.mark.parametrize("progress", ["some files", "all files"])
async def test_a_landing_that_was_cut_short_is_finished(move, checkout, progress):
    if progress == "some files":
        checkout.write({"edited.txt": CHANGE["edited.txt"][:5], "gone.txt": None, "sub/added.txt": "new\n"})
    else:
        checkout.git("read-tree", "-m", "-u", move.old, move.new)
    assert await move.land(resume=True) is None
    assert (move.tip, checkout.git("status", "--porcelain")) == (move.new, "")


async def test_finishing_a_landing_spares_what_the_user_wrote_since(move, checkout):
    checkout.write({"edited.txt": "mine\n"})
    assert (await move.land(resume=True)).paths == {"edited.txt"}
    assert checkout.read("edited.txt") == "mine\n"


async def test_a_merge_takes_only_what_changed_since_its_base(checkout):
    root = checkout.commit({"a": "1\n"})
    dropped = checkout.commit({"dropped": "x\n"})
    work = checkout.commit({"a": "2\n"})
    checkout.git("reset", "-q", "--hard", root)
    repo = await Repository.open(checkout.root)
    merged = await merge(repo, dropped, work, checkout.commit({"b": "x\n"}))
    assert (list(await repo.files(merged.tree)), merged.conflicts) == (["a", "b"], frozenset())

    clash = await merge(repo, dropped, work, checkout.commit({"a": None}))
    assert clash.conflicts == {"a"}
    assert "deleted in their version and modified in your version" in clash.messages[0]
