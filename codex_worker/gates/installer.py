"""Sets a worktree up from nothing: each ecosystem's dependencies, then the project's own `setup`."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.codex import Codex, run_sandboxed
from codex_worker.config import Access, Config
from codex_worker.gates import variables
from codex_worker.gates.checkout import Checkout
from codex_worker.gates.ecosystems.base import Ecosystem, Provided, Site, in_folder
from codex_worker.gates.excerpt import excerpt
from codex_worker.gates.record import PRIVATE_FOLDERS, Record
from codex_worker.gates.runner import SETUP, GateResult
from codex_worker.gates.sandboxes import Sandboxes, caches, share
from codex_worker.logs import Capture
from codex_worker.repo.worktree import Worktree, remove

# `npm ci` and `pip install -e .` may also build the project: into a folder, or as code among its sources.
_BUILD_OUTPUT = re.compile(
    r"(?:^|/)(?:dist/.*|dist|_?build|lib|out|es|esm|cjs|target|gen|_*generated_*)$"
    r"|\.(?:so|dylib|o|a|node|wasm)$|/(?!\.|_*version)[^/]*\.(?:py|[cm]?js|ts|go)$"
)


class Installer:
    def __init__(
        self,
        config: Config,
        codex: Codex,
        checkout: Checkout,
        sandboxes: Sandboxes,
        worktree: Worktree,
        manifests: list[str],
        on_output: Callable[[bytes], object] | None,
    ) -> None:
        self._config = config
        self._codex = codex
        self._checkout = checkout
        self._sandboxes = sandboxes
        self._worktree = worktree
        self._on_output = on_output
        self._log = Capture()
        self.site = Site(worktree, manifests, caches(worktree), config.setup, self._execute)

    async def run(self, commit: str, ecosystems: Sequence[Ecosystem]) -> GateResult:
        """Install everything. The result has output when some step failed, even one that the gates may do without."""
        began, site, worktree = time.monotonic(), self.site, self._worktree
        await self._empty(commit)
        included = await run_sync(self._lay_out)
        for ecosystem in ecosystems:
            await ecosystem.provide(site)
        if site.setup and not await self._execute(site.setup, network=True):
            site.failures["The `setup` command failed."] = True
        for name in included:
            worktree.clear(name)
        for ecosystem in ecosystems:
            await run_sync(ecosystem.finish, site)
        if site.setup:
            made = [path for path in await worktree.untracked() if Path(path).name != "__pycache__"]
            site.provided.installed[:] = [path for path in made if path not in site.provided.builds]
            if any(map(_BUILD_OUTPUT.search, site.provided.installed)):
                site.mark_as_built()
        Record(provided=site.provided).write(worktree)
        if log := self._log.text():  # installers rewrite lock files, and leave logs
            await worktree.reset(commit)
            await run_sync(self._renew, "tmp", *(() if site.setup else ("home",)))
        site.provided.installed[:] = [name for name in site.provided.installed if os.path.lexists(worktree.path / name)]
        self._share()
        output = excerpt("\n".join([log, *site.failures])) if site.failures else ""
        passed = not any(site.failures.values())
        return GateResult(name=SETUP, passed=passed, output=output, seconds=time.monotonic() - began)

    async def _empty(self, commit: str) -> None:
        builds = Record.read(self._worktree).provided.builds
        more_than_builds = self._worktree.kept.difference(builds)
        Record(provided=Provided(builds=builds)).write(self._worktree)
        if more_than_builds:
            await self._worktree.reset(commit)

    def _lay_out(self) -> list[str]:
        """Make the private folders, and put in the included files, which a set-up may need."""
        self._renew(*PRIVATE_FOLDERS)
        share(self.site.caches)
        included = self._checkout.missing_from(self._worktree)
        self._worktree.keep([*self._worktree.kept, *included])
        self._checkout.include_in(self._worktree, included)
        return included

    def _share(self) -> None:
        for folder in self.site.provided.shared:
            share(Path(folder))

    def _renew(self, *folders: str) -> None:
        for folder in (self._worktree.private / name for name in folders):
            remove(folder)
            folder.mkdir(parents=True)
        if "home" in folders:
            for name, data in self._checkout.home_files.items():
                (self._worktree.private / "home" / name).write_bytes(data)

    async def _execute(
        self, command: str, folder: Path = Path(), *, network: bool = False, env: Mapping[str, str] = {}
    ) -> bool:
        worktree, timeout = self._worktree, self._config.setup_timeout
        # Tokens are for downloads. The steps with no network are the ones that run the commit's install scripts.
        tokens = variables.requested(self._config.setup_env) if network else {}
        env = {**variables.downloads(), **self.site.setup_env, **tokens, **env}
        own, access = (self.site.caches, worktree.private / "lib"), Access(env=env, network=network)
        self._share()
        sandbox = self._sandboxes.make(worktree, self.site.provided, access, "workspace-write", *own)
        command = in_folder(folder, command)
        self._say(f"$ {command}\n".encode(errors="replace"))
        done = await run_sandboxed(self._codex, sandbox, command, timeout=timeout, on_output=self._say)
        if done.status is None:
            self._say(f"\nStopped after {timeout:g} s, which is the `setup_timeout`.\n".encode())
        return done.status == 0

    def _say(self, data: bytes) -> None:
        self._log.write(data)
        if self._on_output:
            self._on_output(data)
