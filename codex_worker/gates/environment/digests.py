"""Short stand-ins for settings, by which two of them can be compared."""

import hashlib
import json

from codex_worker.toolchains import TOOLCHAINS
from codex_worker.toolchains.base import in_effect
from codex_worker.toolchains.tree import Tree


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def registry_digest(tree: Tree) -> str:
    """Stands for the settings that say where packages come from."""
    return digest([in_effect(toolchain(tree).registries(tree)) for toolchain in TOOLCHAINS])
