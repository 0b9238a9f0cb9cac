"""Makes a worktree ready for a worker or a gate: the commit, its dependencies, and nothing from earlier runs."""

import uuid
from collections.abc import Callable, Iterable
from functools import cached_property

import anyio
from anyio.to_thread import run_sync

from codex_worker.codex import Codex, Sandbox
from codex_worker.codex.sandbox import Mode
from codex_worker.concurrency import both
from codex_worker.config import Access, Config
from codex_worker.gates.environment import variables
from codex_worker.gates.environment.checkout import Checkout
from codex_worker.gates.environment.digests import digest
from codex_worker.gates.environment.installer import install
from codex_worker.gates.environment.manifests import Manifests
from codex_worker.gates.environment.record import Record
from codex_worker.gates.environment.sandboxes import Sandboxes, caches, kind
from codex_worker.gates.environment.shell import SetupShell
from codex_worker.gates.runner import GateResult
from codex_worker.repo.repository import Repository
from codex_worker.repo.worktree import Worktree
from codex_worker.toolchains import TOOLCHAINS
from codex_worker.toolchains.tree import Tree

_LITTER = (".DS_Store", *(pattern for toolchain in TOOLCHAINS for pattern in toolchain.litter))


class Environment:
    """One serves all the workers and gates of a run, so that the checkout is surveyed once."""

    def __init__(self, repo: Repository, config: Config, codex: Codex, *, registries: str | None = None) -> None:
        """Where `repo` is only a mirror, `registries` is that of the user's `Checkout`."""
        self.repo, self.config, self.codex = repo, config, codex
        self._checkout = Checkout(repo.root, top=repo.subfolder)
        if registries:
            self._checkout.registries = registries
        self._sandboxes = Sandboxes(self._checkout, config)
        self.toolchains = [toolchain(self._checkout) for toolchain in TOOLCHAINS]
        self.manifests = Manifests(repo, [name for each in TOOLCHAINS for name in each.manifests], config.setup)
        self._missed_by_cache = {
            each: Manifests(repo, each.missed_by_cache) for each in self.toolchains if each.missed_by_cache
        }
        self._surveying = anyio.Lock()
        self._id = uuid.uuid4().hex

    @cached_property
    def fingerprint(self) -> str:
        """Stands for what a worktree gets besides its commit. The first use blocks."""
        return digest(self._supplies, self._checkout.included_digest(), self._sandboxes.toolchain)

    async def prepare(
        self, worktree: Worktree, commit: str, on_output: Callable[[bytes], object] | None = None
    ) -> GateResult | None:
        """Reset `worktree` to the commit of this id and make it ready. The result is a set-up that failed."""
        intact, needs = await both(lambda: self._reset(worktree, commit), lambda: self._needs(commit))
        supplies, manifests, cache_keys = needs
        key, record, failure = digest(supplies, manifests), Record.read(worktree), None
        for_this_run, for_this_commit = key + self._id, key + commit
        if not (intact and record.key in (key, for_this_run, for_this_commit)):
            shell = self.shell(worktree, manifests, on_output)
            shell.site.provided.env.update(cache_keys)
            result = await install(shell, commit, self.toolchains)
            if not result.passed:
                key, failure = "", result
            elif shell.site.provided.built:
                key = for_this_commit
            elif result.output:  # the next run tries that install again; the tasks of this one do not
                key = for_this_run
            record = Record(key=key, provided=shell.site.provided, trouble=result.output)
            await run_sync(record.seal, worktree)
        elif not cache_keys.items() <= record.provided.env.items():
            record.provided.env.update(cache_keys)
            record.write(worktree)
        if self._checkout.included or record.included:
            await run_sync(self._include, worktree, record)
        return failure

    def shell(
        self, worktree: Worktree, manifests: Iterable[str], on_output: Callable[[bytes], object] | None = None
    ) -> SetupShell:
        """For running package managers in a worktree whose commit has these manifests."""
        tree = Tree(worktree.path, manifests, self.repo.subfolder)
        return SetupShell(self.config, self.codex, self._checkout, self._sandboxes, worktree, tree, on_output)

    def sandbox(self, worktree: Worktree, access: Access, mode: Mode) -> Sandbox:
        """What a gate or a role gets in a prepared worktree."""
        own = [] if kind(worktree) == "gate" else [worktree.private / "lib"]
        return self._sandboxes.make(worktree, Record.read(worktree).provided, access, mode, *own)

    @cached_property
    def _supplies(self) -> str:
        """Stands for what a set-up takes from outside the commit."""
        stamps = [toolchain.stamp() for toolchain in self.toolchains]
        setup = self.config.setup, variables.requested(self.config.setup_env)
        return digest(setup, stamps, self._checkout.included, list(map(bytes.hex, self._checkout.home_files.values())))

    async def _needs(self, commit: str) -> tuple[str, dict[str, str], dict[str, str]]:
        """The supplies, the commit's manifests, and the keys to its builds in compilers' caches."""
        async with self._surveying:
            supplies, manifests = await both(
                lambda: run_sync(lambda: self._supplies), lambda: self.manifests.of(commit)
            )
            cache_keys: dict[str, str] = {}
            for toolchain, sources in self._missed_by_cache.items():
                if Tree(self.repo.root, manifests).tracked(toolchain.manifests):
                    cache_keys |= toolchain.cache_keys(digest(await sources.of(commit)))
            return supplies, manifests, cache_keys

    async def _reset(self, worktree: Worktree, commit: str) -> bool:
        intact = await run_sync(self._sweep, worktree)
        await worktree.reset(commit)
        worktree.ignore(_LITTER)
        return intact

    def _sweep(self, worktree: Worktree) -> bool:
        """Remove what earlier runs left where `reset` does not reach, and tell whether the set-up is still whole."""
        if not worktree.exists:
            return False
        record = Record.read(worktree)
        for name in record.included:
            worktree.clear(name)
        for toolchain in self.toolchains:
            toolchain.tidy(worktree, record.provided)
        return caches(worktree).exists() and record.sweep(worktree)

    def _include(self, worktree: Worktree, record: Record) -> None:
        names = self._checkout.missing_from(worktree)
        if names != record.included:
            record.model_copy(update={"included": names}).write(worktree)
        self._checkout.include_in(worktree, names)
