"""Which of the user's environment variables reach untrusted code. What is not listed here does not."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

HARMLESS = """
    PATH LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME LOCALE_ARCHIVE TZ TZDIR USER LOGNAME
    SHELL SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS NIX_SSL_CERT_FILE
    CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
    SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET NIX_CFLAGS_COMPILE NIX_LDFLAGS JAVA_HOME DOTNET_ROOT ANDROID_HOME
    PYTHONPATH PYTHONUTF8 PYENV_VERSION CONDA_PREFIX CONDA_EXE NODE_PATH NODE_OPTIONS NODENV_VERSION RBENV_VERSION
    GEM_HOME GEM_PATH RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL RUSTFLAGS GOROOT GOFLAGS GOTOOLCHAIN GOEXPERIMENT CGO_ENABLED
    CGO_CFLAGS CGO_CPPFLAGS CGO_CXXFLAGS CGO_LDFLAGS
""".split()  # noqa: SIM905
_CHOSEN_VERSION = re.compile(r"(ASDF|MISE)_[A-Z0-9_]+_VERSION")

# Tools that look for themselves under HOME must be told where they are, as HOME moves.
_TOOL_FOLDERS = {
    "ASDF_DATA_DIR": [".asdf"],
    "CARGO_HOME": [".cargo"],
    "COREPACK_HOME": [".cache/node/corepack"],
    "FNM_DIR": [".local/share/fnm", ".fnm"],
    "GOENV_ROOT": [".goenv"],
    "MISE_CONFIG_DIR": [".config/mise"],
    "MISE_DATA_DIR": [".local/share/mise"],
    "NODENV_ROOT": [".nodenv"],
    "NVM_DIR": [".nvm", ".config/nvm"],
    "PYENV_ROOT": [".pyenv"],
    "PYTHONUSERBASE": [".local"],
    "RBENV_ROOT": [".rbenv"],
    "RUSTUP_HOME": [".rustup"],
    "SDKMAN_DIR": [".sdkman"],
    "UV_PYTHON_INSTALL_DIR": [".local/share/uv/python"],
    "VOLTA_HOME": [".volta"],
}
_BROWSERS = {
    "CYPRESS_CACHE_FOLDER": [".cache/Cypress", "Library/Caches/Cypress"],
    "PLAYWRIGHT_BROWSERS_PATH": [".cache/ms-playwright", "Library/Caches/ms-playwright"],
    "PUPPETEER_CACHE_DIR": [".cache/puppeteer"],
}

# Codex ends a worker's whole command when anything in it calls a blocked host, as a check for updates does.
QUIET = {
    **dict.fromkeys(("CHECKPOINT_DISABLE", "DO_NOT_TRACK", "NEXT_TELEMETRY_DISABLED", "NO_UPDATE_NOTIFIER"), "1"),
    **dict.fromkeys(("PIP_DISABLE_PIP_VERSION_CHECK", "TURBO_NO_UPDATE_NOTIFIER"), "1"),
    **dict.fromkeys(("npm_config_update_notifier", "npm_config_audit", "pnpm_config_update_notifier"), "false"),
}

FOR_DOWNLOADS = """
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy GIT_SSL_CAINFO
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX PIP_TRUSTED_HOST PIP_CERT
    UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS UV_NATIVE_TLS UV_OFFLINE
    NPM_CONFIG_REGISTRY npm_config_registry YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY COREPACK_INTEGRITY_KEYS
    CARGO_HTTP_CAINFO
""".split()  # noqa: SIM905
_DOWNLOAD_SETTINGS = {
    "NPM_CONFIG_USERCONFIG": [".npmrc"],
    "PIP_CONFIG_FILE": [".config/pip/pip.conf", "Library/Application Support/pip/pip.conf", ".pip/pip.conf"],
}
_LOGIN_IN_ADDRESS = re.compile(r"(?:^|(?<=//))[^/\s]+@")


def toolchain(*, browsers: bool) -> dict[str, str]:
    """What it takes to find and run the user's tools, and the browsers that their test runners have downloaded."""
    names = [*HARMLESS, *filter(_CHOSEN_VERSION.fullmatch, sorted(os.environ))]
    return {"PATH": os.defpath} | _passed(names) | _located(_TOOL_FOLDERS | (_BROWSERS if browsers else {}))


def downloads() -> dict[str, str]:
    """The user's mirrors and proxies."""
    mirrors = {name: without_logins(value) for name, value in _passed(FOR_DOWNLOADS).items()}
    return mirrors | _located(_DOWNLOAD_SETTINGS)


def without_logins(addresses: str) -> str:
    """A private index stays named, or its packages would be sought in the public one."""
    return _LOGIN_IN_ADDRESS.sub("", addresses)


def requested(env: dict[str, str] | list[str]) -> dict[str, str]:
    """The variables that a config's `env` sets or passes through."""
    return dict(env) if isinstance(env, dict) else _passed(env)


def _passed(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _located(defaults: dict[str, list[str]]) -> dict[str, str]:
    places = ((name, Path.home() / place) for name, places in defaults.items() for place in reversed(places))
    return {name: str(path) for name, path in places if path.exists()} | _passed(defaults)
