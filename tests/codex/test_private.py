"""What a sandbox cannot read. All credentials here are made up, in a scratch HOME."""

import os
import shlex
import sys
from dataclasses import replace

import pytest

from codex_worker.codex import Confinement, Sandbox, run_sandboxed
from codex_worker.config import Access, Config
from codex_worker.errors import SetupError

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
    private += write(checkout.root, ".git/git-crypt/keys/default")
    private += write(home, "work/notes")
    public = [checkout.root / "test.env", *write(checkout.root, "tools/.env/bin/python", ".env.test")]
    confinement = Confinement(checkout.root, Config(private=["**/*.pem", "~/work"]))
    confined = confinement.apply(sandbox, Access(readable=[".env.test"]))
    assert await readable(codex, confined, private + public) == public
