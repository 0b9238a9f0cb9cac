"""The Codex program: finding it, and what it is started with."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import anyio

from codex_worker import processes
from codex_worker.codex.faults import CodexFault, Fault
from codex_worker.codex.protocol import Initialize
from codex_worker.codex.wire import Json, connect
from codex_worker.errors import SetupError
from codex_worker.text import one_line
from codex_worker.toml import toml

INSIDE_VARIABLE = "CODEX_WORKER_INSIDE"
KEY_VARIABLE = "CODEX_API_KEY"
ANSWER_SECONDS = 60

UNUSED_FEATURES = dict.fromkeys(
    (
        *("apps", "plugins", "skill_mcp_dependency_install", "tool_suggest"),  # tools that no role was granted
        "hooks",  # they run outside the sandbox, in the worktree
        *("goals", "memories"),  # turns and agents that nobody asked for
        "shell_snapshot",  # costs a login shell, and would bring its environment back
    ),
    False,
)

# What a Codex that started us left for its own commands.
_OF_A_PARENT = ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_SANDBOX", "CODEX_NETWORK_", "CODEX_PERMISSION_", "GIT_")
_INSTALL = "Install it with `npm install -g @openai/codex` or `pip install openai-codex-cli-bin`."


@dataclass(frozen=True)
class Codex:
    path: Path

    @classmethod
    def find(cls) -> Self:
        """The `codex` on PATH, else the one that came with this package."""
        if found := shutil.which("codex"):
            return cls(Path(found).absolute())
        try:
            from codex_cli_bin import bundled_codex_path

            return cls(bundled_codex_path())
        except (ImportError, FileNotFoundError) as error:
            raise SetupError(f"Codex is not on PATH. {_INSTALL}") from error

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
        if found := re.search(r"^codex\S* (\d+\.\d+\.\d+\S*)", done.output, re.MULTILINE):
            return found[1]
        raise SetupError(f"{self.path} does not answer as Codex does: {one_line(done.output)}. {_INSTALL}")

    async def require_login(self) -> None:
        """Refuse a Codex that is logged out, unless its model provider needs no OpenAI account."""
        try:
            # With a broken config, Codex falls back to its defaults and would only seem logged out.
            _, answer = await self._ask("config/read", "account/read")
        except CodexFault as error:
            raise SetupError(f"Codex does not start. {one_line(str(error), 600)} Run `{self.typed} doctor`.") from error
        if answer.get("requiresOpenaiAuth") and not (answer.get("account") or os.environ.get(KEY_VARIABLE)):
            raise SetupError(f"Codex is logged out. Run `{self.typed} login`, or set {KEY_VARIABLE}.")

    async def users_config(self) -> Json:
        """The config that Codex has outside any project."""
        (answer,) = await self._ask("config/read")
        return answer.get("config") or {}

    async def _ask(self, *methods: str) -> list[Json]:
        argv = self.command("app-server", settings={"features": UNUSED_FEATURES})
        with anyio.move_on_after(ANSWER_SECONDS):
            async with connect(argv, env=self.environment()) as server:
                await server.call("initialize", Initialize().sent())
                return [await server.call(method, {}) for method in methods]
        raise CodexFault(Fault("timeout", f"Codex gave no answer in {ANSWER_SECONDS} s."))

    @property
    def typed(self) -> str:
        """What a person types to run it."""
        return "codex" if shutil.which("codex") == str(self.path) else str(self.path)


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def resume_command(codex: Codex, thread: str, folder: Path) -> list[str]:
    """What a person types to go on with `thread` by hand."""
    return [codex.typed, "resume", "--cd", str(folder), "--sandbox", "workspace-write", thread]
