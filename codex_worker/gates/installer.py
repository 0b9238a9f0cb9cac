"""Sets a worktree up from nothing: each ecosystem's dependencies, then the project's own `setup`."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from anyio.to_thread import run_sync

from codex_worker.codex import Codex, run_sandboxed
from codex_worker.config import Access, Config
from codex_worker.gates import variables
from codex_worker.gates.checkout import Checkout
from codex_worker.gates.ecosystems.base import Ecosystem, Provided, Site
from codex_worker.gates.excerpt import excerpt
from codex_worker.gates.record import PRIVATE_FOLDERS, Record
from codex_worker.gates.runner import SETUP, GateResult
from codex_worker.gates.sandboxes import Sandboxes, caches
from codex_worker.logs import Capture
from codex_worker.repo.worktree import Worktree, remove


@dataclass
class Installer:
    config: Config
    codex: Codex
    checkout: Checkout
    sandboxes: Sandboxes
    worktree: Worktree
    on_output: Callable[[bytes], object] | None
    provided: Provided = field(default_factory=Provided)
    _log: Capture = field(default_factory=Capture)
    _advice: dict[str, bool] = field(default_factory=dict)
    """For each step that failed, what to do about it, and whether it makes the commit red."""

    async def run(self, commit: str, manifests: list[str], ecosystems: Sequence[Ecosystem]) -> GateResult:
        """Install everything. The result has output when some step failed, even one that the gates may do without."""
        began, worktree, setup = time.monotonic(), self.worktree, self.config.setup
        await self._empty(commit)
        included = await run_sync(self._lay_out)
        site = Site(
            worktree, manifests, caches(worktree), setup, self._execute, self._advice.__setitem__, self.provided
        )
        for ecosystem in ecosystems:
            await ecosystem.provide(site)
        if setup and not await self._execute(setup, network=True):
            self._advice["The `setup` command failed."] = True
        for name in included:
            worktree.clear(name)
        if setup:
            made = [path for path in await worktree.untracked() if PurePosixPath(path).name != "__pycache__"]
            self.provided.installed[:] = [path for path in made if path not in self.provided.builds]
            for ecosystem in ecosystems:
                await run_sync(ecosystem.finish, site)
        Record(provided=self.provided).write(worktree)
        if log := self._log.text():  # installers rewrite lock files, and leave logs
            await worktree.reset(commit)
        output = excerpt("\n".join([log, *self._advice])) if self._advice else ""
        passed = not any(self._advice.values())
        return GateResult(name=SETUP, passed=passed, output=output, seconds=time.monotonic() - began)

    async def _empty(self, commit: str) -> None:
        builds = Record.read(self.worktree).provided.builds
        more_than_builds = self.worktree.kept.difference(builds)
        Record(provided=Provided(builds=builds)).write(self.worktree)
        if more_than_builds:
            await self.worktree.reset(commit)

    def _lay_out(self) -> list[str]:
        for name in PRIVATE_FOLDERS:
            remove(self.worktree.private / name)
            (self.worktree.private / name).mkdir(parents=True)
        for name, data in self.checkout.home_files.items():
            (self.worktree.private / "home" / name).write_bytes(data)
        (caches(self.worktree) / "builds").mkdir(parents=True, exist_ok=True)
        included = self.checkout.missing_from(self.worktree)
        self.worktree.keep([*self.worktree.kept, *included])
        self.checkout.include_in(self.worktree, included)
        return included

    async def _execute(self, command: str, *, network: bool = False, env: Mapping[str, str] = {}) -> bool:
        worktree, timeout = self.worktree, self.config.setup_timeout
        access = Access(
            env={**variables.downloads(), **env, **variables.requested(self.config.setup_env)}, network=network
        )
        own = caches(worktree), worktree.private / "lib"
        sandbox = self.sandboxes.make(worktree, self.provided, access, "workspace-write", *own)
        self._say(f"$ {command}\n".encode(errors="replace"))
        done = await run_sandboxed(self.codex, sandbox, command, timeout=timeout, on_output=self._say)
        if done.status is None:
            self._say(f"\nStopped after {timeout:g} s, which is the `setup_timeout`.\n".encode())
        return done.status == 0

    def _say(self, data: bytes) -> None:
        self._log.write(data)
        if self.on_output:
            self.on_output(data)
