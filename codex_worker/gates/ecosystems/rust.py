"""Rust: the user's registry, read-only, for as long as it has every crate; and a target folder to each worktree."""

import os
import re
import shutil
from pathlib import Path

from codex_worker.gates.ecosystems.base import (
    Check,
    Ecosystem,
    Provided,
    Site,
    is_near_the_top,
    is_product,
    modified_at,
    parsed,
    table,
    text_of,
)
from codex_worker.repo.worktree import Worktree, remove

# Cargo checks these before it uses them. The rest, such as the binary of a target that is gone, it never looks at.
_CHECKED_BY_CARGO = {".fingerprint", "build", "deps", "incremental"}
_A_DEPENDENCY = re.compile(r"(?m)^\[.*dependencies(?:\..+\]|\]\s*(?:#.*\s*)*^[^\[#\s])")


class Rust(Ecosystem):
    manifests = ("Cargo.toml", "Cargo.lock", "rust-toolchain", "rust-toolchain.toml")

    def detect(self, folder: Path) -> dict[Check, str]:
        project = self.root / folder
        if not (manifest := text_of(project / "Cargo.toml")):
            return {}
        checks: dict[Check, str] = {"test": "cargo test --workspace"}
        if shutil.which("cargo-clippy") and ("lints.clippy" in manifest or any(project.glob("*clippy.toml"))):
            checks["lint"] = "cargo clippy --workspace --all-targets"
        return checks

    def is_tested_apart(self, folder: Path) -> bool:
        return str(folder / "Cargo.lock") in self.declared

    def stamp(self) -> object:
        rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
        return self.declared and modified_at(rustup / "settings.toml", *rustup.glob("toolchains/*/bin/rustc"))

    async def provide(self, site: Site) -> None:
        crates, tree = site.folders("Cargo.toml"), site.worktree.path
        roots = [crate for crate in crates if not set(crate.parents).intersection(crates)]
        if not roots:
            return
        site.provided.builds.extend(str(root / "target") for root in roots)
        own = (parsed(tree / crate / "Cargo.toml") for crate in crates if "vendor" not in crate.parts)
        site.provided.crates.extend(str(table(manifest, "package").get("name", "")) for manifest in own)
        env = site.provided.env
        # The user's config may name one target folder for all, in which another worktree's build would be used.
        env["CARGO_TARGET_DIR"] = str(tree / roots[0] / "target") if len(roots) == 1 else "target"
        env["CARGO_BUILD_BUILD_DIR"] = env["CARGO_TARGET_DIR"]
        site.provided.offline["CARGO_NET_OFFLINE"] = "true"
        site.setup_env["CARGO_NET_RETRY"] = "1"
        needy = any(_A_DEPENDENCY.search(text_of(tree / crate / "Cargo.toml")) for crate in crates)
        locked = filter(is_near_the_top, site.folders("Cargo.lock"))
        roots = sorted({*filter(is_product, roots), *locked}) if needy else []
        if not site.setup and await site.execute_in_each(roots, "cargo fetch"):
            return
        home, users_own = site.caches / "cargo", Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
        home.mkdir(exist_ok=True)
        if (users_own / "config.toml").exists() and not os.path.lexists(home / "config.toml"):
            (home / "config.toml").symlink_to(users_own / "config.toml")
        env["CARGO_HOME"] = str(home)
        if not await site.execute_in_each(roots, "cargo fetch", network=True) and not site.setup:
            del env["CARGO_HOME"]
            site.install_failed("cargo fetch", fatal=False)

    def tidy(self, worktree: Worktree, provided: Provided) -> None:
        for target in (worktree.path / name for name in provided.builds):
            if target.is_dir() and target.resolve() == target:
                _keep_only_checked(target, set(provided.crates), depth=2)


def _keep_only_checked(folder: Path, crates: set[str], depth: int) -> None:
    """Keep the dependencies and rustc's incremental work, and have the project's own `crates` built again.

    Cargo knows only of the inputs that a build script or macro declares, and never empties a build script's output.
    """
    for entry in folder.iterdir():
        if entry.is_symlink() or not entry.is_dir() or not (depth or entry.name in _CHECKED_BY_CARGO):
            remove(entry)
        elif entry.name in (".fingerprint", "build"):
            for unit in entry.iterdir():
                if crates.intersection((unit.name, unit.name.rpartition("-")[0])):
                    remove(unit)
        elif entry.name not in _CHECKED_BY_CARGO:
            _keep_only_checked(entry, crates, depth - 1)
