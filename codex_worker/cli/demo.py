"""`codex-worker demo`: an ordinary run, in a scratch project and a scratch HOME, against a scripted model."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio

from codex_worker.cli.run import start
from codex_worker.cli.views.output import say
from codex_worker.codex.remedies import SYSTEM_VARIABLES
from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.repo.files import remove
from codex_worker.repo.git import Git
from codex_worker.repo.repository import Repository
from codex_worker.testing import ScriptedModel
from codex_worker.testing.demo import HELD_TASK, project_files, script

INTRODUCTION = """\
This demo needs no account and no network: the model is scripted.
Codex, its sandbox, git and the tests are real. It is a night in miniature:
  T2 stops half way, and is told to finish.
  T3 hands in code that fails its test, and is sent back.
  T5 meets a flaky test, and is not blamed.
  T6 edits CI, so a person must approve it. T7 is built on it meanwhile.

$ codex-worker run"""
ONLY_REVIEWS_LEFT = 3
_GIT_CONFIG = "[user]\nname = codex-worker demo\nemail = demo@example.invalid\n"
_KEPT_VARIABLES = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "COLORTERM", "NO_COLOR", "LD_LIBRARY_PATH")


def run_demo(keep: Path | None) -> int:
    files = project_files(sandbox=_users_sandbox())
    with tempfile.TemporaryDirectory(prefix="codex-worker-demo-") as folder, ScriptedModel(script()) as model:
        scratch = Path(folder).resolve()
        project = _empty_folder(keep or scratch / "tally")
        (project / ".flake").mkdir()
        with _environment(_scratch_variables(scratch, model) | {"FLAKE_MARK": str(project / ".flake" / "failed")}):
            git = Git(project)
            anyio.run(_create, git, files)
            say(INTRODUCTION)
            status = _run_and_approve(project)
            say(f"\n$ cat Plans.md\n{(project / 'Plans.md').read_text()}")
            say(f"$ git log --oneline\n{anyio.run(git, 'log', '--oneline', '--no-decorate')}\n")
            remove(Repository.locate(project).cache_dir)
            git.blocking("worktree", "prune")
    if keep:
        say(f"The project is in {keep}. There, try `codex-worker logs T3` and `codex-worker report`.")
    else:
        say("The project is gone again. To keep it: codex-worker demo --keep FOLDER")
    say("To start on a repository of your own: codex-worker init")
    return status


def _users_sandbox() -> str:
    """The one setting that the demo takes from the current folder, as the remedy for a broken sandbox names it."""
    try:
        return Config.load(Path.cwd()).sandbox
    except SetupError:
        return Config().sandbox


def _run_and_approve(project: Path) -> int:
    status = start(project, lambda orchestrator: orchestrator.run())
    if status != ONLY_REVIEWS_LEFT:
        return status
    say(f"\nIn the morning, one command lands the rest, with no call to a model.\n\n$ codex-worker approve {HELD_TASK}")
    return start(project, lambda orchestrator: orchestrator.approve(HELD_TASK))


def _empty_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise SetupError(f"{path} is not empty. Give --keep a new folder.")
    except OSError as error:
        raise SetupError(f"Cannot use {path}: {error.strerror}. Give --keep a new folder.") from error
    return path.resolve()


def _scratch_variables(scratch: Path, model: ScriptedModel) -> dict[str, str]:
    """An environment that leads to none of the user's settings, logins or caches."""
    home, programs, temporary = scratch / "home", scratch / "bin", scratch / "tmp"
    for folder in (home, programs, temporary):
        folder.mkdir()
    (home / ".gitconfig").write_text(_GIT_CONFIG)
    (programs / "python").symlink_to(sys.executable)
    path = [str(programs), *_bundled_codex_folder(), *os.get_exec_path()]
    kept = {name: os.environ[name] for name in (*_KEPT_VARIABLES, *SYSTEM_VARIABLES) if name in os.environ}
    own = {"PATH": os.pathsep.join(path), "TMPDIR": str(temporary), "GIT_CONFIG_NOSYSTEM": "1"}
    return kept | own | model.install(home)


def _bundled_codex_folder() -> list[str]:
    """The user's own Codex may be too old for the script, or a shim that needs their HOME."""
    with suppress(ImportError, FileNotFoundError):
        from codex_cli_bin import bundled_codex_path

        return [str(bundled_codex_path().parent)]
    return []


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


async def _create(git: Git, files: dict[str, str]) -> None:
    for name, text in files.items():
        (git.folder / name).parent.mkdir(exist_ok=True)
        (git.folder / name).write_text(text)
    await git("init", "--initial-branch=main")
    await git("add", ".")
    await git("commit", "--message=Start the project")
