"""One backend, one scratch worktree and a scripted model: all that a test of a turn needs."""

import json
import os
import subprocess
import sys
import tomllib
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from codex_worker.codex import (
    Activity,
    Backend,
    ResolvedRole,
    Roles,
    Sandbox,
    Session,
    Signal,
    TurnResult,
    Worker,
    take_turn,
)
from codex_worker.config import Config
from codex_worker.testing.model import ScriptedModel
from codex_worker.testing.script import Seen, Turn

PROMPT = "Do the task at hand."
INSTRUCTIONS = "Begin with AGENTS_SUMMARY, after you ran:\n\n```sh\ncat AGENTS.md; echo HASH:$((1234 * 10001))\n```\n"
HASH = "12341234"
NOTES_SERVER = Path(__file__).with_name("notes_server.py")


class Bench:
    """The environment must already point Codex at `model`, whose config is at `codex_config`."""

    def __init__(self, root: Path, backend: Backend, model: ScriptedModel, codex_config: Path) -> None:
        self.root, self.backend, self.model, self.codex_config = root, backend, model, codex_config
        self.checkout = root / "my checkout"
        self.signals: list[Signal] = []
        self.checkout.mkdir()
        (self.checkout / "AGENTS.md").write_text("Be careful.\n")
        for arguments in ("init -q", "add .", "-c user.name=T -c user.email=t@example.invalid commit -qm start"):
            subprocess.run(["git", *arguments.split()], cwd=self.checkout, check=True)
        self.sandbox = self.another_sandbox("作業 1")

    def another_sandbox(self, name: str) -> Sandbox:
        folder, private = self.root / name, self.root / f"{name}.private"
        subprocess.run(["git", "worktree", "add", "-q", "--detach", folder], cwd=self.checkout, check=True)
        private.mkdir()
        return Sandbox(folder, {"PATH": os.environ["PATH"], "HOME": str(private), "TMPDIR": str(private)}, (private,))

    def role(self, toml: str) -> ResolvedRole:
        """The role with these keys. `{notes}` stands for the keys that start a small MCP server."""
        notes = f"command = '{sys.executable}'\nargs = ['-IS', '{NOTES_SERVER}']"
        config = Config.model_validate({"roles": {"it": tomllib.loads(toml.replace("{notes}", notes))}})
        return Roles.load(self.checkout, config).get("it")

    def configure_codex(self, *, keys: str = "", tables: str = "") -> None:
        """Add to the user's own Codex config."""
        self.codex_config.write_text(f"{keys}\n{self.codex_config.read_text()}\n{tables}\n")

    def session(self, **worker: Any) -> AbstractAsyncContextManager[Session]:
        return self.backend.session(replace(Worker(self.sandbox, ResolvedRole(), INSTRUCTIONS), **worker))

    async def take(self, session: Session, turn: Turn, **options: Any) -> TurnResult:
        self.model.script[PROMPT] = [turn]
        usual: dict[str, Any] = {"timeout": 120, "stall_timeout": 60, "on_signal": self.signals.append}
        return await take_turn(session, PROMPT, **usual | options)

    async def play(self, turn: Turn, **worker: Any) -> TurnResult:
        """One turn, in a session of its own."""
        async with self.session(**worker) as session:
            return await self.take(session, turn)

    @property
    def seen(self) -> Seen:
        return self.model.turns(PROMPT)[-1]

    def activity(self, kind: str) -> str:
        return "\n".join(signal.text for signal in self.signals if isinstance(signal, Activity) and signal.kind == kind)

    def saved_threads(self) -> list[Path]:
        """Those that the user finds in their Codex history."""
        return list(self.codex_config.parent.glob("sessions/**/*.jsonl"))

    def running(self) -> list[str]:
        """The command line of each process that works in a folder of this bench."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.cwd()).is_relative_to(self.root):
                    found.append(" ".join(process.cmdline()))
        return found


def call(tool: str, **arguments: object) -> str:
    """JavaScript for `Turn.js` that calls an MCP tool, such as `notes__where`, or prints that it is refused."""
    return f"try {{ text(await tools.mcp__{tool}({json.dumps(arguments)})) }} catch {{ text('REFUSED {tool}') }}\n"
