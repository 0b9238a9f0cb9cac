"""What common programs need in order to behave in the sandbox as they do outside it."""

import json
import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path

_SHELL = Path(__file__).with_name("shell")
STARTUP_SCRIPT = _SHELL / ".zshenv"
_READ_BY_YARN = (".npmrc", ".yarnrc", ".yarnrc.yml")


def with_temporary_folder(env: dict[str, str]) -> dict[str, str]:
    """`env`, with its TMPDIR made known to the programs that ignore that variable."""
    folder = env.get("TMPDIR")
    if folder is None:
        return env
    env = {"TMPPREFIX": f"{folder}/zsh"} | env  # for here-documents
    if sys.platform == "darwin":
        env = {"xcrun_db": f"{folder}/xcrun_db"} | env  # the cache of /usr/bin/git, cc and python3
        env["PATH"] = f"{_SHELL / 'macos'}{os.pathsep}{env.get('PATH', os.defpath)}"
    return env


def with_hidden_settings(env: dict[str, str], folder: Path, denied: Callable[[], Collection[Path]]) -> dict[str, str]:
    """`env`, with what keeps Yarn from stopping at a `denied` settings file above `folder`."""
    candidates = (parent / name for parent in folder.parents for name in _READ_BY_YARN)
    hidden = [str(path) for path in candidates if os.path.lexists(path) and Path(os.path.realpath(path)) in denied()]
    if not hidden:
        return env
    preload = f"--require {json.dumps(str(_SHELL / 'hidden-settings.cjs'), ensure_ascii=False)}"
    options = f"{preload} {env.get('NODE_OPTIONS', '')}".strip()
    return env | {"NODE_OPTIONS": options, "CODEX_WORKER_HIDDEN_SETTINGS": "\n".join(hidden)}


def behind_the_proxy(*, lets_domains_through: bool) -> dict[str, str]:
    """The variables that have a worker's shell run `STARTUP_SCRIPT`."""
    return {
        "ZDOTDIR": str(_SHELL),
        "BASH_ENV": str(STARTUP_SCRIPT),
        "CODEX_WORKER_PROXY": "open" if lets_domains_through else "closed",
    }


def own_sockets(env: dict[str, str]) -> dict[str, object]:
    """The proxy's setting that allows Unix sockets in TMPDIR. On Linux, Codex can allow only all of them or none."""
    if sys.platform == "darwin" and "TMPDIR" in env:
        return {"unix_sockets": {env["TMPDIR"]: "allow"}}
    return {}
