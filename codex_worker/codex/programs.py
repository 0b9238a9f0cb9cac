"""Where an MCP server's program comes from: the user's checkout, and never the worktree that it works in.

A server runs outside the sandbox, so code that it took from a worktree would be a worker's way out.
"""

# ruff: noqa: PTH110, PTH111, PTH112, PTH113 (pathlib raises on an argument that is too long to be a path)

import os
import re
from collections.abc import Iterator
from importlib.resources import files
from itertools import pairwise
from os.path import exists, expanduser, isdir, isfile
from pathlib import Path

from codex_worker.config import McpServer
from codex_worker.errors import SetupError

_CODE = re.compile(r"[^\s:]+\.([cm]?[jt]sx?|pyz?|rb|php|pl|lua|(ba|z)?sh|jar|dll|wasm)")
_CODEX = re.compile(r"(openai-)?codex([-_]worker|-mcp(-server)?)?(@.*|==.*|\.js)?")
_PYTHON = re.compile(r"python[\d.]*")
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|ruby|php|perl|(ba|da|z)?sh")
_ABSOLUTE_CD = re.compile(r"""\s*cd\s+["']?/""")
_SHELL_COMMAND_OPTION = re.compile(r"-[a-z]*c[a-z]*")
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_SHELLS = ("sh", "bash", "dash", "zsh")
_FETCHERS = ("npx", "uvx", "pipx")
_VENV = ".venv/bin"
_CONTAINERS = ("docker", "podman")

# These take their program, or settings that can name one, from the project in the current folder.
_PROJECT_RUNNERS = (
    *("npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "deno", "poetry", "pipenv", "pdm", "hatch", "pixi"),
    *("cargo", "go", "make", "just", "bundle", "composer", "mvn", "gradle", "mise"),
)
_MOVING_OPTIONS = ("-C", "--cwd", "--directory")
_PROJECT_OPTIONS = (*_MOVING_OPTIONS, "--dir", "--prefix", "--project", "--manifest-path")
_PRELOAD_OPTIONS = ("-r", "--require", "--import", "--loader")
_SOURCE_OPTIONS = (*_PRELOAD_OPTIONS, "--config", "--env-file", "--from", "--with", "--with-editable")
_TEXT_OPTIONS = ("-m", "-c", "-e", "-W", "-X")


def anchored(server: McpServer, root: Path) -> McpServer:
    """`server`, with whatever names its code pointed at `root`. Other paths, such as `.`, still mean the worktree."""
    assert server.command
    if _starts_codex([server.command, *server.args], root):
        raise SetupError("is Codex or codex-worker, and workers may not start workers. Take it out of the role.")
    command = str(root / expanduser(server.command)) if "/" in server.command else server.command
    program = Path(command).name
    if _leaves_its_folder(program, server.args):
        return server.model_copy(update={"command": command})
    if _runs_its_folder(program, server.args):
        raise SetupError(
            f"starts `{program}` in a way that would run a worker's files outside the sandbox. Name the server's "
            "program itself, or start it in your checkout: `sh -c 'cd \"${CLAUDE_PROJECT_DIR}\" && ...'`."
        )
    args = list(_anchored_arguments(program, server.args, root))
    env = _anchored_variables(program, args, server.env, root)
    if program == "npx":
        shell = files("codex_worker.templates") / "npx-shell"
        args = ["-c", 'cd "$0" && exec "$@"', str(root), command, f"--script-shell={shell}", *args]
        command = "/bin/sh"
    elif program != "uv" and _imports_from_its_folder(program, args):
        args = ["-P", *args]  # a Python that is too old to know PYTHONSAFEPATH refuses this
    return server.model_copy(update={"command": command, "args": args, "env": env})


def _starts_codex(argv: list[str], root: Path) -> bool:
    for word in " ".join(argv).split():
        is_folder = "/" in word and isdir(root / word)
        if _CODEX.fullmatch(Path(word).name) and not is_folder:
            return True
    return False


def _leaves_its_folder(program: str, args: list[str]) -> bool:
    if program in _SHELLS:
        return any(_ABSOLUTE_CD.match(arg) for arg in args)
    return program in _CONTAINERS


def _runs_its_folder(program: str, args: list[str]) -> bool:
    if program in _SHELLS:
        return any(map(_SHELL_COMMAND_OPTION.fullmatch, args))
    if program == "env":
        return any(Path(arg).name in (*_PROJECT_RUNNERS, *_SHELLS, "npx", "uv", "-m") for arg in args)
    options = [_option_and_value(before, word) for before, word in pairwise([program, *args])]
    if program == "node":  # looks for a preloaded package in the `node_modules` of its folder
        return any(option in _PRELOAD_OPTIONS and value[:1] not in ("", ".", "/") for option, value in options)
    return program in _PROJECT_RUNNERS and dict(options).keys().isdisjoint(_PROJECT_OPTIONS)


def _imports_from_its_folder(program: str, args: list[str]) -> bool:
    runs_python = program == "uv" or bool(_PYTHON.fullmatch(program))
    return runs_python and ("-m" in args or "-c" in args)


def _anchored_variables(program: str, args: list[str], given: dict[str, str], root: Path) -> dict[str, str]:
    env = {}
    if program == "uv" and "--directory" not in args:
        env["UV_PROJECT"] = str(root)
    if _imports_from_its_folder(program, args):
        env |= {"PYTHONSAFEPATH": "1", "PYTHONPATH": str(root)}
    env |= given
    for name in given.keys() & _SEARCH_PATHS:
        env[name] = os.pathsep.join(str(root / entry) for entry in given[name].split(os.pathsep))
    return env


def _anchored_arguments(program: str, args: list[str], root: Path) -> Iterator[str]:
    launcher = program  # the last word that was no option, nor the value of one that we know
    moved = False
    for before, word in pairwise([program, *args]):
        option, value = _option_and_value(before, word)
        if not moved and _names_code(value, option, launcher, root):
            yield word.removesuffix(value) + str(root / value)
            moved = option in _MOVING_OPTIONS
        elif program == "uv" and before == "run" and isfile(root / _VENV / word):
            yield str(root / _VENV / word)  # uv would prefer a folder of that name
        else:
            yield word
        if not word.startswith("-") and option not in (*_SOURCE_OPTIONS, "-W", "-X"):
            launcher = word


def _option_and_value(before: str, word: str) -> tuple[str, str]:
    option, _, value = word.partition("=") if word.startswith("-") else (before, "", word)
    return option, value


def _names_code(word: str, option: str, launcher: str, root: Path) -> bool:
    if not word or word.startswith("${"):
        return False
    if option in _PROJECT_OPTIONS and launcher in (*_PROJECT_RUNNERS, *_FETCHERS, "uv", "run"):
        return True
    if option in _SOURCE_OPTIONS or launcher in _FETCHERS:
        return _is_path_not_package(word, root)
    if _INTERPRETER.fullmatch(launcher):
        return _is_script(word, option, root)
    is_text = option in _TEXT_OPTIONS and launcher == "run"
    return not is_text and _is_program(word, root)


def _is_path_not_package(word: str, root: Path) -> bool:
    return isfile(root / word) or word.startswith(".") or ("/" in word and isdir(root / word))


def _is_script(word: str, option: str, root: Path) -> bool:
    """Whether an interpreter would run this argument."""
    if option in _TEXT_OPTIONS:
        return False
    return not option.startswith("--") or exists(root / word) or bool(_CODE.fullmatch(word))


def _is_program(word: str, root: Path) -> bool:
    return bool(_CODE.fullmatch(word)) or (isfile(root / word) and os.access(root / word, os.X_OK))
