"""Ways to reach a test runner that a script starts, where no argument can be added to its command."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from codex_worker.gates.reports.base import Request
from codex_worker.templating import render


def with_options(env: Mapping[str, str], variable: str, options: str) -> Request:
    """Add to a variable of options, such as `NODE_OPTIONS`."""
    return Request(env={variable: f"{env.get(variable, '')} {options}".lstrip()})


def shim(env: Mapping[str, str], folder: Path, program: str, script: str) -> Request:
    """Run the shell `script` in place of `program test`. It gets the other arguments, and a path in `$report`."""
    shims = folder / "bin"
    shims.mkdir()
    quoted = {"shims": shlex.quote(str(shims)), "folder": shlex.quote(str(folder))}
    text = render("reports/shim.sh.j2", None, program=program, script=script, **quoted)
    (shims / program).write_text(text, encoding="utf-8")
    (shims / program).chmod(0o755)
    return Request(env={"PATH": os.pathsep.join((str(shims), env.get("PATH", os.defpath)))})


def preload(env: Mapping[str, str], folder: Path, runner: str, options: Sequence[str]) -> Request:
    """Add `options` to the arguments of the Node program named `runner`. `{}` stands for the report's path."""
    option = f"--require {json.dumps(str(folder / 'preload.cjs'), ensure_ascii=False)}"
    install_script("preload.cjs", folder, runner=runner, options=list(options), preload=option)
    return with_options(env, "NODE_OPTIONS", option)


def install_script(name: str, folder: Path, **request: object) -> None:
    """Copy one of our scripts to where the sandbox can read it, beside the `request.json` that it reads."""
    (folder / "request.json").write_text(json.dumps(request), encoding="utf-8")
    (folder / name).write_bytes(files("codex_worker.templates").joinpath("reports", name).read_bytes())
