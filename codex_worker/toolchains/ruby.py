"""Ruby: the user's gems, read-only, for as long as they satisfy the Gemfile."""

import os
import re
import shlex
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.toolchains.base import Kind, LockFile, Toolchain, Variables, kind_by_prefix, texts_of
from codex_worker.toolchains.commands import has_side_effects, kind_by_name
from codex_worker.toolchains.formats import Declarations
from codex_worker.toolchains.reading import ask, modified_at, text_of
from codex_worker.toolchains.site import Site
from codex_worker.toolchains.tree import Tree

# Only plain arguments: anything else is code, or names another source.
_ARGUMENTS = r"""(?:, *(?:["'][\w .,<>=~!-]*["']|require: *(?:false|["'][\w/-]+["'])|group: *:\w+))*"""
_GEMS = Declarations(
    re.compile(
        rf"""(?m)^[ \t]*(?:gem|\w+\.add_\w*dependency)[ (]["'](?P<name>[\w.-]+)["']{_ARGUMENTS}\)?[ \t]*(?:#.*)?\r?\n"""
    )
)
_HARMLESS_LINE = re.compile(
    r"""#.*|end|gemspec|(?:source|ruby) ["'][\w:/. ~>-]+["']|group(?:,? :\w+)+ do"""
    r"""|VERSION = ["'][\w.]+["'](?:\.freeze)?"""
)
_RUN_BY_BUNDLER = ("Gemfile", "*.gemspec", "version.rb")
_LINTERS = {"rubocop": "rubocop", "standardrb": "standard"}
"""The gem of each."""
_MINITEST = """ruby -Ilib -Itest -e 'Dir["test/**/{*_test,test_*}.rb"].each { |file| require "./#{file}" }'"""


class Ruby(Toolchain):
    name = "ruby"
    suffixes = (".rb",)
    programs = ("ruby", "bundle", "rake", "rails", "rspec", "rubocop", "standardrb")
    manifests = (*_RUN_BY_BUNDLER, "Gemfile.lock", ".ruby-version", ".bundle/config")
    formats = {"Gemfile": _GEMS, "*.gemspec": _GEMS}
    lock_files = {"Gemfile.lock": LockFile(update="bundle lock || bundle lock --local", install="bundle install")}
    install = {"Gemfile": "bundle install", "*.gemspec": "bundle install"}
    litter = (".bundle/", "vendor/bundle/", ".rspec_status")
    variables = Variables(passed="RBENV_VERSION GEM_HOME GEM_PATH RUBYOPT", folders={"RBENV_ROOT": [".rbenv"]})
    broken = b'raise "broken on purpose"\n'

    def homes(self, tree: Tree) -> list[Path]:
        return sorted(tree.folders_with("Gemfile"))

    def detect(self, folder: Path) -> dict[Kind, str]:
        project = self.tree.root / folder
        if not (project / "Gemfile").exists() and self.homes(self.tree):
            return {}
        checks: dict[Kind, str] = {}
        if (project / ".rubocop.yml").exists() and self._has_gem(folder, "rubocop"):
            checks["lint"] = self._bundled(folder, "rubocop")
        if self.tree.tracked_in(folder / "spec", ["*_spec.rb"]):
            checks["test"] = self._bundled(folder, "rspec")
        elif self.tree.tracked_in(folder / "test", ["*_test.rb", "test_*.rb"]):
            checks["test"] = self._bundled(folder, self._minitest(project))
        return checks

    def recognise(self, folder: Path, words: list[str]) -> tuple[Kind, str] | None:
        program, *arguments = words[2:] if words[:2] == ["bundle", "exec"] and words[2:] else words
        command = [program.removeprefix("./").removeprefix("bin/"), *arguments]
        kind = self._kind_of(folder, command)
        return (kind, self._bundled(folder, shlex.join(command))) if kind else None

    def _kind_of(self, folder: Path, command: list[str]) -> Kind | None:
        program, tasks = command[0], " ".join(command[1:])
        if program == "rake":
            return None if has_side_effects(tasks) else kind_by_name(tasks or "test") or "check"
        if program in _LINTERS:
            return "lint" if self._has_gem(folder, _LINTERS[program]) else None
        return kind_by_prefix({"rspec": "test", "rails test": "test"}, command)

    def stamp(self) -> object:
        if not self.homes(self.checkout):
            return None
        return [(folder, modified_at(Path(folder, "specifications"))) for folder in self._users_gems]

    async def provide(self, site: Site) -> None:
        if not (folders := list(filter(site.tree.is_main, self.homes(site.tree)))):
            return
        await self._configure(site)
        for folder in folders if not site.setup else ():
            if not (await site.execute("bundle check", folder) or await self._install(site, folder)):
                site.install_failed("bundle install", fatal=False)
                if text_of(site.tree.root / folder / "Gemfile") == text_of(self.checkout.root / folder / "Gemfile"):
                    site.missing_tools.append(f"the gems of {folder / 'Gemfile'}")
            if not site.tree.tracks(site.tree.root / folder / "Gemfile.lock"):  # Bundler has just written one
                site.provided.builds.append(str(folder / "Gemfile.lock"))

    def registries(self, tree: Tree) -> Mapping[str, object]:
        sources = {path: re.findall(r".*\bsource\b.*", text) for path, text in texts_of(tree, ["Gemfile"]).items()}
        return {**sources, **texts_of(tree, [".bundle/config"])}

    def build_logic(self, tree: Tree) -> Mapping[str, object]:
        code = {path: _GEMS.rest(text) for path, text in texts_of(tree, _RUN_BY_BUNDLER).items()}
        return {path: [line for line in lines if not _HARMLESS_LINE.fullmatch(line)] for path, lines in code.items()}

    def first_lock_file(self, project: Path) -> str | None:
        return None if any(project.glob("*.gemspec")) else "Gemfile.lock"

    async def lock(self, site: Site, folder: Path, name: str) -> bool:
        await self._configure(site)
        return await super().lock(site, folder, name)

    async def _configure(self, site: Site) -> None:
        own = str(site.worktree.private / "lib" / "gems")
        borrowed = await run_sync(lambda: self._users_gems)
        site.provided.env.update(GEM_HOME=own, GEM_PATH=os.pathsep.join([own, *borrowed]))
        site.provided.search.setdefault("PATH", []).append(f"{own}/bin")
        site.setup_env |= {"BUNDLE_USER_CACHE": str(site.caches / "bundler"), "BUNDLE_RETRY": "1"}

    async def _install(self, site: Site, folder: Path) -> bool:
        """Download the gems, and then build their extensions with no network."""
        env = {"BUNDLE_CACHE_PATH": str(site.caches / "gems"), "BUNDLE_NO_PRUNE": "true"}
        downloaded = await site.execute("bundle cache --no-install", folder, network=self.may_download(site), env=env)
        return downloaded and await site.execute("bundle install --local", folder, env=env)

    @cached_property
    def _users_gems(self) -> list[str]:
        root = self.checkout.root
        vendored = [place for home in self.homes(self.checkout) for place in (root / home).glob("vendor/bundle/*/*")]
        installed = ask("ruby", "-e", "puts Gem.path", cwd=root / self.checkout.top).splitlines()
        return [*map(str, vendored), *installed]

    def _has_gem(self, folder: Path, name: str) -> bool:
        project = self.tree.root / folder
        texts = map(text_of, (project / "Gemfile", *project.glob("*.gemspec")))
        return any(gem.startswith(name) for text in texts for gem in _GEMS.packages(text))

    def _bundled(self, folder: Path, command: str) -> str:
        return f"bundle exec {command}" if (self.tree.root / folder / "Gemfile").exists() else command

    @staticmethod
    def _minitest(project: Path) -> str:
        if (project / "bin" / "rails").exists():
            return "rails test"
        return "rake test" if "TestTask" in text_of(project / "Rakefile") else _MINITEST
