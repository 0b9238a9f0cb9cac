"""Which gates a project has: those in its config, or else those that it declares to its own tools."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, get_args

from codex_worker.config import FILE_NAME, Config, Gate
from codex_worker.errors import SetupError
from codex_worker.gates.checkout import Checkout
from codex_worker.gates.ecosystems import ECOSYSTEMS
from codex_worker.gates.ecosystems.base import Check, Ecosystem, in_folder, is_near_the_top, is_product, text_of
from codex_worker.gates.runner import SETUP

_MAKE_TARGETS: dict[Check, tuple[str, ...]] = {
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "types"),
    "test": ("test", "tests", "check"),
}
_SUFFIXES = "py js jsx ts tsx vue go rs java kt scala swift dart cs fs rb php ex exs c cc cpp m zig hs clj lua"
_CODE = [f"*.{suffix}" for suffix in _SUFFIXES.split()]


class _Found(NamedTuple):
    kind: Check
    tool: str
    folder: Path
    command: str

    def gate(self, *, alone: bool) -> Gate:
        """Named for its kind and, unless it is `alone` of that kind, for whose it is."""
        owner = f"{self.tool}-{self.folder}" if self.folder.parts else self.tool
        return Gate(name=self.kind if alone else f"{self.kind}-{owner}", run=in_folder(self.folder, self.command))


def choose_gates(root: Path, config: Config) -> list[Gate]:
    if config.gates is not None:
        if any(gate.name == SETUP for gate in config.gates):
            raise SetupError(f"{FILE_NAME}: the gate name `{SETUP}` is kept for the `setup` command. Rename that gate.")
        return config.gates
    if gates := detect_gates(root):
        return gates
    raise SetupError(
        "No tests or linters were found for the main code, so nothing could check the workers' changes. "
        f"Add to {FILE_NAME}:\n\n"
        '[[gates]]\nname = "test"\nrun = "YOUR TEST COMMAND"\n\n'
        "To land changes unchecked, write `gates = []` instead."
    )


def detect_gates(root: Path) -> list[Gate]:
    """The checks of each language, cheapest first. Make targets serve for the kinds that no language has.

    There are none when those that were found belong to side projects, and would let most of the code land unchecked.
    """
    checkout = Checkout(root)
    found = [check for ecosystem in ECOSYSTEMS for check in _checks(ecosystem(checkout))]
    kinds = Counter(check.kind for check in found)
    found += [_Found(kind, "make", Path(), run) for kind, run in _make_checks(root).items() if kind not in kinds]
    if not _cover_most_code(checkout, {check.folder for check in found}):
        return []
    found.sort(key=lambda check: get_args(Check).index(check.kind))
    return [check.gate(alone=kinds[check.kind] <= 1) for check in found]


def _checks(ecosystem: Ecosystem) -> Iterator[_Found]:
    """The checks at the top, and those further down that these do not take in."""
    language = type(ecosystem).__name__.lower()
    found: dict[Path, dict[Check, str]] = {}
    for folder in sorted({Path(), *filter(is_near_the_top, ecosystem.homes(ecosystem.declared))}):
        above = {kind for parent in folder.parents for kind in found.get(parent, ())}
        if above and ecosystem.is_tested_apart(folder):
            above = set()
        found[folder] = {} if "test" in above else ecosystem.detect(folder)
        for kind, command in found[folder].items():
            if kind not in above:
                yield _Found(kind, language, folder, command)


def _cover_most_code(checkout: Checkout, folders: set[Path]) -> bool:
    if Path() in folders:
        return True
    files = Counter(path.rpartition("/")[0] for path in checkout.tracked(_CODE))
    inside, outside = 0, 0
    for folder, count in ((Path(name), count) for name, count in files.items()):
        if folders.intersection((folder, *folder.parents)):
            inside += count
        elif is_product(folder):
            outside += count
    return inside >= outside


def _make_checks(root: Path) -> dict[Check, str]:
    makefile = next(filter(None, (text_of(root / name) for name in ("GNUmakefile", "makefile", "Makefile"))), "")
    targets = {target for rule in re.findall(r"(?m)^(\w[\w .-]*):(?!:?=)", makefile) for target in rule.split()}
    chosen = {kind: next((name for name in names if name in targets), None) for kind, names in _MAKE_TARGETS.items()}
    return {kind: f"make {target}" for kind, target in chosen.items() if target}
