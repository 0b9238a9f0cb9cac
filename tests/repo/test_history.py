from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.repo.history import Edits, find_landed
from codex_worker.repo.repository import Repository
from tests.support import shim_git

pytestmark = pytest.mark.anyio

START = {"app.py": "import os\nlimit = 1\n\n\ndef main():\n    pass\n"}
WORK = {"app.py": START["app.py"].replace("limit = 1", "limit = 2"), "cart.py": "def cart():\n    return []\n"}
REWRITE = {"app.py": START["app.py"].replace("limit = 1", "limit = 3"), "cart.py": "class Cart:\n    items = ()\n"}
MESSAGE = "Add the cart\n\nCodex-Task: key1"


class Story:
    """The task `key1` has landed on `feature`, and the checkout is on `main`, which has moved on without it."""

    def __init__(self, checkout, work=WORK):
        self.git, self.commit, self.root = checkout.git, checkout.commit, checkout.root
        self.base = checkout.commit(START)
        self.git("switch", "-qc", "feature")
        self.landed = checkout.commit(work, MESSAGE)
        self.work = self.git("commit-tree", "-p", self.base, "-m", "Turn 1", "HEAD^{tree}")
        self.git("switch", "-q", "main")
        self.commit({"theirs.txt": "x\n"})

    def on_feature(self, files, message="change"):
        self.git("switch", "-q", "feature")
        commit = self.commit(files, message)
        self.git("switch", "-q", "main")
        return commit

    def arrive(self, how, files=None):
        """Bring `feature` to `main`, and return the commit that then holds the work."""
        if how == "merge":
            self.git("merge", "--no-ff", "--no-commit", "feature")
            self.commit(files, "Merge")
            return self.landed
        if how == "cherry-pick":
            self.git("cherry-pick", self.landed)
            return self.git("rev-parse", "HEAD")
        self.git("merge", "--squash", "feature")
        return self.commit(files, f"Squashed\n\n    {MESSAGE.splitlines()[-1]}" if how == "squash" else "Squashed")

    async def find(self, branch="main"):
        repo = await Repository.open(self.root)
        return await find_landed(repo, branch, key="key1", landed=self.landed, base=self.base, commit=self.work)


@pytest.fixture
def story(checkout):
    return Story(checkout)


each_way = pytest.mark.parametrize("how", ["merge", "cherry-pick", "squash", "bare squash"])


async def test_work_on_another_branch_is_not_on_this_one(story):
    assert (await story.find("feature"), await story.find(), await story.find("none")) == (story.landed, None, None)


async def test_the_common_case_takes_two_git_calls(story, tmp_path, monkeypatch):
    story.on_feature({"other.txt": "x\n"})
    repo = await Repository.open(story.root)
    shim_git(monkeypatch, tmp_path, f"*) echo >> {tmp_path}/calls;;")
    found = await find_landed(repo, "feature", key="key1", landed=story.landed, base=story.base, commit=story.work)
    assert (found, (tmp_path / "calls").read_text()) == (story.landed, "\n\n")


@each_way
async def test_work_is_found_and_stays_found_through_honest_edits(story, how):
    holder = story.arrive(how)
    assert await story.find() == holder
    story.commit(REWRITE)
    assert await story.find() == holder
    story.commit({"cart.py": None})
    assert await story.find() == holder


@each_way
async def test_reverted_work_is_gone_until_it_is_put_back(story, how):
    story.git("revert", "--no-edit", story.arrive(how))
    assert await story.find() is None
    story.git("revert", "--no-edit", "HEAD")
    assert await story.find() == story.git("rev-parse", "HEAD")


@each_way
async def test_a_revert_needs_no_particular_message(story, how):
    story.arrive(how)
    story.commit({"app.py": START["app.py"], "cart.py": None}, "Not for this release")
    assert await story.find() is None


async def test_a_revert_that_had_conflicts_is_known_by_its_message(story):
    story.arrive("merge")
    story.commit(REWRITE)
    story.commit({"cart.py": None}, f"Drop the cart\n\nThis reverts commit {story.landed}.")
    assert await story.find() is None


async def test_undoing_another_task_of_the_same_squash_leaves_this_one_done(story):
    story.on_feature({"app.py": WORK["app.py"] + "main()\n"})
    squash = story.arrive("squash")
    story.commit({"app.py": WORK["app.py"]}, f'Revert "Call main"\n\nThis reverts commit {squash}.')
    story.commit(REWRITE)
    assert await story.find() == squash


async def test_a_reverted_merge_takes_the_work_with_it(story):
    story.on_feature({"more.txt": "x\n", "theirs.txt": "x\n"})
    story.arrive("merge")
    story.git("revert", "--no-commit", "-m1", "HEAD")
    story.commit({"why.txt": "x\n"}, 'Revert "Merge"')
    assert await story.find() is None


async def test_work_that_was_reset_away_is_gone(story):
    story.git("branch", "-f", "feature", story.base)
    assert await story.find("feature") is None


@pytest.mark.parametrize("how", ["merge", "squash", "bare squash"])
async def test_work_that_the_reviewers_dropped_is_gone_whatever_the_message_says(story, how):
    story.on_feature({"other.txt": "x\n"})
    story.arrive(how, {"app.py": START["app.py"], "cart.py": None})
    assert await story.find() is None


@pytest.mark.parametrize("how", ["squash", "bare squash"])
async def test_a_squash_that_lacks_one_of_the_files_does_not_hold_the_work(story, how):
    story.arrive(how, {"app.py": START["app.py"]})
    assert await story.find() is None


async def test_a_squash_that_reviewers_edited_needs_the_trailer_too(story):
    edited = {"app.py": REWRITE["app.py"], "cart.py": "def cart():\n    return ()\n"}
    story.arrive("bare squash", edited)
    assert await story.find() is None
    story.git("reset", "-q", "--hard", "HEAD^")
    assert story.arrive("squash", edited) == await story.find()


async def test_a_later_task_may_rewrite_the_work_within_the_same_squash(story):
    story.git("update-ref", "refs/codex-worker/key2/turn-1", story.on_feature(REWRITE, "Later\n\nCodex-Task: key2"))
    squash = story.arrive("bare squash")
    story.git("branch", "-D", "feature")
    assert await story.find() == squash


async def test_so_may_a_later_task_that_began_before_the_work_landed(story):
    story.on_feature(REWRITE)
    attempt = story.git("commit-tree", "-p", story.work, "-m", "Turn 1", "feature^{tree}")
    story.git("update-ref", "refs/codex-worker/key2/turn-1", attempt)
    squash = story.arrive("bare squash")
    story.git("branch", "-D", "feature")
    assert await story.find() == squash


async def test_a_larger_task_in_the_same_file_does_not_stand_in_for_dropped_work(checkout):
    story = Story(checkout, {"app.py": WORK["app.py"]})
    more = "".join(f"step({number})\n" for number in range(20))
    story.on_feature({"app.py": WORK["app.py"] + more})
    story.arrive("squash", {"app.py": START["app.py"] + more})
    assert await story.find() is None


async def test_work_that_was_reverted_before_the_squash_is_not_in_it(story):
    story.on_feature({"app.py": START["app.py"], "cart.py": None}, "Revert the cart")
    story.on_feature(REWRITE)
    story.arrive("bare squash")
    assert await story.find() is None


async def test_an_older_task_with_the_same_key_is_not_this_one(story):
    story.commit({"app.py": START["app.py"] + "main()\n", "cart.py": "last_week = 1\n"}, MESSAGE)
    assert await story.find() is None


@pytest.mark.parametrize(
    ("files", "message"), [({"shop/cart.py": WORK["cart.py"]}, "Move it"), ({}, "Remove it\n\nCodex-Task: key2")]
)
async def test_moving_the_work_or_a_task_that_removes_it_is_no_revert(checkout, files, message):
    story = Story(checkout, {"cart.py": WORK["cart.py"]})
    story.arrive("merge")
    story.commit({"cart.py": None} | files, message)
    assert await story.find() == story.landed


async def test_work_that_came_in_pieces_is_found(story):
    story.commit({"app.py": WORK["app.py"]})
    assert story.commit({"cart.py": WORK["cart.py"]}) == await story.find()


@pytest.mark.parametrize("work", [{"logo.png": b"\0\1"}, {"empty": ""}, {"app.py": None}, {'odd "\n*': "x\n"}])
async def test_work_without_ordinary_lines_is_followed_too(checkout, work):
    story = Story(checkout, work)
    squash = story.arrive("bare squash")
    story.commit(dict.fromkeys(work, b"\x00later"))
    assert await story.find() == squash
    story.git("reset", "-q", "--hard", squash)
    story.git("revert", "--no-commit", "HEAD")
    story.commit()
    assert await story.find() is None


async def test_landed_work_is_found_after_its_attempt_was_collected(story):
    story.arrive("merge")
    story.git("prune", "--expire=now")
    assert await story.find() == story.landed


async def test_the_users_log_and_diff_settings_change_nothing(story):
    squash = story.arrive("bare squash")
    story.commit(REWRITE)
    for setting in ("diff.noprefix=true", "log.follow=true", "diff.external=false", "format.pretty=oneline"):
        story.git("config", *setting.split("="))
    assert await story.find() == squash


LINES = st.lists(st.sampled_from([b"a", b"b", b"-- c", b"++ d", b"@@ e", b"diff --git f"]), max_size=5)


@given(removed=LINES, added=LINES)
def test_edits_are_the_net_lines_whatever_those_look_like(removed, added):
    lines = [b"-" + line for line in removed] + [b"+" + line for line in added]
    edits = Edits.parse(b"diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n" + b"\n".join(lines))
    net = Counter(added)
    net.subtract(removed)
    assert edits.files == {b"a/x b/x": net}
    assert (edits.share_in(edits), edits.share_in(edits.reversed())) == (any(net.values()), 0)
