"""Which gates a project has: those in its config, or else those that it declares to its own tools."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from codex_worker.config import FILE_NAME, Config, Gate
from codex_worker.errors import SetupError
from codex_worker.gates.checkout import Checkout
from codex_worker.gates.ecosystems import ECOSYSTEMS
from codex_worker.gates.ecosystems.base import Check, Ecosystem, in_folder, is_near_the_top, text_of
from codex_worker.gates.runner import SETUP

_MAKE_TARGETS: dict[Check, tuple[str, ...]] = {
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "types"),
    "test": ("test", "tests", "check"),
}


def choose_gates(root: Path, config: Config) -> list[Gate]:
    if config.gates is not None:
        if any(gate.name == SETUP for gate in config.gates):
            raise SetupError(f"{FILE_NAME}: the gate name `{SETUP}` is kept for the `setup` command. Rename that gate.")
        return config.gates
    if gates := detect_gates(root):
        return gates
    raise SetupError(
        f"No tests or linters were found, so nothing could check the workers' changes. Add to {FILE_NAME}:\n\n"
        '[[gates]]\nname = "test"\nrun = "YOUR TEST COMMAND"\n\n'
        "To land changes unchecked, write `gates = []` instead."
    )


def detect_gates(root: Path) -> list[Gate]:
    """The checks of each language, cheapest first. Make targets serve for the kinds that no language has."""
    checkout = Checkout(root)
    found = [check for ecosystem in ECOSYSTEMS for check in _checks(ecosystem(checkout))]
    kinds = Counter(kind for kind, _, _ in found)
    found += [(kind, "make", command) for kind, command in _make_checks(root).items() if kind not in kinds]
    found.sort(key=lambda check: get_args(Check).index(check[0]))
    return [Gate(name=f"{kind}-{owner}" if kinds[kind] > 1 else kind, run=command) for kind, owner, command in found]


def _checks(ecosystem: Ecosystem) -> Iterator[tuple[Check, str, str]]:
    """The kind, owner and command of the checks at the top, and of those further down that these do not take in."""
    language = type(ecosystem).__name__.lower()
    found: dict[Path, dict[Check, str]] = {}
    for folder in sorted({Path(), *filter(is_near_the_top, ecosystem.homes(ecosystem.declared))}):
        above = {kind for parent in folder.parents for kind in found.get(parent, ())}
        if above and ecosystem.is_tested_apart(folder):
            above = set()
        found[folder] = {} if "test" in above else ecosystem.detect(folder)
        for kind, command in found[folder].items():
            if kind not in above:
                yield kind, f"{language}-{folder}" if folder.parts else language, in_folder(folder, command)


def _make_checks(root: Path) -> dict[Check, str]:
    makefile = next(filter(None, (text_of(root / name) for name in ("GNUmakefile", "makefile", "Makefile"))), "")
    targets = {target for rule in re.findall(r"(?m)^(\w[\w .-]*):(?!:?=)", makefile) for target in rule.split()}
    chosen = {kind: next((name for name in names if name in targets), None) for kind, names in _MAKE_TARGETS.items()}
    return {kind: f"make {target}" for kind, target in chosen.items() if target}
