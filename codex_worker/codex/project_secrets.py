"""Where a repository's checkouts usually keep the user's credentials."""

import os
import re
from contextlib import suppress
from pathlib import Path

from codex_worker.repo.git import Git
from codex_worker.repo.registry import registered
from codex_worker.repo.repository import Repository, cache_homes

_PRIVATE_IF_UNTRACKED = (
    *(".env", ".env.*", "*.env", ".envrc", ".dev.vars"),
    *(".npmrc", ".pypirc", ".netrc", ".mcp.json", ".claude/settings.local.json"),
    *("config/master.key", "config/credentials/*.key", "*.tfvars", "*.tfstate", "*.tfstate.backup"),
)
_NOT_THE_USERS = ("node_modules", ".venv", "venv", "site-packages", "__pycache__", ".tox", "target")

# git does not run without its config, so only a sure sign counts: a password in a URL, a token in place of the user's
# name, or the header that CI systems add.
_GIT_LOGIN = re.compile(rb"://([^/\s:@]*:[^/\s@]+|[^/\s:@]{32,})@|extraheader\s*=.*authorization:", re.IGNORECASE)


def private_files(repo: Repository) -> list[Path]:
    """Those of all the user's checkouts. A worktree of ours has its own copy of what `.worktreeinclude` names."""
    files = [repo.state_dir, repo.git_dir / "git-crypt", *_git_configs_with_logins(repo)]
    for folder in _users_checkouts(repo):
        files += _untracked_secrets(folder)
    return files


def hidden_git_config_warnings(repo: Repository) -> list[str]:
    return [
        f"{path} holds a login, so it is hidden and git fails in the sandbox. Move the login to a credential helper."
        for path in _git_configs_with_logins(repo)
    ]


def _git_configs_with_logins(repo: Repository) -> list[Path]:
    """The config files of the repository and its submodules that hold a password or a token."""
    return [path for path in _git_configs(repo.git_dir) if _holds_a_login(path)]


def _users_checkouts(repo: Repository) -> set[Path]:
    folders = {path for _, path in registered(repo) if not any(map(path.is_relative_to, cache_homes()))}
    if repo.git_dir.name == ".git":
        folders.add(repo.git_dir.parent)
    return {folder for folder in (repo.root, *folders) if os.path.isdir(folder)}  # noqa: PTH112 (pathlib may raise)


def _untracked_secrets(folder: Path) -> list[Path]:
    skipped = [f"--exclude={name}/" for name in _NOT_THE_USERS]
    wanted = [f":(top,glob)**/{name}" for name in _PRIVATE_IF_UNTRACKED]
    untracked = _listed(folder, "--others", *skipped, "--", *wanted)
    files = [folder / name for name in untracked if (folder / name).is_file()]
    for submodule in _submodules(folder):
        files += _untracked_secrets(submodule)
    return files


def _submodules(folder: Path) -> list[Path]:
    """Those that are checked out."""
    if not (folder / ".gitmodules").exists():
        return []
    names = [entry.partition("\t")[2] for entry in _listed(folder, "--stage") if entry.startswith("160000")]
    return [folder / name for name in names if (folder / name / ".git").exists()]


def _listed(folder: Path, *options: str) -> list[str]:
    return os.fsdecode(Git(folder).blocking("ls-files", "-z", *options).stdout).split("\0")[:-1]


def _git_configs(git_dir: Path) -> list[Path]:
    configs = [git_dir / "config"]
    for folder, subfolders, names in os.walk(git_dir / "modules"):
        if "HEAD" in names and "config" in names:
            subfolders.clear()
            configs += _git_configs(Path(folder))
    return configs


def _holds_a_login(config: Path) -> bool:
    with suppress(OSError):
        return bool(_GIT_LOGIN.search(config.read_bytes()))
    return False
