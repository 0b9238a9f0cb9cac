"""The sandbox policy, written once for workers, gates and set-up."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Mode = Literal["workspace-write", "read-only", "danger-full-access"]


@dataclass(frozen=True)
class Sandbox:
    """Where a piece of untrusted code runs, and all that it gets."""

    folder: Path
    """The working directory; writable unless the mode is read-only."""
    env: dict[str, str] = field(default_factory=dict)
    """The whole environment of its commands. Nothing is inherited."""
    writable: tuple[Path, ...] = ()
    network: bool | tuple[str, ...] = False
    """False leaves it a loopback of its own; domains are let through; True is the host's whole network."""
    mode: Mode = "workspace-write"
