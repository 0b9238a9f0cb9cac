"""Go: the user's module cache, read-only, for as long as it has every module; and a warm build cache."""

import os
import re
from functools import cached_property
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.toolchains.base import Kind, LockFile, Toolchain, Variables
from codex_worker.toolchains.formats import Declarations
from codex_worker.toolchains.reading import ask, text_of
from codex_worker.toolchains.site import Site, without_logins

# Listing also fetches what a new requirement needs in turn, which a worker with no network could not add to go.mod.
_DOWNLOAD = "go list -mod=mod -e -deps -test ./... >/dev/null 2>&1; go mod download"
_GO_MOD = Declarations(re.compile(r"(?m)^(?:require |\t)(?P<name>[\w.~/-]+) v[\w.+-]+(?: //.*)?\r?\n"))


class Go(Toolchain):
    name = "go"
    suffixes = (".go",)
    programs = ("go", "gofmt", "golangci-lint", "gotestsum", "staticcheck")
    manifests = ("go.mod", "go.sum", "go.work")
    formats = {"go.mod": _GO_MOD}
    lock_files = {"go.sum": LockFile(update=_DOWNLOAD, install="go mod download")}
    variables = Variables(
        passed="GOROOT GOFLAGS GOTOOLCHAIN GOEXPERIMENT CGO_ENABLED CGO_CFLAGS CGO_CPPFLAGS CGO_CXXFLAGS CGO_LDFLAGS",
        folders={"GOENV_ROOT": [".goenv"]},
    )
    ci_checks = {"go vet": "lint", "golangci-lint run": "lint", "staticcheck": "lint", "go test": "test"}
    # Go does not know what a cgo package includes from another folder.
    missed_by_cache = ("*.h", "*.hh", "*.hpp", "*.inc", "*.c", "*.cc", "*.cpp")

    def detect(self, folder: Path) -> dict[Kind, str]:
        modules = [module for module in self.tree.folders_with("go.mod") if module.is_relative_to(folder)]
        if modules and (self.tree.root / folder / "go.work").exists():
            packages = "$(go list -m -f '{{.Path}}/...')"
        elif folder in modules and (self.tree.depth(folder) < 2 or self._has_tests(folder)):  # not `hack/tools`
            packages = "./..."
        else:
            return {}
        return {"lint": f"go vet {packages}", "test": f"go test {packages}"}

    def is_tested_apart(self, folder: Path) -> bool:
        in_workspace = any((self.tree.root / parent / "go.work").exists() for parent in folder.parents)
        return not in_workspace and self._has_tests(folder)

    def stamp(self) -> object:
        return self._settings if self.declared else None

    async def provide(self, site: Site) -> None:
        modules = site.tree.folders_with("go.mod")
        if not (modules and (settings := await run_sync(lambda: self._settings))):
            return
        # Not among the caches, where an install script could leave a link that the gates would then write through.
        env, builds = site.provided.env, f"{site.caches}-go-build"
        site.provided.shared.append(builds)
        # Go would replay a test's pass even when a program that the test builds and runs has changed.
        env |= {"GOCACHE": builds, "GOFLAGS": f"{settings['GOFLAGS']} -count=1".strip()}
        site.provided.offline.update(GOPROXY="off", GONOSUMDB="*")  # what is in the cache was verified on its way in
        if site.setup:  # Go's usage counters would be sealed with HOME, and then each gate would break the seal
            await site.execute("go telemetry off")

        products = filter(site.tree.is_product, modules)
        needy = [folder for folder in products if _GO_MOD.packages(text_of(site.tree.root / folder / "go.mod"))]
        env["GOMODCACHE"] = settings["GOMODCACHE"]
        if not site.setup and await site.execute_in_each(needy, "go mod download"):
            return
        self._use_own_cache(site)
        if not await site.execute_in_each(needy, _DOWNLOAD, network=True) and not site.setup:
            env["GOMODCACHE"] = settings["GOMODCACHE"]
            site.install_failed("go mod download", fatal=False)

    def cache_keys(self, digest: str) -> dict[str, str]:
        return {"CGO_CPPFLAGS": f"{os.environ.get('CGO_CPPFLAGS', '')} -DCODEX_WORKER_C_FILES=0x{digest[:16]}".strip()}

    async def lock(self, site: Site, folder: Path, name: str) -> bool:
        if await run_sync(lambda: self._settings):
            self._use_own_cache(site)
        return await super().lock(site, folder, name)

    def _use_own_cache(self, site: Site) -> None:
        settings = self._settings
        users_own = Path(settings["GOMODCACHE"], "cache", "download").as_uri()
        site.provided.env["GOMODCACHE"] = str(site.caches / "go-modules")
        site.setup_env |= {name: settings[name] for name in ("GOPRIVATE", "GONOSUMDB", "GOSUMDB")}
        site.setup_env["GOPROXY"] = f"{users_own},{without_logins(settings['GOPROXY'])}"

    def _has_tests(self, folder: Path) -> bool:
        return bool(self.tree.tracked_in(folder, ["*_test.go"]))

    @cached_property
    def _settings(self) -> dict[str, str]:
        names = ("GOMODCACHE", "GOFLAGS", "GOPRIVATE", "GONOSUMDB", "GOSUMDB", "GOPROXY")
        project = self.checkout.root / self.checkout.top  # where a version manager picks its Go
        values = ask("env", "GOTOOLCHAIN=local", "go", "env", *names, cwd=project).split("\n")
        return dict(zip(names, values, strict=True)) if len(values) == len(names) else {}
