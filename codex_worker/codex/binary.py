"""The Codex program: finding it, and what it is started with."""

import json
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
from codex_worker.codex.faults import CodexFault
from codex_worker.codex.wire import connect
from codex_worker.errors import SetupError
from codex_worker.text import one_line

INSIDE_VARIABLE = "CODEX_WORKER_INSIDE"
ANSWER_SECONDS = 60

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
        # Codex runs outside the sandbox with a worktree as its folder, where a relative entry would find its programs.
        path = [entry for entry in os.get_exec_path() if Path(entry).is_absolute()]
        return kept | {"PATH": os.pathsep.join(path), INSIDE_VARIABLE: "1"}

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
        argv = self.command("app-server", settings={"features.plugins": False, "features.apps": False})
        try:
            with anyio.fail_after(ANSWER_SECONDS):
                async with connect(argv, cwd=Path("/"), env=self.environment()) as server:
                    await server.call("initialize", {"clientInfo": {"name": "codex_worker", "version": "0"}})
                    answer = await server.call("account/read", {})
        except (CodexFault, TimeoutError) as error:
            cause = str(error) or f"no answer in {ANSWER_SECONDS} s"
            raise SetupError(f"Codex does not start: {one_line(cause, 400)} Run `codex doctor`.") from error
        if answer.get("requiresOpenaiAuth") and not answer.get("account"):
            program = "codex" if shutil.which("codex") else self.path
            raise SetupError(f"Codex is logged out. Run `{program} login`.")


def resume_command(codex: Codex, thread: str, folder: Path) -> list[str]:
    """What a person types to go on with `thread` by hand."""
    program = "codex" if shutil.which("codex") == str(codex.path) else str(codex.path)
    return [program, "resume", "--cd", str(folder), "--sandbox", "workspace-write", thread]


def toml(value: object) -> str:
    """`value` as TOML on one line. For all but tables, that is JSON."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
