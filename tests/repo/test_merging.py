import anyio
import psutil
import pytest

from codex_worker.errors import GitError
from codex_worker.repo import merging
from codex_worker.repo.merging import SigningFailed, commit_as_user, merge, without_paths
from codex_worker.repo.repository import Blob, Repository
from tests.support import shim_git, until

pytestmark = pytest.mark.anyio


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


async def test_a_merge_backwards_is_a_revert(checkout):
    before, added, tip = (checkout.commit({name: "x\n"}) for name in "abc")
    repo = await Repository.open(checkout.root)
    assert list(await repo.files((await merge(repo, added, before, tip)).tree)) == ["a", "c"]


async def test_a_change_applies_again_on_top_of_its_own_revert(checkout):
    base = checkout.commit({"a": "x\n"})
    work = checkout.commit({"b": "x\n"})
    reverted = checkout.commit({"b": None, "c": "x\n"})
    repo = await Repository.open(checkout.root)
    assert list(await repo.files((await merge(repo, base, work, reverted)).tree)) == ["a", "b", "c"]


async def test_the_same_commits_merge_differently_from_another_base(checkout):
    first, second, third = (checkout.commit({name: "x\n"}) for name in "abc")
    onto = checkout.commit({"b": None, "c": None, "d": "x\n"})
    repo = await Repository.open(checkout.root)
    merged = [await merge(repo, base, third, onto) for base in (first, second)]
    assert ["".join(await repo.files(each.tree)) for each in merged] == ["abcd", "acd"]


async def test_a_merge_driver_never_runs(checkout, tmp_path):
    base = checkout.commit({".gitattributes": "* merge=own\n", "a": "1\n\n\n2\n"})
    work, onto = checkout.commit({"a": "one\n\n\n2\n"}), checkout.commit({"a": "1\n\n\ntwo\n"})
    checkout.git("config", "merge.own.driver", f"touch {tmp_path}/ran")
    merged = await merge(await Repository.open(checkout.root), base, work, onto)
    assert (checkout.git("show", f"{merged.tree}:a"), (tmp_path / "ran").exists()) == ("one\n\n\ntwo", False)


async def test_a_scratch_commit_on_a_name_follows_that_name(checkout):
    first = checkout.commit()
    repo = await Repository.open(checkout.root)
    await repo.scratch_commit(tree := await repo.tree_of(first), "HEAD", "Same")
    second = checkout.commit()
    assert checkout.git("rev-parse", await repo.scratch_commit(tree, "HEAD", "Same") + "^") == second


async def test_merging_our_own_commits_takes_one_process_and_none_the_next_time(checkout, tmp_path, monkeypatch):
    base = checkout.commit({"a": "x\n"})
    repo = await Repository.open(checkout.root)
    blob = Blob("100644", await repo.write(b"x"))
    one, other, third = [await repo.overlay(base, {name: blob}, name) for name in "bcd"]
    shim_git(monkeypatch, tmp_path, f"*) echo >> {tmp_path}/calls;;")
    assert await merge(repo, base, one, other) == await merge(repo, base, one, other)
    assert await repo.resolve("refs/heads/main") == base
    assert (tmp_path / "calls").read_text() == "\n"
    assert list(await repo.files((await merge(repo, base, one, third)).tree)) == ["a", "b", "d"]


async def test_a_scratch_commit_depends_on_its_arguments_alone(checkout, monkeypatch):
    base = checkout.commit({"a": "x\n"})
    made = []
    for year in (2001, 2002):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{year}-01-01T00:00:00Z")
        repo = await Repository.open(checkout.root)
        made.append(await repo.scratch_commit(await repo.tree_of(base), base, "Same"))
    assert made[0] == made[1] != await repo.scratch_commit(await repo.tree_of(base), base, "Other")
    assert (await repo.commit(made[0])).time > (await repo.commit(base)).time


async def test_what_is_remembered_of_a_commit_is_what_git_says(checkout):
    base = checkout.commit({"a": "x\n"})
    repo, later = await Repository.open(checkout.root), await Repository.open(checkout.root)
    commit = await commit_as_user(repo, await repo.tree_of("HEAD"), base, "Mine", sign=False)
    scratch = await repo.scratch_commit(await repo.tree_of(base), commit, "Scratch")
    assert [await repo.commit(name) for name in (commit, scratch)] == [await later.commit(n) for n in (commit, scratch)]
    moved = checkout.commit({"b": "x\n"})
    assert await repo.tree_of("HEAD") == await repo.tree_of(moved)


async def test_a_packed_or_symbolic_branch_resolves(checkout):
    base = checkout.commit()
    checkout.git("symbolic-ref", "refs/heads/alias", "refs/heads/main")
    checkout.git("pack-refs", "--all")
    repo = await Repository.open(checkout.root)
    assert [await repo.resolve(f"refs/heads/{name}") for name in ("main", "alias", "none")] == [base, base, None]


async def test_paths_are_put_back_as_the_base_has_them(checkout):
    base = checkout.commit({"Plans.md": "open\n", "gone": "x\n"})
    work = checkout.commit({"Plans.md": "ticked\n", "gone": None, "new": "x\n", "code": "x\n"})
    repo = await Repository.open(checkout.root)
    tree = await without_paths(repo, base, work, ["Plans.md", "gone", "new", "never"])
    assert [change.path for change in await repo.changes(base, tree)] == ["code"]
    assert await without_paths(repo, base, tree, ["Plans.md"]) == tree


@pytest.fixture
def sign(checkout, tmp_path):
    """Makes a signed commit, with this script as the signing program."""

    async def sign(script, tree="HEAD^{tree}"):
        program = tmp_path / "signer"
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        base = checkout.commit()
        checkout.git("config", "gpg.program", str(program))
        return await commit_as_user(await Repository.open(checkout.root), tree, base, "Signed", sign=True)

    return sign


async def test_a_commit_is_signed(sign, checkout):
    commit = await sign("cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo made-up signature")
    assert "gpgsig made-up signature" in checkout.git("cat-file", "commit", commit)


async def test_a_failure_to_sign_is_told_from_any_other(sign):
    with pytest.raises(SigningFailed, match="failed to sign"):
        await sign("exit 1")
    with pytest.raises(GitError) as raised:
        await sign("exit 1", tree="0" * 40)
    assert not isinstance(raised.value, SigningFailed)


async def test_a_signing_prompt_that_nobody_answers_times_out(sign, monkeypatch):
    monkeypatch.setattr(merging, "SIGNING_TIMEOUT", 0.1)
    with pytest.raises(SigningFailed, match="took over"):
        await sign("sleep 600")


async def test_cancelling_ends_a_signing_prompt(sign, tmp_path):
    note = tmp_path / "pid"
    async with anyio.create_task_group() as group:
        group.start_soon(sign, f"trap '' TERM; echo $$ > {note}; exec sleep 600")
        pid = await anyio.to_thread.run_sync(until, lambda: note.exists() and note.read_text())
        prompt = psutil.Process(int(pid))
        group.cancel_scope.cancel()
    until(lambda: has_ended(prompt), seconds=10)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def merged_sides(checkout, base, theirs, ours):
    start = checkout.commit(base)
    onto = checkout.commit(theirs)
    checkout.git("reset", "-q", "--hard", start)
    return await merge(await Repository.open(checkout.root), start, checkout.commit(ours), onto)


async def test_entries_that_both_sides_add_to_a_changelog_are_both_kept(checkout):
    def side(entry):
        return {"docs/History.md": f"# Log\n\n## Next\n\n- {entry}\n\n## 1.0\n", "code": entry}

    merged = await merged_sides(checkout, {"docs/History.md": "# Log\n\n## 1.0\n", "code": ""}, side("a"), side("b"))
    assert checkout.git("show", f"{merged.tree}:docs/History.md") == "# Log\n\n## Next\n\n- a\n- b\n\n## 1.0"
    assert (merged.conflicts, len(merged.messages)) == ({"code"}, 1)


@pytest.mark.parametrize(
    ("path", "ours"), [("CHANGELOG.md", "- reworded\n- b\n"), ("CHANGELOG.md", None), ("history.py", "- old\n- b\n")]
)
async def test_an_edit_of_a_changelogs_lines_and_additions_to_code_still_conflict(checkout, path, ours):
    merged = await merged_sides(checkout, {path: "- old\n"}, {path: "- old\n- a\n"}, {path: ours})
    assert merged.conflicts == {path}
