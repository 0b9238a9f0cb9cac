"""The one place that runs git, so that no setting, variable, hook or filter of the user's changes the result."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

import anyio

from codex_worker.errors import GitError, SetupError

MAX_FILE_BYTES = 50_000_000
# For our own worktrees: every file is checked out, and every edit is seen.
SEE_EVERY_FILE = (
    "core.sparseCheckout=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "diff.autoRefreshIndex=true",
)

_SETTINGS = (
    # Hooks and monitors can live in the tree, where a worker writes.
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    # A background gc fails on a half-made worktree.
    "gc.auto=0",
    "maintenance.auto=false",
    # git streams a larger file instead of loading it, diffs it as binary, and maps its pack a part at a time.
    f"core.bigFileThreshold={MAX_FILE_BYTES}",
    "core.packedGitWindowSize=8m",
    "core.packedGitLimit=128m",
    "core.quotePath=false",
    "core.safecrlf=false",
    "color.ui=false",
    "submodule.recurse=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    "log.showSignature=false",
)
# The GIT_* variables that reach git, by prefix. Dropping any other takes an `env` process in front of git.
_INHERITED = (
    # Who the user is, and where their config and git's own programs are.
    *("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES"),
    # How they reach a remote.
    *("GIT_SSH", "GIT_ASKPASS", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_"),
    # Often set by shells and editors, and without effect on the commands that we run.
    *("GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER", "GIT_MERGE_AUTOEDIT", "GIT_PS1_", "GIT_PYTHON_"),
)


@dataclass(frozen=True)
class Git:
    """git in `folder`. Output is decoded as file names are, so odd bytes in a path survive the round trip."""

    folder: Path
    settings: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)

    def configured(self, *settings: str, **env: str) -> Self:
        """The same git, with more `key=value` settings and more variables."""
        return replace(self, settings=self.settings + settings, env={**self.env, **env})

    @contextmanager
    def temporary_index(self) -> Iterator[Self]:
        """The same git, with an empty index that lasts as long as the block."""
        with tempfile.TemporaryDirectory() as folder:
            yield self.configured(GIT_INDEX_FILE=f"{folder}/index")

    async def __call__(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """What the command printed, less the last newline. It must succeed."""
        return _text(await self.raw(*args, input=input, env=env))

    async def raw(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        done = await self.attempt(*args, input=input, env=env)
        if done.returncode:
            raise failure(done)
        return done.stdout

    async def maybe(self, *args: str) -> str | None:
        """What the command printed, or None if it failed."""
        done = await self.attempt(*args)
        return None if done.returncode else _text(done.stdout)

    async def fields(self, *args: str, input: bytes = b"") -> list[str]:
        """The NUL-terminated fields of a command that was given `-z`."""
        return os.fsdecode(await self.raw(*args, input=input)).split("\0")[:-1]

    async def attempt(
        self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        return await anyio.to_thread.run_sync(partial(self.blocking, *args, input=input, env=env))

    async def interruptible(self, *args: str, input: bytes = b"") -> str:
        """Run a command that may wait for a person or a network, and kill it if we are cancelled.

        Every other command runs to its end, as it may be writing the user's files.
        """
        process = self.start(*args)
        try:
            output, errors = await anyio.to_thread.run_sync(process.communicate, input, abandon_on_cancel=True)
        except anyio.get_cancelled_exc_class():
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
                os.killpg(process.pid, signal.SIGKILL)
            raise
        if process.returncode:
            raise failure(subprocess.CompletedProcess(args, process.returncode, output, errors))
        return _text(output)

    def blocking(
        self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        process = self.start(*args, env=env)
        output, errors = process.communicate(input)
        return subprocess.CompletedProcess(args, process.returncode, output, errors)

    def start(self, *args: str, env: Mapping[str, str] | None = None) -> "subprocess.Popen[bytes]":
        try:
            import git  # GitPython runs `git version` as it is imported
        except ImportError as error:
            raise SetupError("git is not on PATH. Install git 2.38 or later.") from error
        if not self.folder.is_dir():  # GitPython would fall back to our own working directory
            raise GitError(f"The folder {self.folder} is gone. Restore it and run again.")
        own = {**self.env, **(env or {}), "GIT_TERMINAL_PROMPT": "0"}
        settings = [word for setting in _SETTINGS + self.settings for word in ("-c", setting)]
        handle = git.Git(self.folder).execute(
            [*_without_foreign_variables(own), "git", *settings, *args],
            as_process=True,
            istream=subprocess.PIPE,
            env=own,
            start_new_session=True,  # Ctrl-C must not stop git halfway through the user's files
        )
        process, handle.proc = handle.proc, None  # or the handle kills git as it is collected
        assert process
        return process


class CommandFailed(GitError):
    def __init__(self, command: str, said: str) -> None:
        super().__init__(command, said)
        self.command = command
        self.said = said

    def __str__(self) -> str:
        return f"git {self.command} failed: {self.said[-500:]}\nFix that and run again; no work is lost."


def failure(done: subprocess.CompletedProcess[bytes]) -> CommandFailed:
    return CommandFailed(done.args[0], done.stderr.decode(errors="replace").strip())


def nul_terminated(fields: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(field) + b"\0" for field in fields)


def literal_pathspecs(paths: Iterable[str]) -> list[str]:
    """Pathspecs that match these paths alone, whatever characters they hold."""
    return [f":(literal){path}" for path in paths]


def literal_pattern(path: str) -> str:
    """A gitignore pattern that matches this path alone."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path)


def _without_foreign_variables(own: Mapping[str, str]) -> list[str]:
    """What to put before `git` so that it sees no GIT_* variable but ours. GitPython can only add variables."""
    foreign = [name for name in os.environ if name.startswith("GIT_") and not name.startswith(_INHERITED)]
    unset = [f"-u{name}" for name in foreign if name not in own]
    return ["env", *unset] if unset else []


def _text(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")
