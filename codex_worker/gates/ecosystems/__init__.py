"""One module for each language: which gates its projects declare, and how a worktree gets their dependencies."""

from codex_worker.gates.ecosystems.base import Ecosystem
from codex_worker.gates.ecosystems.go import Go
from codex_worker.gates.ecosystems.node import Node
from codex_worker.gates.ecosystems.python import Python
from codex_worker.gates.ecosystems.rust import Rust

ECOSYSTEMS: tuple[type[Ecosystem], ...] = (Python, Node, Go, Rust)
