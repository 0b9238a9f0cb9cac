import shutil

import pytest

from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.publish import PullRequest, Summary, TaskSummary
from codex_worker.repo.repository import Repository
from tests.publish.github import HOST, TOKEN, URL, invalid

pytestmark = pytest.mark.anyio

ONE = Summary((TaskSummary("T1", "Add the cart", "done", "a" * 40, checks=("make test",)),))
TWO = Summary((*ONE.tasks, TaskSummary("T2", "Add the till", "failed", detail="the gate failed")))


async def prepare(checkout, branch="feature", base="main"):
    return await PullRequest.prepare(await Repository.open(checkout.root), branch, base)


def work(checkout, name="cart.py"):
    if checkout.git("branch", "--show-current") != "feature":
        checkout.git("switch", "-qc", "feature")
    return checkout.commit({name: "code\n"})


async def test_one_draft_is_opened_and_then_updated(checkout, github):
    pull_request = await prepare(checkout)
    assert list(github.branches()) == ["refs/heads/main"]
    assert await pull_request.publish(work(checkout), ONE) == f"{URL}/pull/1"
    [pull] = github.pulls
    assert (pull["draft"], pull["base"], pull["head"], pull["title"]) == (True, "main", "team:feature", "Add the cart")

    pull.update(title="Their title", draft=False, body=f"Above\n{pull['body']}\nBelow".replace("\n", "\r\n"))
    second = work(checkout, "till.py")
    assert await (await prepare(checkout)).publish(second, TWO) == f"{URL}/pull/1"
    assert (github.pulls, pull["title"], pull["draft"]) == ([pull], "Their title", False)
    assert pull["body"].startswith("Above") and pull["body"].endswith("Below")
    assert (pull["body"].count("Add the cart"), pull["body"].count("Add the till")) == (1, 1)
    assert github.branches()["refs/heads/feature"] == second


async def test_a_closed_pull_request_stays_closed(checkout, github):
    pull_request = await prepare(checkout)
    await pull_request.publish(work(checkout), ONE)
    github.pulls[0]["state"] = "closed"
    assert await pull_request.publish(work(checkout, "till.py"), TWO) == f"{URL}/pull/2"


async def test_only_the_gated_commit_leaves_the_machine(checkout, github, tmp_path):
    gated = work(checkout)
    checkout.git("tag", "-a", "v1", "-m", "v1")
    checkout.git("update-ref", "refs/codex-worker/key/turn-1", work(checkout, "ungated.py"))
    for setting in ("push.followTags=true", "remote.origin.mirror=true", "remote.origin.push=+refs/*:refs/*"):
        checkout.git("config", *setting.split("="))
    hook = checkout.root / ".git/hooks/pre-push"
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    await (await prepare(checkout)).publish(gated, ONE)
    assert github.branches() == {"refs/heads/main": checkout.git("rev-parse", "main"), "refs/heads/feature": gated}
    assert not (tmp_path / "ran").exists()


async def test_a_fork_is_pushed_to_and_named_as_the_head(checkout, github):
    checkout.git("remote", "add", "mine", f"https://{HOST}/me/shop.git")
    checkout.git("config", "remote.pushDefault", "mine")
    await (await prepare(checkout)).publish(work(checkout), ONE)
    assert (github.pulls[0]["head"], list(github.branches())) == ("me:feature", ["refs/heads/main"])


async def test_the_title_follows_the_projects_commits(checkout, github):
    checkout.write({".commitlintrc.json": '{"extends": ["@commitlint/config-conventional"]}'})
    await (await prepare(checkout)).publish(work(checkout), ONE)
    assert github.pulls[0]["title"] == "feat: add the cart"


async def test_a_huge_plan_still_fits_and_is_updated(checkout, github):
    huge = Summary(tuple(TaskSummary(f"T{n}", "買い物かご" * 20, "done", "a" * 40) for n in range(2000)))
    pull_request = await prepare(checkout)
    await pull_request.publish(commit := work(checkout), huge)
    first = github.pulls[0]["body"]
    await pull_request.publish(commit, huge)
    assert "does not fit" in first and github.pulls[0]["body"] == first


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
async def test_lfs_files_travel_with_the_commit(checkout, github):
    checkout.git("lfs", "install", "--local", "--skip-repo")
    checkout.git("config", "lfs.url", (github.bare / "team/shop.git").as_uri())
    checkout.git("lfs", "track", "*.bin")
    commit = work(checkout, "model.bin")
    await (await prepare(checkout)).publish(commit, ONE)
    assert [path.read_text() for path in github.bare.glob("team/shop.git/lfs/objects/*/*/*")] == ["code\n"]


async def test_a_missing_gh_is_named(checkout, tmp_path, monkeypatch):
    checkout.git("remote", "add", "origin", f"{URL}.git")
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="Install it"):
        await prepare(checkout)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("no login", "not logged in"),
        ("a stale login", "Bad credentials"),
        ("no API", "cannot reach GitHub"),
        ("no remote", "has none"),
        ("two remotes", "which remote"),
        ("no repository", "could not push"),
        ("no base", "no branch mai "),
        ("the base itself", "straight to main"),
        ("the default branch", "straight to main"),
        ("commits of others", "nothing is ever forced"),
    ],
)
async def test_what_is_missing_is_an_error_before_any_work(checkout, github, home, fault, said):
    hosts, branch, base = home / ".config/gh/hosts.yml", "feature", "main"
    match fault:
        case "no login":
            hosts.unlink()
        case "a stale login":
            hosts.write_text(hosts.read_text().replace(TOKEN, "revoked"))
        case "no API":
            hosts.with_name("config.yml").write_text(f"http_unix_socket: {home}/none\n")
        case "no remote":
            checkout.git("remote", "remove", "origin")
        case "two remotes":
            checkout.git("remote", "rename", "origin", "one")
            checkout.git("remote", "add", "two", f"{URL}.git")
        case "no repository":
            checkout.git("config", "remote.origin.pushurl", str(github.bare / "team/gone.git"))
        case "no base":
            base = "mai"
        case "the base itself":
            branch = "main"
        case "the default branch":
            branch, base = "main", "release"
        case "commits of others":
            work(checkout)
            checkout.git("push", "-q", "origin", "feature")
            checkout.git("reset", "-q", "--hard", "main")
    with pytest.raises(SetupError, match=said):
        await prepare(checkout, branch, base)


async def test_a_reviewers_commit_is_never_overwritten(checkout, github):
    pull_request = await prepare(checkout)
    theirs = work(checkout, "theirs.py")
    checkout.git("push", "-q", "origin", "feature")
    checkout.git("reset", "-q", "--hard", "main")
    with pytest.raises(CodexWorkerError, match="nothing is ever forced"):
        await pull_request.publish(work(checkout), ONE)
    assert (github.branches()["refs/heads/feature"], github.pulls) == (theirs, [])


async def test_a_refused_push_is_tried_again(checkout, github):
    pull_request, commit = await prepare(checkout), work(checkout)
    hook = github.bare / "team/shop.git/hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho protected branch\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(CodexWorkerError, match=r"protected branch.*safe on feature"):
        await pull_request.publish(commit, ONE)
    hook.unlink()
    assert await pull_request.publish(commit, ONE) == f"{URL}/pull/1"


@pytest.mark.parametrize(
    ("method", "answer", "said"),
    [
        ("GET", (502, {"message": "Server Error"}), "Server Error"),
        ("POST", invalid("Draft pull requests are not supported in this repository."), "not supported"),
        ("PATCH", (403, {"message": "API rate limit exceeded"}), "rate limit"),
    ],
)
async def test_a_refused_request_is_tried_again(checkout, github, method, answer, said):
    pull_request, commit = await prepare(checkout), work(checkout)
    if method == "PATCH":
        await pull_request.publish(commit, ONE)
    github.failing[method] = answer
    with pytest.raises(CodexWorkerError, match=f"feature is pushed.*{said}"):
        await pull_request.publish(commit, TWO)
    github.failing.clear()
    await pull_request.publish(commit, TWO)
    assert ["Add the till" in pull["body"] for pull in github.pulls] == [True]
