"""What a sandbox cannot read. All credentials here are made up, in a scratch HOME."""

import os
import shlex
import sys
from dataclasses import replace

import pytest

from codex_worker.codex import Confinement, Sandbox, hidden_git_config_warnings, run_sandboxed
from codex_worker.config import Access, Config
from codex_worker.errors import SetupError
from codex_worker.repo.repository import Repository
from codex_worker.testing import Turn
from tests.project import makes
from tests.support import Checkout

pytestmark = pytest.mark.anyio


@pytest.fixture
def sandbox(tmp_path):
    (folder := tmp_path / "work").mkdir()
    return Sandbox(folder, {"PATH": os.environ["PATH"]})


def write(folder, *names, text="token=made-up"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return [folder / name for name in names]


async def readable(codex, sandbox, paths):
    """Those of `paths` that a command in `sandbox` can read."""
    command = f'for f in {shlex.join(map(str, paths))}; do grep -qs . "$f" && echo yes || echo no; done'
    done = await run_sandboxed(codex, sandbox, command, timeout=60)
    assert done.status == 0, done.output
    return [path for path, answer in zip(paths, done.output.split(), strict=True) if answer == "yes"]


async def test_the_usual_stores_are_hidden_and_tools_are_not(codex, sandbox, home):
    private = write(
        home,
        *(".ssh/id_ed25519", ".gnupg/private-keys-v1.d/a.key", ".aws/credentials", ".config/gcloud/credentials.db"),
        *(".docker/config.json", ".kube/config", ".config/gh/hosts.yml", ".git-credentials", ".npmrc", ".pypirc"),
        *(".cargo/credentials.toml", ".codex/auth.json", ".claude/.credentials.json", ".claude.json", ".netrc"),
        *("Library/Keychains/login.keychain-db", ".mozilla/firefox/a/logins.json", ".config/chromium/Default/Cookies"),
        "Library/Application Support/Google/Chrome/Default/Cookies",
    )
    public = write(home, ".cargo/bin/cargo", ".codex/skills/a/SKILL.md", ".claude/skills/a/SKILL.md")
    public += write(home, ".yarnrc.yml", text="nodeLinker: pnp")
    assert await readable(codex, sandbox, private + public) == public


async def test_a_store_that_a_variable_has_moved_is_hidden(codex, sandbox, tmp_path, monkeypatch):
    private = write(tmp_path, "a.yml", "b.yml", "settings/gh/hosts.yml", "docker/config.json", "codex/auth.json")
    monkeypatch.setenv("KUBECONFIG", f"{private[0]}:{private[1]}")
    monkeypatch.setenv("NETRC", os.devnull)
    for name, folder in {"XDG_CONFIG_HOME": "settings", "DOCKER_CONFIG": "docker", "CODEX_HOME": "codex"}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    assert await readable(codex, sandbox, private) == []


async def test_links_nested_paths_and_odd_names_are_hidden(codex, sandbox, home, tmp_path):
    private = write(tmp_path, "dotfiles/ssh/id", "app/[id]/.env", "a b/*?{x,y}'\"\\ 鍵")
    (home / ".ssh").symlink_to(tmp_path / "dotfiles/ssh")
    (home / ".aws").symlink_to(tmp_path / "gone")
    sandbox = replace(sandbox, hidden=(*private, sandbox.folder / "missing"))
    assert await readable(codex, sandbox, [*private, home / ".ssh/id"]) == []
    assert (await run_sandboxed(codex, sandbox, "test -e missing", timeout=60)).status == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
async def test_a_name_that_is_not_utf_8_is_refused(codex, sandbox, tmp_path):
    sandbox = replace(sandbox, hidden=tuple(write(tmp_path, os.fsdecode(b"caf\xe9.env"))))
    with pytest.raises(SetupError, match=r"not UTF-8\. Rename it"):
        await run_sandboxed(codex, sandbox, "true", timeout=60)


async def test_a_grant_opens_what_it_names_and_no_more(codex, sandbox, home):
    _, hosts, aws, tool, _, cargo = paths = write(
        home, ".ssh/id", ".ssh/known_hosts", ".aws/config", ".azure/bin/az", ".azure/tokens", ".cargo/credentials"
    )
    env = {"PATH": f"{tool.parent}:{os.environ['PATH']}", "CARGO_HOME": str(cargo.parent)}
    sandbox = replace(sandbox, readable=(hosts, aws.parent), env=env)
    assert await readable(codex, sandbox, paths) == [hosts, aws, tool]


async def test_a_project_hides_its_env_files_its_store_and_what_it_lists(codex, sandbox, checkout, home):
    checkout.commit({".gitignore": ".env*\nlocal/\n", "test.env": "A=1"})
    private = write(checkout.root, ".env", "web/.env.local", "local/prod.env", ".git/codex-worker/state.db", "k/a.pem")
    private += write(checkout.root, ".git/git-crypt/keys/default", ".npmrc", "config/master.key")
    private += write(home, "work/notes")
    public = [checkout.root / "test.env", *write(checkout.root, "tools/.env/bin/python", ".env.test")]
    confinement = Confinement(checkout.root, Config(private=["**/*.pem", "~/work"]))
    confined = confinement.apply(sandbox, Access(readable=[".env.test"]))
    assert await readable(codex, confined, private + public) == public


async def test_other_checkouts_and_submodules_are_hidden_and_our_own_copy_is_not(codex, sandbox, checkout, tmp_path):
    (library := Checkout(tmp_path / "library")).commit({"a": "a"})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "vendor/library")
    checkout.commit()
    ours = Repository.locate(checkout.root).cache_dir / "worker-1/tree"
    for folder in (tmp_path / "linked", tmp_path / "other", tmp_path / "gone", ours):
        checkout.git("worktree", "add", "--detach", str(folder))
    (tmp_path / "gone").rename(tmp_path / "moved")
    checkout.git("-C", "vendor/library", "remote", "set-url", "origin", "https://me:made-up@example.invalid/a")
    private = write(checkout.root, ".env", "vendor/library/.env") + write(tmp_path, "linked/.env", "other/.env")
    private.append(checkout.root / ".git/modules/vendor/library/config")
    public = [*write(ours, ".env"), checkout.root / ".git/config"]
    confined = Confinement(tmp_path / "linked", Config()).apply(sandbox)
    assert await readable(codex, confined, private + public) == public


@pytest.mark.parametrize(
    ("key", "value", "is_login"),
    [
        ("remote.origin.url", "https://oauth2:made-up@example.invalid/a.git", True),
        ("remote.origin.url", f"https://{'madeup' * 7}@example.invalid/a.git", True),
        ("http.https://example.invalid/.extraheader", "AUTHORIZATION: basic bWFkZTp1cA==", True),
        ("remote.origin.url", "https://team@example.invalid:8443/a.git", False),
        ("remote.origin.url", "ssh://git@example.invalid:22/secrets.git", False),
        ("branch.reset-password-token.remote", "origin", False),
    ],
)
def test_only_a_login_makes_the_git_config_private(checkout, key, value, is_login):
    checkout.git("config", key, value)
    assert bool(hidden_git_config_warnings(Repository.locate(checkout.root))) == is_login


def test_work_lands_without_sight_of_the_token_in_a_remotes_url(project):
    project.create({"T1": [makes("a", "$(git remote -v; cat $(git rev-parse --git-common-dir)/config)")]}, gate="true")
    project.git("remote", "add", "origin", "https://me:made-up@example.invalid/a.git")
    project.run()
    assert "made-up" not in project.git("show", "main:a")
    assert "config" in project.turns("T1")[0].output
    assert "credential helper" in project.warnings()


@pytest.mark.slow
def test_no_file_of_codex_shows_a_worker_what_was_said_in_another_thread(project, home):
    search = Turn(f"grep -rls 'PRIVATE.WORDS' {home}/.codex > found; echo end >> found")
    project.create({"T1": [makes("a", say="PRIVATE-WORDS")], "T2": [search]})
    project.run("T1")
    project.run("T2")
    assert project.git("show", "main:found") == "end"
    assert any(b"PRIVATE-WORDS" in path.read_bytes() for path in home.glob(".codex/*.sqlite*"))
