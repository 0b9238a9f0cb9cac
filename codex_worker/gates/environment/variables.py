"""Which of the user's environment variables reach untrusted code. What is not listed here does not."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from codex_worker.toolchains import TOOLCHAINS
from codex_worker.toolchains.base import Variables
from codex_worker.toolchains.site import without_logins

_COMMON = Variables(
    passed="""PATH LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME LOCALE_ARCHIVE TZ TZDIR
        USER LOGNAME SHELL SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE NIX_SSL_CERT_FILE
        CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
        SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET NIX_CFLAGS_COMPILE NIX_LDFLAGS DOTNET_ROOT""",
    folders={"ASDF_DATA_DIR": [".asdf"], "MISE_CONFIG_DIR": [".config/mise"], "MISE_DATA_DIR": [".local/share/mise"]},
    fixed={"CHECKPOINT_DISABLE": "1", "DO_NOT_TRACK": "1"},
    mirrors="HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy GIT_SSL_CAINFO",
)
_ALL = [_COMMON, *(toolchain.variables for toolchain in TOOLCHAINS)]

HARMLESS = [name for each in _ALL for name in each.passed.split()]
FOR_DOWNLOADS = [name for each in _ALL for name in each.mirrors.split()]
LOGIN_FILES = [f"~/{name}" for each in _ALL for name in each.logins]
QUIET = {name: value for each in _ALL for name, value in each.fixed.items()}

_TOOL_FOLDERS = {name: places for each in _ALL for name, places in each.folders.items()}
_DOWNLOADED = {name: places for each in _ALL for name, places in each.downloaded.items()}
_DOWNLOAD_SETTINGS = {name: places for each in _ALL for name, places in each.settings.items()}
_CHOSEN_VERSION = re.compile(r"(ASDF|MISE)_[A-Z0-9_]+_VERSION")


def toolchain(*, browsers: bool) -> dict[str, str]:
    """What it takes to find and run the user's tools, and perhaps the browsers that those have downloaded."""
    names = [*HARMLESS, *filter(_CHOSEN_VERSION.fullmatch, sorted(os.environ))]
    return {"PATH": os.defpath} | _passed(names) | _located(_TOOL_FOLDERS | (_DOWNLOADED if browsers else {}))


def mirrors() -> dict[str, str]:
    """The user's mirrors and proxies."""
    return {name: without_logins(value) for name, value in _passed(FOR_DOWNLOADS).items()}


def download_settings() -> dict[str, str]:
    """The files that hold the user's registries and logins, by the variable that names each."""
    return _located(_DOWNLOAD_SETTINGS)


def requested(env: dict[str, str] | list[str]) -> dict[str, str]:
    """The variables that a config's `env` sets or passes through."""
    return dict(env) if isinstance(env, dict) else _passed(env)


def _passed(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _located(defaults: dict[str, list[str]]) -> dict[str, str]:
    places = ((name, Path.home() / place) for name, places in defaults.items() for place in reversed(places))
    return {name: str(path) for name, path in places if path.exists()} | _passed(defaults)
