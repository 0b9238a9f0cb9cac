"""Where programs usually keep the user's credentials."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from codex_worker.codex.binary import codex_home

MAX_SETTINGS_BYTES = 1_000_000

_IN_HOME = (
    # Keys and passwords
    *(".ssh", ".gnupg", ".password-store", ".netrc", ".authinfo", ".pgpass", ".my.cnf", ".vault-token", ".pki"),
    *(".local/share/keyrings", ".local/share/kwalletd", "Library/Keychains", ".1password"),
    *(".bash_history", ".zsh_history", ".zsh_sessions", ".local/share/fish/fish_history"),
    # Clouds and containers
    *(".aws", ".azure", ".oci", ".boto", ".s3cfg", ".gsutil", ".databrickscfg", ".fly/config.yml"),
    *(".terraform.d/credentials.tfrc.json", ".terraformrc", ".pulumi/credentials.json", ".wrangler/config"),
    *(".docker/config.json", ".dockercfg", ".kube", ".minikube/profiles", ".ray/auth_token"),
    # Git hosts and package registries
    *(".git-credentials", ".pypirc", ".gem/credentials", ".cargo/credentials", ".cargo/credentials.toml"),
    *(".composer/auth.json", ".m2/settings-security.xml", ".sbt/.credentials", ".ivy2/.credentials"),
    *(".local/share/uv/credentials", ".local/share/python_keyring", ".local/share/gem/credentials"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    # Agents
    *(".claude.json", ".claude.json.backup", ".gemini/oauth_creds.json"),
    # Browsers and mail
    *(".mozilla", ".thunderbird", "snap/firefox", "snap/chromium", ".var/app"),
    *("Library/Safari", "Library/Cookies", "Library/Containers/com.apple.Safari", "Library/Mail"),
)
# In each of the folders where programs keep their settings.
_IN_SETTINGS = (
    *("gcloud", "doctl", "rclone", "sops", "op", "1Password", "Bitwarden", "Bitwarden CLI", "stripe", "netlify"),
    *("containers/auth.json", "helm/registry", "helm/repositories.yaml", ".wrangler/config", "com.vercel.cli"),
    *("gh", "hub", "glab-cli", "github-copilot", "git/credentials", "pypoetry/auth.toml", "composer/auth.json"),
    *("google-chrome", "Google/Chrome", "chromium", "Chromium", "BraveSoftware", "vivaldi", "Vivaldi", "opera"),
    *("microsoft-edge", "Microsoft Edge", "mozilla", "Firefox", "Arc", "Claude/config.json", "Claude/Cookies"),
)
# Their other files include skills and helper programs, which workers use.
_OF_CODEX = (
    *("auth.json", ".credentials.json", "secrets"),
    *("history.jsonl", "sessions", "archived_sessions", "memories", "log"),
)
_CODEX_DATABASES = re.compile(r"(thread_history|state|logs|memories)_\d+\.sqlite(-wal)?")  # they quote transcripts
_OF_CLAUDE = (
    *(".credentials.json", ".claude.json", "backups", "history.jsonl", "projects"),
    *("file-history", "paste-cache", "session-env", "debug"),
)
_SHELL_SNAPSHOTS = ("shell_snapshots", "shell-snapshots")
_NAMED_BY = (
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "REGISTRY_AUTH_FILE", "GH_CONFIG_DIR", "GNUPGHOME", "NETRC"),
    *("PASSWORD_STORE_DIR", "PGPASSFILE"),
)
_IN_FOLDER_NAMED_BY = (
    ("CARGO_HOME", "credentials"),
    ("CARGO_HOME", "credentials.toml"),
    ("DOCKER_CONFIG", "config.json"),
    ("XDG_DATA_HOME", "keyrings"),
    ("XDG_RUNTIME_DIR", "containers/auth.json"),
)
_OF_THE_SYSTEM = ("/run/secrets", "/etc/shadow", "/etc/ssl/private")

# Some tools stop at a settings file that they cannot read, so these are private only if they seem to hold a secret.
_SETTINGS_IN_HOME = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".pip/pip.conf", ".condarc", ".bundle/config", ".gitconfig"),
    *(".m2/settings.xml", ".gradle/gradle.properties", ".nuget/NuGet/NuGet.Config"),
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".env", ".envrc"),
)
_SETTINGS_IN_SETTINGS = ("pip/pip.conf", "uv/uv.toml", "pnpm/rc", "git/config", "fish/config.fish")
_SETTINGS_NAMED_BY = ("NPM_CONFIG_USERCONFIG", "PIP_CONFIG_FILE", "UV_CONFIG_FILE")
_SECRET = re.compile(rb"token|passw|secret|_auth|authident|authorization|api.?key|access.?key|://[^/\s]+@", re.I)


def credential_stores() -> list[Path]:
    """The files and folders with credentials that this user has."""
    stores = [path for path in _stores() if os.path.lexists(path)]
    return stores + [path for path in _settings_files() if _holds_a_secret(path)]


def _stores() -> Iterator[Path]:
    yield from _present(Path.home(), _IN_HOME)
    for folder in _settings_folders():
        yield from _present(folder, _IN_SETTINGS)
    yield from _present(codex_home(), (*_OF_CODEX, *_SHELL_SNAPSHOTS))
    yield from _codex_databases()
    yield from _present(_claude_home(), (*_OF_CLAUDE, *_SHELL_SNAPSHOTS))
    yield from (path for variable in _NAMED_BY for path in _named_by(variable))
    yield from (folder / name for variable, name in _IN_FOLDER_NAMED_BY for folder in _named_by(variable))
    yield from map(Path, _OF_THE_SYSTEM)


def _present(folder: Path, names: Iterable[str]) -> list[Path]:
    """This runs for every turn and gate, and a `Path` costs more than a look at the disk."""
    return [folder / name for name in names if os.path.lexists(f"{folder}/{name}")]


def _codex_databases() -> Iterator[Path]:
    for folder in (codex_home(), *_named_by("CODEX_SQLITE_HOME")):
        yield from (path for path in folder.glob("*.sqlite*") if _CODEX_DATABASES.fullmatch(path.name))


def _settings_files() -> Iterator[Path]:
    yield from _present(Path.home(), _SETTINGS_IN_HOME)
    for folder in _settings_folders():
        yield from _present(folder, _SETTINGS_IN_SETTINGS)
    yield from (path for variable in _SETTINGS_NAMED_BY for path in _named_by(variable))
    yield codex_home() / "config.toml"
    yield _claude_home() / "settings.json"


def _settings_folders() -> list[Path]:
    return [Path.home() / ".config", Path.home() / "Library/Application Support", *_named_by("XDG_CONFIG_HOME")]


def _claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()


def _named_by(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry.startswith("/")]


def _holds_a_secret(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(_SECRET.search(file.read(MAX_SETTINGS_BYTES)))
    except OSError:  # what we cannot read, no sandbox of ours can
        return False
