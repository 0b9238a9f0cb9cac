"""The Claude Code program: finding it, and one headless, read-only review."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from codex_worker import processes
from codex_worker.codex.faults import Fault
from codex_worker.errors import SetupError
from codex_worker.review.answers import Reply, answer_schema
from codex_worker.text import one_line
from codex_worker.values import Usage, Value

FOR_SKILLS = (2, 1, 30)
FOR_REVIEW = (2, 1, 248)  # the first with --restricted
ANSWER_SECONDS = 30

_HEADLESS = ("--print", "--output-format", "json", "--no-session-persistence")
_READ_ONLY = ("--tools", "Read,Grep,Glob", "--permission-mode", "dontAsk")
# No hook, MCP server, skill or CLAUDE.md is loaded, and no file outside the working directory is read.
_UNCONFIGURED = ("--safe-mode", "--restricted", "--strict-mcp-config")
_PASSING_ERROR = re.compile(
    r"API Error:? \(?(429|5\d\d)|overloaded|connection error|unable to connect"
    r"|rate.limit|limit reached|hit your [\w ]*limit",
    re.IGNORECASE,
)
_INSTALL = "Install it with `npm install -g @anthropic-ai/claude-code`."


class _Tokens(Value):
    input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0
    output_tokens: int = 0

    def usage(self) -> Usage:
        fresh, cached = self.input_tokens + self.cache_creation_input_tokens, self.cache_read_input_tokens
        return Usage(input=fresh + cached, cached=cached, output=self.output_tokens)


class _Result(Value):
    """Its `subtype` is `success` even for prose and for an error of the API."""

    is_error: bool
    usage: _Tokens
    result: str = ""
    errors: list[str] = []
    structured_output: object = None


@dataclass(frozen=True)
class Claude:
    path: Path
    version: str

    @classmethod
    def find(cls, at_least: tuple[int, ...]) -> Self:
        if not (found := shutil.which("claude")):
            raise SetupError(f"Claude Code (`claude`) is not on PATH. {_INSTALL}")
        path = Path(found).absolute()
        said = _ask(path, "--version")
        if not (version := re.search(r"^(\d+)\.(\d+)\.(\d+)", said, re.MULTILINE)):
            raise SetupError(f"{path} does not answer as Claude Code does: {one_line(said)}. {_INSTALL}")
        if tuple(map(int, version.groups())) < at_least:
            needed = ".".join(map(str, at_least))
            raise SetupError(f"Claude Code {version[0]} is too old: {needed} or later is needed. Run `claude update`.")
        return cls(path, version[0])

    @classmethod
    def for_review(cls) -> Self:
        """One that is new enough, and has a login, a key or another provider. Only a review shows that those work."""
        claude = cls.find(FOR_REVIEW)
        if re.search(r'"loggedIn":\s*false', _ask(claude.path, "auth", "status")):
            raise SetupError("Claude Code is logged out. Run `claude auth login`, or set ANTHROPIC_API_KEY.")
        return claude

    async def review(self, folder: Path, prompt: str, reply: Reply, *, model: str | None, effort: str | None) -> None:
        argv = self._review_command(model, effort)
        prompt_bytes = prompt.encode(errors="replace")
        done = await processes.run(argv, cwd=folder, env=os.environ, input=prompt_bytes, separate_errors=True)
        try:
            result = _Result.model_validate_json(done.output)
        except ValidationError:
            reply.failure = f"Claude Code exited with status {done.status}: {done.errors or done.output}"
            return
        reply.answer, reply.usage = result.structured_output, result.usage.usage()
        if done.status or result.is_error:
            reply.failure = f"Claude Code failed: {result.result or ' '.join(result.errors) or done.errors}"
            if _PASSING_ERROR.search(reply.failure):
                reply.fault = Fault("outage", one_line(reply.failure, 500))
        elif reply.answer is None:
            reply.failure = f"Claude Code answered in prose: {result.result}"

    def _review_command(self, model: str | None, effort: str | None) -> list[str]:
        argv = [str(self.path), *_HEADLESS, *_READ_ONLY, *_UNCONFIGURED, "--json-schema", json.dumps(answer_schema())]
        if model:
            argv.append(f"--model={model}")
        if effort:
            argv.append(f"--effort={effort}")
        # --restricted skips the user's own settings too, where their provider, key helper and model may be.
        if (settings := claude_home() / "settings.json").is_file():
            argv.append(f"--settings={settings}")
        return argv


def _ask(path: Path, *words: str) -> str:
    """What it prints outside any project, or why it did not answer."""
    try:
        done = subprocess.run([path, *words], cwd="/", input=b"", capture_output=True, timeout=ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stdout + done.stderr).decode(errors="replace")


def claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()
