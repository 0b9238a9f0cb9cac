"""Where an MCP server's program comes from: the user's checkout, and never the worktree that it works in.

A server runs outside the sandbox, so code that it took from a worktree would be a worker's way out.
"""

import os
import re
from itertools import pairwise
from pathlib import Path

from codex_worker.config import McpServer
from codex_worker.errors import SetupError

_CODE = re.compile(r"[^\s:]+\.([cm]?[jt]sx?|pyz?|rb|php|pl|lua|(ba|z)?sh|jar|dll|wasm)")
_CODEX = re.compile(r"(openai-)?codex([-_]worker|-mcp(-server)?)?(@.*|==.*|\.js)?")
_PYTHON = re.compile(r"python[\d.]*")
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|ruby|php|perl|(ba|da|z)?sh")
_SHELLS = ("sh", "bash", "dash", "zsh")
_FETCHERS = ("npx", "uvx", "pipx")
_CONTAINERS = ("docker", "podman")

# These take their program, or settings that can name one, from the project in the current folder.
_PROJECT_RUNNERS = (
    *("npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "deno", "poetry", "pipenv", "pdm", "hatch", "pixi"),
    *("cargo", "go", "make", "just", "bundle", "composer", "mvn", "gradle", "mise"),
)
_FOLDER_OPTIONS = ("-C", "--cwd", "--dir", "--directory", "--prefix", "--project", "--manifest-path")
_SOURCE_OPTIONS = ("--config", "--env-file", "--from", "--with", "--with-editable", "--require", "--import")


def anchored(server: McpServer, root: Path) -> McpServer:
    """`server`, with whatever names its code pointed at `root`. Other paths, such as `.`, still mean the worktree."""
    assert server.command
    words = [part for word in (server.command, *server.args) for part in word.split()]
    if any(_CODEX.fullmatch(Path(word).name) and not os.path.isdir(root / word) for word in words):  # noqa: PTH112
        raise SetupError("is Codex or codex-worker, and workers may not start workers. Take it out of the role.")
    command = os.path.expanduser(server.command)  # noqa: PTH111
    command = str(root / command) if "/" in command else command
    program, args, env = Path(command).name, server.args, server.env
    if program in _CONTAINERS:
        return server.model_copy(update={"command": command})
    if _runs_the_folder(program, args):
        raise SetupError(
            f"starts with `{program}`, which would run a worker's files outside the sandbox. Name the server's "
            "program itself, or start it in your checkout: `sh -c 'cd \"${CLAUDE_PROJECT_DIR}\" && ...'`."
        )
    args = [_anchored_word(word, before, root) for before, word in pairwise([program, *args])]
    if program == "npx" and "--prefix" not in args:
        args = ["--prefix", str(root), *args]
    if program == "uv":
        env = {"UV_PROJECT": str(root)} | env
    if "PYTHONPATH" in env:
        entries = (str(root / entry) for entry in env["PYTHONPATH"].split(os.pathsep))
        env = env | {"PYTHONPATH": os.pathsep.join(entries)}
    if {"-m", "-c"} & {*args} and (program == "uv" or _PYTHON.fullmatch(program)):
        # Python would look in its folder first. A Python too old to be told otherwise refuses `-P`.
        env = {"PYTHONSAFEPATH": "1", "PYTHONPATH": str(root)} | env
        args = args if program == "uv" else ["-P", *args]
    return server.model_copy(update={"command": command, "args": args, "env": env})


def _runs_the_folder(program: str, args: list[str]) -> bool:
    if program in _SHELLS and any(re.fullmatch(r"-[a-z]*c[a-z]*", arg) for arg in args):
        return not any(re.match(r"""\s*cd\s+["']?/""", arg) for arg in args)
    if program == "env":
        return any(Path(arg).name in (*_PROJECT_RUNNERS, *_SHELLS, "npx", "uv") or arg == "-m" for arg in args)
    return program in _PROJECT_RUNNERS and not any(arg.partition("=")[0] in _FOLDER_OPTIONS for arg in args)


def _anchored_word(word: str, before: str, root: Path) -> str:
    if word.startswith("-"):
        option, equals, value = word.partition("=")
        return f"{option}={_anchored_word(value, option, root)}" if equals else word
    if not word or word.startswith("${"):
        return word
    path = root / word
    is_file, is_folder = os.path.isfile(path), os.path.isdir(path)  # noqa: PTH112, PTH113
    names_code = (
        before in _FOLDER_OPTIONS
        or _INTERPRETER.fullmatch(before)
        or (before in (*_SOURCE_OPTIONS, *_FETCHERS) and (is_file or is_folder or word.startswith(".")))
        or (_CODE.fullmatch(word) and not word.startswith("@") and before not in ("-m", "-y", *_FETCHERS))
        or (is_file and os.access(path, os.X_OK))
    )
    return str(path) if names_code else word
