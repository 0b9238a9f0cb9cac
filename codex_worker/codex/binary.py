"""The Codex program: finding it, and what it is started with."""

import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import anyio
import platformdirs

from codex_worker import processes
from codex_worker.clock import time_limit
from codex_worker.codex.account import login_works
from codex_worker.codex.child import NOWHERE
from codex_worker.codex.faults import CodexFault, Fault
from codex_worker.codex.protocol import Initialize, KeyLogin
from codex_worker.codex.wire import Connection, Json, connect
from codex_worker.errors import SetupError
from codex_worker.locks import in_turn
from codex_worker.text import one_line
from codex_worker.toml import toml

INSIDE_VARIABLE = "CODEX_WORKER_INSIDE"
KEY_VARIABLE = "CODEX_API_KEY"
ANSWER_SECONDS = 60
SECOND_LOOK_SECONDS = 3
OLDEST_VERSION = (0, 153)

UNUSED_FEATURES = dict.fromkeys(
    (
        *("apps", "plugins", "skill_mcp_dependency_install", "tool_suggest"),  # tools that no role was granted
        "hooks",  # they run outside the sandbox, in the worktree
        *("image_generation", "browser_use", "computer_use"),
        *("goals", "memories", "multi_agent_v2"),  # turns and agents that nobody asked for
        "sleep_tool",  # with which a worker waits for an answer that cannot come
        "unbounded_connection_retries",  # the run does the waiting, and says so
        "shell_snapshot",  # costs a login shell, and would bring its environment back
    ),
    False,
)

# What a Codex that started us left for its own commands.
_OF_A_PARENT = ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_SANDBOX", "CODEX_NETWORK_", "CODEX_PERMISSION_", "GIT_")
_VERSION = re.compile(r"^codex\S* ((\d+)\.(\d+)\.\d+\S*)", re.MULTILINE)
_INSTALL = "Install it with `npm install -g @openai/codex` or `pip install openai-codex-cli-bin`."


@dataclass(frozen=True)
class Codex:
    path: Path

    @classmethod
    def find(cls) -> Self:
        """The `codex` on PATH if it is new enough, else the one that came with this package."""
        found = shutil.which("codex")
        on_path = cls(Path(found).absolute()) if found else None
        if on_path and not on_path._is_too_old():
            return on_path
        try:
            from codex_cli_bin import bundled_codex_path

            return cls(bundled_codex_path())
        except (ImportError, FileNotFoundError) as error:
            cause = f"{on_path.path} is too old" if on_path else "Codex is not on PATH"
            raise SetupError(f"{cause}. {_INSTALL}") from error

    def _is_too_old(self) -> bool:
        argv = [str(self.path), "--version"]
        found = _VERSION.search(processes.ask(argv, cwd=NOWHERE, env=self.environment(), timeout=ANSWER_SECONDS))
        # A build from source calls itself 0.0.0.
        return found is not None and (0, 0) < (int(found[2]), int(found[3])) < OLDEST_VERSION

    def environment(self) -> dict[str, str]:
        """The environment of Codex itself, which needs the user's keys and proxies. Its commands get another."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_OF_A_PARENT)}
        # Codex starts programs in a worktree, outside the sandbox, where a relative entry would find a worker's.
        path = [entry for entry in os.get_exec_path() if Path(entry).is_absolute()]
        home = {"CODEX_HOME": str(codex_home())} if "CODEX_HOME" in kept else {}
        # There it would also run `git status` for its statistics, and with that a filter that a worker rewrote.
        no_repository = {"GIT_DIR": os.devnull}
        return kept | home | no_repository | {"PATH": os.pathsep.join(path), INSIDE_VARIABLE: "1"}

    def command(self, *words: str, settings: Mapping[str, object]) -> list[str]:
        """The argv of a subcommand, with `settings` on top of the user's config. Anyone can read an argv."""
        options = [word for key, value in settings.items() for word in ("-c", f"{key}={toml(value)}")]
        return [str(self.path), *words, *options]

    async def version(self) -> str:
        """Such as `0.173.0`."""
        with tempfile.TemporaryDirectory() as home:
            env = self.environment() | {"CODEX_HOME": home}
            done = await processes.run([str(self.path), "--version"], cwd=Path(home), env=env, timeout=ANSWER_SECONDS)
        if found := _VERSION.search(done.output):
            return found[1]
        raise SetupError(f"{self.path} does not answer as Codex does: {one_line(done.output)}. {_INSTALL}")

    @asynccontextmanager
    async def app_server(self, settings: Json, env: Mapping[str, str]) -> AsyncIterator[Connection]:
        """An app server that is ready for calls."""
        key = env.get(KEY_VARIABLE)
        if key:  # only `exec` reads it by itself; the user's saved login stays as it is
            settings = settings | {"cli_auth_credentials_store": "ephemeral"}
        async with connect(self.command("app-server", settings=settings), env=env) as server:
            await server.call("initialize", Initialize().sent())
            await server.send({"method": "initialized"})
            if key:
                await server.call("account/login/start", KeyLogin(api_key=key).sent())
            yield server

    @asynccontextmanager
    async def briefly(self) -> AsyncIterator[Connection]:
        """An app server for a few questions, outside any project."""
        settings = {"features": UNUSED_FEATURES}
        async with time_limit(ANSWER_SECONDS) as limit, self.app_server(settings, self.environment()) as server:
            yield server
        if limit.expired:
            raise CodexFault(Fault("timeout", f"Codex gave no answer in {ANSWER_SECONDS} s."))

    async def is_logged_in(self) -> bool:
        """A second look after a `login` fault, which a worker also gets when another one renews the token first.

        False only once the login is known to be lost: with no answer, as when the network is down, it is True.
        """
        async with in_turn(_login_lock()):  # two looks at once would race for the one refresh token themselves
            if await self._login_works():
                return True
            await anyio.sleep(SECOND_LOOK_SECONDS)  # the winner of a race may not have saved its token yet
            return await self._login_works()

    async def _login_works(self) -> bool:
        try:
            async with self.briefly() as server:
                return await login_works(server)
        except CodexFault as error:
            return error.fault.kind != "login"

    @property
    def typed(self) -> str:
        """What a person types to run it."""
        return "codex" if shutil.which("codex") == str(self.path) else str(self.path)


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


async def users_config(server: Connection) -> Json:
    """The config that Codex has outside any project."""
    return (await server.call("config/read", {})).get("config") or {}


def _login_lock() -> Path:
    return platformdirs.user_cache_path("codex-worker") / "login.lock"
