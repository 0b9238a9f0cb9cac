"""What a Node package declares: its manager, its scripts, its dependencies and its workspace."""

import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from codex_worker.toolchains.reading import modified_at, parsed, table, text_of
from codex_worker.toolchains.tree import Tree

MANAGERS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
"""By lock file."""
DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
RESOLUTION = ("overrides", "resolutions", "pnpm", "workspaces", "patchedDependencies", "catalog", "catalogs")
"""The other keys that decide what is installed."""
PATCHES = "patches/*.patch"

_SETTINGS = {"pnpm-workspace.yaml": "pnpm", "bunfig.toml": "bun", ".yarnrc.yml": "yarn"}
_WRITTEN_BY_INSTALL = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")


@dataclass(frozen=True)
class Package:
    folder: Path
    """Absolute."""

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return parsed(self.folder / "package.json", json.loads)

    @cached_property
    def dependencies(self) -> dict[str, Any]:
        return {name: wanted for key in DEPENDENCIES for name, wanted in table(self.manifest, key).items()}

    @property
    def scripts(self) -> dict[str, str]:
        return {name: str(command) for name, command in table(self.manifest, "scripts").items()}

    @property
    def manager(self) -> str:
        named = str(self.manifest.get("packageManager")).partition("@")[0]
        if named in MANAGERS.values():
            return named
        locked = [manager for name, manager in MANAGERS.items() if (self.folder / name).exists()]
        configured = [manager for name, manager in _SETTINGS.items() if (self.folder / name).exists()]
        installed = [manager for manager in locked if len(locked) > 1 and shutil.which(manager)]
        return [*installed, *locked, *configured, "bun" if "@types/bun" in self.dependencies else "npm"][0]

    @property
    def is_locked(self) -> bool:
        return any((self.folder / name).exists() for name in MANAGERS)

    @property
    def is_workspace(self) -> bool:
        return "workspaces" in self.manifest or (self.folder / "pnpm-workspace.yaml").exists()

    @property
    def installed_at(self) -> int:
        """When its last install ended, or 0."""
        modules = self.folder / "node_modules"
        notes = (self.folder / ".pnp.cjs", *(modules / name for name in _WRITTEN_BY_INSTALL))
        return modified_at(*notes) or modified_at(modules)

    @property
    def is_installed(self) -> bool:
        """Whether an install ran to its end. Each tool but Bun writes a note last."""
        modules = self.folder / "node_modules"
        if self.manager == "bun":
            return all((modules / name).exists() for name in table(self.manifest, "dependencies"))
        return any((modules / name).exists() for name in _WRITTEN_BY_INSTALL)

    @property
    def patches(self) -> dict[str, str]:
        return {patch.name: text_of(patch) for patch in self.folder.glob(PATCHES)}

    def has_program(self, program: str, workspace: "Package") -> bool:
        """Whether a program is installed for it, or will be."""
        declared = " ".join(self.dependencies | workspace.dependencies).replace("typescript", "tsc")
        installed = any((each.folder / "node_modules" / ".bin" / program).exists() for each in (self, workspace))
        return installed or "/" in program or program in declared or bool(shutil.which(program))

    def runs(self, script: str, workspace: "Package") -> bool:
        """Whether it has this script, and the program that it starts with. A missing test runner is no excuse."""
        command = self.scripts.get(script, "")
        program = next((word for word in command.split() if "=" not in word), None)
        if not program or "no test specified" in command:
            return False
        return script == "test" or self.has_program(program, workspace)


def members(tree: Tree, folder: Path) -> list[Path]:
    """The folders of the other packages in the workspace at `folder`."""
    if not Package(tree.root / folder).is_workspace:
        return []
    below = (member for member in tree.folders_with("package.json") if folder in member.parents)
    return [member for member in below if not Package(tree.root / member).is_locked]


def workspace_of(tree: Tree, folder: Path) -> Package:
    """The package whose install serves the one in `folder`."""
    if not Package(tree.root / folder).is_locked:
        for parent in folder.parents:
            if (package := Package(tree.root / parent)).is_workspace:
                return package
    return Package(tree.root / folder)
