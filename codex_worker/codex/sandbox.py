"""The sandbox policy, written once for workers, gates and set-up."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from codex_worker import processes
from codex_worker.codex import quirks
from codex_worker.codex.binary import ANSWER_SECONDS, INSIDE_VARIABLE, Codex
from codex_worker.codex.child import NOWHERE
from codex_worker.codex.credentials import credential_stores
from codex_worker.codex.hiding import paths_to_deny
from codex_worker.codex.remedies import inside_another_sandbox, sandbox_remedy
from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.text import one_line, valid_unicode
from codex_worker.toml import toml

Mode = Literal["workspace-write", "read-only", "danger-full-access"]

PROFILE = "codex-worker"

_NOTHING = Path("/nonexistent/codex-worker")
# Read by Codex itself, or by a wrapper or shim that stands for it on PATH.
_STEERS_CODEX = re.compile(
    r"(CODEX|OPENAI|LD|DYLD|NODE|XDG|GIT|SSL|RUST|MISE|ASDF)_.*|PYTHON.*|.*_PROXY|TMPDIR|(BASH_)?ENV", re.IGNORECASE
)
_BEHIND_THE_PROXY = f"""
[ "$CODEX_NETWORK_PROXY_ACTIVE" = 1 ] || {{ echo "the sandbox has no network proxy" >&2; exit 125; }}
. {shlex.quote(str(quirks.STARTUP_SCRIPT))}
exec "$@"
"""


@dataclass(frozen=True)
class Sandbox:
    """Where a piece of untrusted code runs, and all that it gets."""

    folder: Path
    """The working directory; writable unless the mode is read-only."""
    env: dict[str, str] = field(default_factory=dict)
    """The whole environment of its commands. Nothing is inherited."""
    writable: tuple[Path, ...] = ()
    network: bool | tuple[str, ...] = False
    """False leaves it a loopback of its own; domains are let through; True is the host's whole network."""
    mode: Mode = "workspace-write"
    hidden: tuple[Path, ...] = ()
    """What it may not read, besides the user's stores of credentials."""
    readable: tuple[Path, ...] = ()
    """What it may read all the same. A path that one of its variables names is readable too."""

    @property
    def proxied(self) -> bool:
        """Whether Codex's proxy is all that stands between it and the network."""
        return self.mode != "danger-full-access" and self.network is not True

    @property
    def variables(self) -> dict[str, str]:
        startup = quirks.behind_the_proxy(lets_domains_through=bool(self.network)) if self.proxied else {}
        env = quirks.with_temporary_folder(self.env)
        env = quirks.with_hidden_settings(env, self.folder, self.denied)
        return startup | env | {INSIDE_VARIABLE: "1"}

    def denied(self) -> list[Path]:
        """The files and folders that it cannot read."""
        if self.mode == "danger-full-access":
            return []
        entries = (entry for value in self.env.values() for entry in value.split(os.pathsep))
        named = [Path(entry) for entry in entries if entry.startswith("/")]
        private = (*credential_stores(), *self.hidden)
        return paths_to_deny(private, granted=self.readable, needed=(self.folder, *self.writable, *named))


def policy(sandbox: Sandbox) -> dict[str, Any]:
    """The settings of Codex that hold commands to `sandbox`."""
    domains = sandbox.network if isinstance(sandbox.network, tuple) else ()
    variables = sandbox.variables
    return {
        **_permissions(sandbox),
        "features": {
            "network_proxy": {
                "enabled": sandbox.proxied,
                "allow_local_binding": True,
                "dangerously_allow_all_unix_sockets": False,
                "domains": dict.fromkeys(domains, "allow"),
                **quirks.own_sockets(sandbox.env),
            }
        },
        "shell_environment_policy": {
            "inherit": "all",
            "ignore_default_excludes": True,
            "exclude": [],
            "set": variables,
            "include_only": [*variables, processes.MARK_VARIABLE],
        },
        "allow_login_shell": False,
        "projects": distrust(sandbox.folder),
    }


def take_inheritable(settings: dict[str, Any], own: dict[str, str]) -> dict[str, str]:
    """Remove from a `policy`, and return, the variables that its commands can inherit from Codex instead.

    That keeps secrets out of arguments and files. Codex runs outside the sandbox with the environment `own`, so it
    gets none that could steer it, nor a path, which may lead to a worker's files.
    """
    variables: dict[str, str] = settings["shell_environment_policy"]["set"]
    movable = [
        name
        for name, value in variables.items()
        if own.get(name) == value or not (name in own or _STEERS_CODEX.fullmatch(name) or value.startswith("/"))
    ]
    return {name: variables.pop(name) for name in movable}


def distrust(folder: Path) -> dict[str, Any]:
    """The `projects` table under which Codex neither reads the folder's `.codex/` nor saves trust in it."""
    return {str(path): {"trust_level": "untrusted"} for path in (folder, folder.resolve())}


def _permissions(sandbox: Sandbox) -> dict[str, Any]:
    if sandbox.mode == "danger-full-access":
        return {"default_permissions": ":danger-full-access"}
    own = [sandbox.folder] if sandbox.mode == "workspace-write" else []
    filesystem = {":root": "read", **{str(path): "write" for path in (*own, *sandbox.writable)}}
    # Codex runs a command that the user once chose to "always allow" outside the sandbox, unless something is denied.
    for path in sandbox.denied() or [_NOTHING]:
        filesystem[_as_pattern(path)] = "deny"
    # With the network off, Codex also forbids loopback and the socket pair that wakes an event loop.
    profile = {"filesystem": filesystem, "network": {"enabled": True}}
    return {"default_permissions": PROFILE, "permissions": {PROFILE: profile}}


def _as_pattern(path: Path) -> str:
    """Codex takes a denied path with a wildcard for a glob, in which `?` matches each character that is special."""
    name = str(path)
    if valid_unicode(name) != name:
        raise SetupError(
            f"{valid_unicode(name)} is private, and Codex cannot hide a path that is not UTF-8. "
            "Rename it, or grant it with `readable`."
        )
    if set("*?[]").isdisjoint(name):
        return name
    return re.sub(r"[][*{}\\]", "?", name)


async def run_sandboxed(
    codex: Codex,
    sandbox: Sandbox,
    command: str,
    *,
    timeout: float | None,
    on_output: Callable[[bytes], object] | None = None,
) -> processes.Finished:
    """Run a shell command in `sandbox`. Neither the user's Codex config nor the worktree's has a say."""
    argv = ["/bin/sh", "-c", command]
    if sandbox.mode == "danger-full-access":
        return await processes.run(
            argv, cwd=sandbox.folder, env=sandbox.variables, timeout=timeout, on_output=on_output
        )
    if sandbox.proxied:
        argv = ["/bin/sh", "-c", _BEHIND_THE_PROXY, "sh", *argv]
    with tempfile.TemporaryDirectory(prefix="codex-worker-") as home:
        settings, env = policy(sandbox), codex.environment() | {"CODEX_HOME": home, "TMPDIR": f"{home}/tmp"}
        env |= take_inheritable(settings, env)  # the folder outlives a `kill -9`
        lines = (f"{key} = {toml(value)}\n" for key, value in settings.items())
        Path(home, "config.toml").write_text("".join(lines), encoding="utf-8")
        # Codex starts its output with a warning when its home lies in its temporary folder.
        Path(home, "tmp").mkdir()
        return await processes.run(
            [str(codex.path), "sandbox", "--permission-profile", PROFILE, "--cd", str(sandbox.folder), "--", *argv],
            cwd=NOWHERE,
            env=env,
            timeout=timeout,
            on_output=on_output,
        )


async def require_sandbox(codex: Codex, config: Config | None = None) -> None:
    """Refuse to go on unless a command is really held to its folder and behind the proxy, or `config` waives that."""
    if config and config.sandbox == "container":
        return
    with tempfile.TemporaryDirectory(prefix="codex-worker-") as name:
        inside, outside = Path(name, "inside"), Path(name, "outside")
        inside.mkdir()
        probe = f": > written; : > {shlex.quote(str(outside))}"
        done = await run_sandboxed(codex, Sandbox(inside), probe, timeout=ANSWER_SECONDS)
        if outside.exists():
            cause = "a command wrote outside its folder"
        elif not (inside / "written").exists():
            cause = one_line(done.output[-400:], 400) or "it ran no command"
        else:
            return
    message = f"Codex's sandbox does not work here: {cause.rstrip('.')}. {sandbox_remedy(done.output)}"
    raise SetupError(inside_another_sandbox() or message)
