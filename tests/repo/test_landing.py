import os
import subprocess
import threading

import pytest

from codex_worker.repo import landing
from codex_worker.repo.landing import Moved, Obstructed, land
from codex_worker.repo.repository import Repository
from tests.support import Checkout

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

    async def land(self, begin=lambda: None, resume=False, keep=()):
        repo = await Repository.open(self.checkout.root)
        return await land(repo, "main", self.old, self.new, begin=begin, resume=resume, keep=keep)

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
    outcome = await move.land()
    assert (outcome.paths, outcome.transient) == ({blocked}, False)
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
    assert (operation in outcome.why, outcome.transient, move.tip) == (True, True, move.old)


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


@pytest.mark.parametrize("lock", ["index.lock", "HEAD.lock", "refs/heads/main.lock"])
async def test_a_lock_that_stays_is_a_passing_obstacle(move, checkout, monkeypatch, lock):
    monkeypatch.setattr(landing, "LOCK_PATIENCE", 0)
    (checkout.root / ".git" / lock).touch()
    outcome = await move.land()
    assert (outcome.transient, lock in outcome.why, move.tip) == (True, True, move.old)
    assert checkout.read("edited.txt") == "old\n"
    (checkout.root / ".git" / lock).unlink()
    assert await move.land() is None


async def test_a_touched_file_is_no_obstacle_when_a_lock_kept_the_index_stale(move, checkout):
    os.utime(checkout.root / "edited.txt", (1, 1))
    lock = checkout.root / ".git/index.lock"
    lock.touch()
    assert await move.land(lock.unlink) is None


@pytest.mark.parametrize("state", ["clean", "modified", "staged", "resumed"])
async def test_a_kept_file_moves_in_the_index_alone(move, checkout, state):
    mine = {"clean": "old\n", "resumed": "new"}.get(state, "mine\n")
    checkout.write({"edited.txt": mine})
    if state == "staged":
        checkout.git("add", "edited.txt")
    assert await move.land(keep=["edited.txt"], resume=state == "resumed") is None
    assert (move.tip, checkout.read("edited.txt"), checkout.read("sub/added.txt")) == (move.new, mine, "new\n")
    assert (checkout.git("diff", "--name-only"), checkout.git("diff", "--cached")) == ("edited.txt", "")


async def test_a_kept_files_staged_version_is_not_lost(move, checkout):
    checkout.write({"edited.txt": "staged\n"})
    checkout.git("add", "edited.txt")
    checkout.write({"edited.txt": "typing\n"})
    assert (await move.land(keep=["edited.txt"])).paths == {"edited.txt"}
    assert checkout.git("show", ":edited.txt") == "staged"


async def test_a_kept_file_is_not_left_staged_when_the_landing_is_refused(move, checkout):
    checkout.git("update-index", "--assume-unchanged", "gone.txt")
    checkout.write({"gone.txt": "hidden from git status\n"})
    assert (await move.land(keep=["edited.txt"])).paths == {"gone.txt"}
    assert checkout.git("diff", "--cached") == ""


async def test_a_landing_that_was_cut_short_is_finished_in_a_checkout_with_crlf(move, checkout):
    checkout.git("config", "core.autocrlf", "true")
    checkout.write({"sub/added.txt": "new\r\n"})
    assert await move.land(resume=True) is None


async def test_a_file_that_the_user_deleted_too_is_no_obstacle(move, checkout):
    checkout.write({"gone.txt": None})
    assert await move.land() is None


async def test_a_tracked_file_may_become_a_folder(move, checkout):
    move.new = checkout.commit({"other.txt": None, "other.txt/inner": "new\n"})
    checkout.git("reset", "-q", "--hard", move.old)
    assert await move.land() is None
    assert checkout.read("other.txt/inner") == "new\n"


@pytest.mark.parametrize("operation", ["cherry-pick", "revert"])
async def test_a_pick_that_stopped_for_the_user_is_left_alone(move, checkout, operation):
    checkout.commit({"other.txt": "theirs\n"})
    picked = checkout.commit({"other.txt": "theirs again\n"})
    checkout.git("reset", "-q", "--hard", move.old)
    subprocess.run(["git", operation, picked], cwd=checkout.root, capture_output=True)
    checkout.git("add", "other.txt")
    assert await move.land() == Obstructed(f"you have a git {operation} in progress", transient=True)


async def test_the_users_submodule_stays_where_they_put_it(move, checkout, tmp_path):
    library = Checkout(tmp_path / "library")
    first = library.commit({"lib.py": "1\n"})
    library.commit({"lib.py": "2\n"})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    move.old = checkout.commit()
    checkout.git("-C", "lib", "checkout", "-q", first)
    move.new = checkout.commit()
    checkout.git("reset", "-q", "--hard", "--recurse-submodules", move.old)
    checkout.git("config", "submodule.recurse", "true")
    assert await move.land() is None
    assert checkout.read("lib/lib.py") == "2\n"
