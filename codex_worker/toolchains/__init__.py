"""One module for each language: its files, its checks, and how its packages are installed and locked."""

from codex_worker.toolchains.base import Toolchain
from codex_worker.toolchains.go import Go
from codex_worker.toolchains.java import Java
from codex_worker.toolchains.node.toolchain import Node
from codex_worker.toolchains.php import Php
from codex_worker.toolchains.python.toolchain import Python
from codex_worker.toolchains.ruby import Ruby
from codex_worker.toolchains.rust import Rust

TOOLCHAINS: tuple[type[Toolchain], ...] = (Python, Node, Go, Rust, Ruby, Java, Php)
