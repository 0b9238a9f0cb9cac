"""PHP: a copy of the user's `vendor`, which Composer brings in line with the commit."""

import json
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from codex_worker.toolchains.base import Kind, LockFile, Toolchain, Variables, kind_by_prefix
from codex_worker.toolchains.commands import has_side_effects, kind_by_name
from codex_worker.toolchains.formats import Json
from codex_worker.toolchains.reading import modified_at, parsed, table, text_of
from codex_worker.toolchains.site import Site
from codex_worker.toolchains.tree import Tree

_NO_CODE = "--no-interaction --no-scripts --no-plugins"
_COMPOSER_JSON = Json(
    lists=("require", "require-dev"),
    locked=("name", "version", "conflict", "replace", "provide", "repositories", "minimum-stability", "extra"),
    name_of=lambda name: name if "/" in name else "",  # `php` and `ext-json` are no packages
)
_CI_CHECKS: dict[str, Kind] = {
    **dict.fromkeys(("pint --test", "php-cs-fixer check", "phpcs"), "format"),
    **dict.fromkeys(("phpstan", "psalm"), "types"),
    **dict.fromkeys(("phpunit", "pest", "artisan test"), "test"),
}


class Php(Toolchain):
    name = "php"
    suffixes = (".php",)
    programs = ("php", "composer", "phpunit", "pest", "phpstan", "psalm")
    manifests = ("composer.json", "composer.lock")
    formats = {"composer.json": _COMPOSER_JSON}
    lock_files = {"composer.lock": LockFile(f"composer update --no-install {_NO_CODE}", "composer install")}
    install = {"composer.json": "composer update"}
    litter = (".phpunit.cache/", ".phpunit.result.cache", ".php-cs-fixer.cache")
    variables = Variables(passed="PHPRC PHP_INI_SCAN_DIR", fixed={"COMPOSER_ALLOW_SUPERUSER": "1"})
    broken = b'<?php throw new Error("broken on purpose");\n'

    def detect(self, folder: Path) -> dict[Kind, str]:
        project = self.tree.root / folder
        checks: dict[Kind, str] = {}
        if any(project.glob("phpstan*.neon*")) and (phpstan := self._program(folder, "phpstan")):
            checks["types"] = f"{phpstan} analyse --no-progress"
        if "test" in table(_manifest(project), "scripts"):
            checks["test"] = "composer run-script test"
        elif any(project.glob("phpunit*.xml*")):
            checks["test"] = self._program(folder, "pest") or self._program(folder, "phpunit") or "phpunit"
        return checks

    def recognise(self, folder: Path, words: list[str]) -> tuple[Kind, str] | None:
        if words[0] == "composer":
            return self._recognise_script(folder, words)
        program, *arguments = words[1:] if words[0] == "php" and words[1:] else words
        name = Path(program).name
        kind = kind_by_prefix(_CI_CHECKS, [name, *arguments])
        found = "php artisan" if name == "artisan" else self._program(folder, name)
        # Coverage needs an extension that CI adds.
        arguments = [word for word in arguments if not word.startswith("--coverage")]
        return (kind, f"{found} {shlex.join(arguments)}".strip()) if kind and found else None

    def _recognise_script(self, folder: Path, words: list[str]) -> tuple[Kind, str] | None:
        scripts = table(_manifest(self.tree.root / folder), "scripts")
        script = next((word for word in words[1:3] if word in scripts), None)
        if not script or has_side_effects(script, str(scripts[script])):
            return None
        return kind_by_name(script) or "check", shlex.join(words)

    def stamp(self) -> object:
        return [modified_at(self.checkout.root / home / "vendor" / "composer") for home in self.homes(self.checkout)]

    async def provide(self, site: Site) -> None:
        site.setup_env["COMPOSER_CACHE_DIR"] = str(site.caches / "composer")
        for folder in filter(site.tree.is_main, site.tree.folders_with("composer.json")):
            vendor = folder / "vendor"
            if site.setup or self.checkout.tracks(self.checkout.root / vendor):
                continue
            await run_sync(self._borrow, site, vendor)
            site.provided.installed.append(str(vendor))
            if await site.execute(f"composer install --no-autoloader {_NO_CODE}", folder, network=True):
                await site.execute("composer dump-autoload --no-interaction", folder)
            else:
                self._failed(site, folder)

    def finish(self, site: Site) -> None:
        for folder in site.tree.folders_with("composer.json"):
            manifest = _manifest(site.tree.root / folder)
            if any("classmap" in table(manifest, key) for key in ("autoload", "autoload-dev")):
                site.mark_as_built()  # the autoloader then lists the project's own classes

    def registries(self, tree: Tree) -> Mapping[str, object]:
        return {str(home): _manifest(tree.root / home).get("repositories") for home in self.homes(tree)}

    async def lock(self, site: Site, folder: Path, name: str) -> bool:
        """Composer upgrades all that it is not told to leave, so the packages that changed are named."""
        ours, theirs = (_requirements(root / folder) for root in (site.tree.root, self.checkout.root))
        changed = sorted(each for each in {*ours, *theirs} if ours.get(each) != theirs.get(each) and "/" in each)
        command = self.lock_files[name].update
        if (site.tree.root / folder / name).exists():
            command += f" --with-dependencies -- {shlex.join(changed)}" if changed else " --lock"
        env = {"COMPOSER_CACHE_DIR": str(site.caches / "composer")}
        return await site.execute(command, folder, network=True, env=env)

    def _borrow(self, site: Site, vendor: Path) -> None:
        target = site.worktree.clear(str(vendor))
        if (self.checkout.root / vendor).is_dir():
            shutil.copytree(self.checkout.root / vendor, target, symlinks=True)

    def _failed(self, site: Site, folder: Path) -> None:
        theirs = self.checkout.root / folder
        same = _requirements(site.tree.root / folder) == _requirements(theirs)
        site.install_failed("composer install", fatal=not same)
        if same and not (theirs / "vendor").is_dir():
            site.missing_tools.append(f"the packages of {folder / 'composer.json'}")

    def _program(self, folder: Path, name: str) -> str | None:
        """The project's own copy of a tool, or else the machine's."""
        project = self.tree.root / folder
        if f'/{name}"' in text_of(project / "composer.lock") + text_of(project / "composer.json"):
            return f"vendor/bin/{shlex.quote(name)}"
        return name if shutil.which(name) else None


def _manifest(project: Path) -> dict[str, Any]:
    return parsed(project / "composer.json", json.loads)


def _requirements(project: Path) -> dict[str, Any]:
    manifest = _manifest(project)
    return table(manifest, "require") | table(manifest, "require-dev")
