"""Sets a worktree up from nothing: each toolchain's dependencies, then the project's own `setup`."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.config import FILE_NAME
from codex_worker.errors import SetupError
from codex_worker.gates.environment.record import PRIVATE_FOLDERS, Record
from codex_worker.gates.environment.shell import SetupShell
from codex_worker.gates.excerpt import excerpt
from codex_worker.gates.runner import SETUP, GateResult
from codex_worker.repo.worktree import Worktree
from codex_worker.text import one_line
from codex_worker.toolchains.base import Toolchain
from codex_worker.toolchains.site import Provided, Site

# `npm ci` and `pip install -e .` may also build the project: into a folder, or as code among its sources.
_BUILD_OUTPUT = re.compile(
    r"(?:^|/)(?:(?:dist|bin)(?:/.*)?|_?build|lib|out|es|esm|cjs|target|gen|_*generated_*)$"
    r"|\.(?:so|dylib|o|a|node|wasm|jar)$|/(?!\.|_*version)[^/]*\.(?:py|[cm]?js|ts|go)$"
)


async def install(shell: SetupShell, commit: str, toolchains: Sequence[Toolchain]) -> GateResult:
    """Install everything. The result has output when some step failed, even one that the gates may do without."""
    began, site = time.monotonic(), shell.site
    await _empty(site.worktree, commit)
    included = await run_sync(_lay_out, shell)
    for toolchain in toolchains:
        await toolchain.provide(site)
    if site.missing_tools and shell.config.gates is None:
        raise SetupError(
            f"The gates need {', '.join(site.missing_tools)}, which you have not installed, and installing failed: "
            f"{one_line(shell.log.text()[-300:], 300)}\nInstall that in your checkout, or set `gates` in {FILE_NAME}."
        )
    if site.setup and not await shell.execute(site.setup, site.tree.top, network=True):
        site.failures["The `setup` command failed."] = True
    for name in included:
        site.worktree.clear(name)
    for toolchain in toolchains:
        await run_sync(toolchain.finish, site)
    await _keep_what_was_made(shell, commit)
    output = excerpt("\n".join([shell.log.text(), *site.failures])) if site.failures else ""
    passed = not any(site.failures.values())
    return GateResult(name=SETUP, passed=passed, output=output, seconds=time.monotonic() - began)


async def _empty(worktree: Worktree, commit: str) -> None:
    builds = Record.read(worktree).provided.builds
    more_than_builds = worktree.kept.difference(builds)
    Record(provided=Provided(builds=builds)).write(worktree)
    if more_than_builds:
        await worktree.reset(commit)


def _lay_out(shell: SetupShell) -> list[str]:
    """Make the private folders, and put in the included files, which a set-up may need."""
    worktree = shell.site.worktree
    shell.renew(*PRIVATE_FOLDERS)
    shell.share()
    included = shell.checkout.missing_from(worktree)
    worktree.keep([*worktree.kept, *included])
    shell.checkout.include_in(worktree, included)
    return included


async def _keep_what_was_made(shell: SetupShell, commit: str) -> None:
    site, worktree = shell.site, shell.site.worktree
    if site.setup:
        await _note_what_setup_made(site)
    Record(provided=site.provided).write(worktree)
    if shell.log.text():  # installers rewrite lock files, and leave logs
        await worktree.reset(commit)
        await run_sync(shell.renew, "tmp", *(() if site.setup else ("home",)))
    site.provided.installed[:] = [name for name in site.provided.installed if os.path.lexists(worktree.path / name)]
    shell.share()


async def _note_what_setup_made(site: Site) -> None:
    made = [path for path in await site.worktree.untracked() if Path(path).name != "__pycache__"]
    site.provided.installed[:] = [path for path in made if path not in site.provided.builds]
    if any(_is_built(site.worktree, name) for name in site.provided.installed):
        site.mark_as_built()


def _is_built(worktree: Worktree, name: str) -> bool:
    path = worktree.path / name
    return bool(_BUILD_OUTPUT.search(name)) or (path.is_file() and os.access(path, os.X_OK) and name[0] != ".")
