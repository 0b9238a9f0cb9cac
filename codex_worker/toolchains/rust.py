"""Rust: the user's registry, read-only, for as long as it has every crate; and a target folder to each worktree."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from codex_worker.repo.files import remove
from codex_worker.repo.worktree import Worktree
from codex_worker.toolchains.base import Kind, LockFile, Toolchain, Variables, texts_of
from codex_worker.toolchains.formats import Toml
from codex_worker.toolchains.reading import modified_at, parsed, table, text_of
from codex_worker.toolchains.site import Provided, Site
from codex_worker.toolchains.tree import Tree

# Cargo checks these before it uses them. The rest, such as the binary of a target that is gone, it never looks at.
_CHECKED_BY_CARGO = {".fingerprint", "build", "deps", "incremental"}
_SETTINGS = (".cargo/config.toml", ".cargo/config")
_TABLES = ("dependencies", "dev-dependencies", "build-dependencies")
_CARGO_TOML = Toml(
    lists=(*_TABLES, *(f"target.*.{name}" for name in _TABLES), "workspace.dependencies"),
    locked=("package.name", "package.version", "workspace", "features", "patch"),
)


class Rust(Toolchain):
    name = "rust"
    suffixes = (".rs",)
    programs = ("cargo", "rustc")
    manifests = ("Cargo.toml", "Cargo.lock", "rust-toolchain", "rust-toolchain.toml", *_SETTINGS)
    formats = {"Cargo.toml": _CARGO_TOML}
    lock_files = {"Cargo.lock": LockFile(update="cargo update --workspace", install="cargo fetch")}
    variables = Variables(
        passed="RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL RUSTFLAGS",
        folders={"CARGO_HOME": [".cargo"], "RUSTUP_HOME": [".rustup"]},
        mirrors="CARGO_HTTP_CAINFO",
    )
    ci_checks = {"cargo fmt": "format", "cargo clippy": "lint", "cargo test": "test", "cargo nextest run": "test"}

    def detect(self, folder: Path) -> dict[Kind, str]:
        project = self.tree.root / folder
        if not (project / "Cargo.toml").exists():
            return {}
        manifest = parsed(project / "Cargo.toml")
        lints = table(manifest, "lints") | table(manifest, "workspace", "lints")
        checks: dict[Kind, str] = {"test": "cargo test --workspace"}
        if shutil.which("cargo-clippy") and ("clippy" in lints or any(project.glob("*clippy.toml"))):
            checks["lint"] = "cargo clippy --workspace --all-targets"
        return checks

    def recognise(self, folder: Path, words: list[str]) -> tuple[Kind, str] | None:
        found = super().recognise(folder, words)
        if found and words[1] != "test" and not shutil.which(f"cargo-{words[1]}"):
            return None
        return None if found and words[1] == "fmt" and "--check" not in words else found

    def stamp(self) -> object:
        rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
        return self.declared and modified_at(rustup / "settings.toml", *rustup.glob("toolchains/*/bin/rustc"))

    async def provide(self, site: Site) -> None:
        crates = site.tree.folders_with("Cargo.toml")
        if not (roots := [crate for crate in crates if not set(crate.parents).intersection(crates)]):
            return
        _keep_builds(site, crates, roots)
        site.provided.offline["CARGO_NET_OFFLINE"] = "true"
        needy = _to_fetch(site.tree, crates, roots)
        if not site.setup and await site.execute_in_each(needy, "cargo fetch"):
            return
        _use_own_home(site)
        if not await site.execute_in_each(needy, "cargo fetch", network=self.may_download(site)) and not site.setup:
            del site.provided.env["CARGO_HOME"]
            site.install_failed("cargo fetch", fatal=False)

    async def lock(self, site: Site, folder: Path, name: str) -> bool:
        _use_own_home(site)
        return await super().lock(site, folder, name)

    def registries(self, tree: Tree) -> Mapping[str, object]:
        return texts_of(tree, _SETTINGS)

    def build_logic(self, tree: Tree) -> Mapping[str, object]:
        """Cargo's settings can name programs, which it runs even to download."""
        settings = {path: parsed(tree.root / path) for path in tree.tracked(_SETTINGS)}
        return {path: table(each, "build") | table(each, "registry") for path, each in settings.items()}

    def tidy(self, worktree: Worktree, provided: Provided) -> None:
        for target in (worktree.path / name for name in provided.builds):
            if target.is_dir() and target.resolve() == target:
                _keep_only_checked(target, set(provided.crates), depth=2)


def _keep_builds(site: Site, crates: list[Path], roots: list[Path]) -> None:
    provided = site.provided
    provided.builds.extend(str(root / "target") for root in roots)
    own = (parsed(site.tree.root / crate / "Cargo.toml") for crate in crates if "vendor" not in crate.parts)
    provided.crates.extend(str(table(manifest, "package").get("name", "")) for manifest in own)
    # The user's config may name one target folder for all, in which another worktree's build would be used.
    target = str(site.tree.root / roots[0] / "target") if len(roots) == 1 else "target"
    provided.env.update(CARGO_TARGET_DIR=target, CARGO_BUILD_BUILD_DIR=target)


def _to_fetch(tree: Tree, crates: list[Path], roots: list[Path]) -> list[Path]:
    if not any(_CARGO_TOML.packages(text_of(tree.root / crate / "Cargo.toml")) for crate in crates):
        return []
    return sorted({*filter(tree.is_product, roots), *filter(tree.is_main, tree.folders_with("Cargo.lock"))})


def _use_own_home(site: Site) -> None:
    home = site.caches / "cargo"
    users_settings = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo", "config.toml")
    home.mkdir(exist_ok=True)
    if users_settings.exists() and not os.path.lexists(home / "config.toml"):
        (home / "config.toml").symlink_to(users_settings)
    site.provided.env["CARGO_HOME"] = str(home)
    site.setup_env["CARGO_NET_RETRY"] = "1"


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
