"""Runs package managers and `setup` in the sandbox, and decides whether a download gets the user's logins."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.codex import Codex, run_sandboxed
from codex_worker.config import Access, Config
from codex_worker.gates.environment import variables
from codex_worker.gates.environment.checkout import Checkout
from codex_worker.gates.environment.digests import registry_digest
from codex_worker.gates.environment.sandboxes import Sandboxes, caches, share
from codex_worker.logs import Capture
from codex_worker.repo.files import remove
from codex_worker.repo.worktree import Worktree
from codex_worker.toolchains.reading import text_of
from codex_worker.toolchains.site import Site, in_folder, without_logins
from codex_worker.toolchains.tree import Tree

_LOGIN_SETTING = re.compile(r"(?im)^[^=\n]*(?:_auth|token|password|username|\bkey\b|client.cert)[^=\n]*=.*")
_NO_LOGINS = b"This commit's registry settings differ from the checkout's, so its downloads get no login.\n"


class SetupShell:
    def __init__(
        self,
        config: Config,
        codex: Codex,
        checkout: Checkout,
        sandboxes: Sandboxes,
        worktree: Worktree,
        tree: Tree,
        on_output: Callable[[bytes], object] | None,
    ) -> None:
        self.config = config
        self.checkout = checkout
        self.log = Capture()
        self.site = Site(worktree, tree, caches(worktree), config.setup, self.execute)
        self._codex = codex
        self._sandboxes = sandboxes
        self._on_output = on_output

    def renew(self, *folders: str) -> None:
        """Empty these private folders of the worktree."""
        private = self.site.worktree.private
        for name in folders:
            remove(private / name)
            (private / name).mkdir(parents=True)
        if "home" in folders:
            for name, data in self.checkout.home_files.items():
                (private / "home" / name).write_bytes(data)

    def share(self) -> None:
        """Make the folders that other worktrees write in too."""
        for folder in (str(self.site.caches), *self.site.provided.shared):
            share(Path(folder))

    async def execute(
        self, command: str, folder: Path = Path(), *, network: bool = False, env: Mapping[str, str] = {}
    ) -> bool:
        site, timeout = self.site, self.config.setup_timeout
        registries = await run_sync(self._registry_access, network)
        env = {**variables.mirrors(), **site.setup_env, **variables.requested(registries.env), **env}
        access = registries.model_copy(update={"env": env})
        self.share()
        own = (site.caches, site.worktree.private / "lib")
        sandbox = self._sandboxes.make(site.worktree, site.provided, access, "workspace-write", *own)
        command = in_folder(folder, command)
        self._say(f"$ {command}\n".encode(errors="replace"))
        done = await run_sandboxed(self._codex, sandbox, command, timeout=timeout, on_output=self._say)
        if done.status is None:
            self._say(f"\nStopped after {timeout:g} s, which is the `setup_timeout`.\n".encode())
        elif done.status and network and not self._has_users_registries:
            self._say(_NO_LOGINS)
        return done.status == 0

    def _registry_access(self, network: bool) -> Access:
        """Logins are for downloads. The steps with no network are the ones that run packages' install scripts.

        A sandbox may read a file of credentials that one of its variables names.
        """
        settings = variables.download_settings()
        if network and self._has_users_registries:
            tokens = variables.requested(self.config.setup_env)
            return Access(env=settings | tokens, network=True, readable=variables.LOGIN_FILES)
        copies = {name: self._copy_without_logins(name, Path(path)) for name, path in settings.items()}
        return Access(env=copies, network=network)

    def _copy_without_logins(self, name: str, settings: Path) -> str:
        """A private registry stays named, or its packages would be sought in the public one."""
        copy = self.site.worktree.folder / name.lower()
        copy.write_text(without_logins(_LOGIN_SETTING.sub("", text_of(settings))), encoding="utf-8")
        return str(copy)

    @cached_property
    def _has_users_registries(self) -> bool:
        return registry_digest(self.site.tree) == self.checkout.registries

    def _say(self, data: bytes) -> None:
        self.log.write(data)
        if self._on_output:
            self._on_output(data)
