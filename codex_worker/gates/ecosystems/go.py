"""Go: the user's module cache, read-only, for as long as it has every module; and a warm build cache."""

import os
import re
from functools import cached_property
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.gates.ecosystems.base import Check, Ecosystem, Site, ask, folders_with, is_product, text_of
from codex_worker.gates.variables import without_logins

# Listing also fetches what a new requirement needs in turn, which a worker with no network could not add to go.mod.
_DOWNLOAD = "go list -mod=mod -e -deps -test ./... >/dev/null 2>&1; go mod download"


class Go(Ecosystem):
    manifests = ("go.mod", "go.sum", "go.work")
    # Go does not know what a cgo package includes from another folder.
    missed_by_cache = ("*.h", "*.hh", "*.hpp", "*.inc", "*.c", "*.cc", "*.cpp")

    def detect(self, folder: Path) -> dict[Check, str]:
        modules = [module for module in folders_with("go.mod", self.declared) if module.is_relative_to(folder)]
        if modules and (self.root / folder / "go.work").exists():
            packages = "$(go list -m -f '{{.Path}}/...')"
        elif folder in modules and (len(folder.parts) < 2 or self._has_tests(folder)):  # not `hack/tools`
            packages = "./..."
        else:
            return {}
        return {"lint": f"go vet {packages}", "test": f"go test {packages}"}

    def is_tested_apart(self, folder: Path) -> bool:
        in_workspace = any((self.root / parent / "go.work").exists() for parent in folder.parents)
        return not in_workspace and self._has_tests(folder)

    def stamp(self) -> object:
        return self._settings if self.declared else None

    async def provide(self, site: Site) -> None:
        modules = site.folders("go.mod")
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

        texts = {folder: text_of(site.worktree.path / folder / "go.mod") for folder in filter(is_product, modules)}
        needy = [folder for folder, text in texts.items() if re.search(r"(?m)^require", text)]
        env["GOMODCACHE"] = settings["GOMODCACHE"]
        if not site.setup and await site.execute_in_each(needy, "go mod download"):
            return
        env["GOMODCACHE"] = str(site.caches / "go-modules")
        users_own = Path(settings["GOMODCACHE"], "cache", "download").as_uri()
        site.setup_env |= {name: settings[name] for name in ("GOPRIVATE", "GONOSUMDB", "GOSUMDB")}
        site.setup_env["GOPROXY"] = f"{users_own},{without_logins(settings['GOPROXY'])}"
        if not await site.execute_in_each(needy, _DOWNLOAD, network=True) and not site.setup:
            env["GOMODCACHE"] = settings["GOMODCACHE"]
            site.install_failed("go mod download", fatal=False)

    def cache_keys(self, digest: str) -> dict[str, str]:
        return {"CGO_CPPFLAGS": f"{os.environ.get('CGO_CPPFLAGS', '')} -DCODEX_WORKER_C_FILES=0x{digest[:16]}".strip()}

    def _has_tests(self, folder: Path) -> bool:
        return any(folder in Path(test).parents for test in self.checkout.tracked(["*_test.go"]))

    @cached_property
    def _settings(self) -> dict[str, str]:
        names = ("GOMODCACHE", "GOFLAGS", "GOPRIVATE", "GONOSUMDB", "GOSUMDB", "GOPROXY")
        values = ask("go", "env", *names, cwd=Path(os.sep)).split("\n")
        return dict(zip(names, values, strict=True)) if len(values) == len(names) else {}
