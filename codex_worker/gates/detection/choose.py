"""From a project's checks to its gates, or to a refusal when they would let most of its code land unchecked."""

import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from anyio.to_thread import run_sync

from codex_worker.config import FILE_NAME, Config, Gate
from codex_worker.errors import SetupError
from codex_worker.gates.detection.checks import find_checks
from codex_worker.gates.detection.coverage import Check, code_by_language, summarise, ungated
from codex_worker.gates.environment import Checkout
from codex_worker.gates.runner import SETUP
from codex_worker.repo.repository import Repository
from codex_worker.toolchains import TOOLCHAINS
from codex_worker.toolchains.site import in_folder
from codex_worker.toolchains.tree import Tree

_HOW_TO_ADD_A_GATE = (
    f'Add to {FILE_NAME}:\n\n[[gates]]\nname = "test"\nrun = "YOUR TEST COMMAND"\n\n'
    "To land changes unchecked, write `gates = []` instead."
)


@dataclass(frozen=True)
class Detected:
    gates: list[Gate]
    ungated: tuple[str, ...] = ()
    """The source files that no gate covers."""
    source_files: int = 0
    """How many there are in all."""
    missing_programs: tuple[str, ...] = ()
    """Those that the gates start with, and that are not on PATH."""

    @property
    def covers_most(self) -> bool:
        return 2 * len(self.ungated) <= self.source_files


def choose_gates(repo: Repository, config: Config) -> list[Gate]:
    """The gates, ready to run from the repository's root. A project with no code yet may have none."""
    checkout = Checkout(repo.root, top=repo.subfolder)
    if config.gates is not None:
        if any(gate.name == SETUP for gate in config.gates):
            raise SetupError(f"{FILE_NAME}: the gate name `{SETUP}` is kept for the `setup` command. Rename that gate.")
        return [_moved(gate, checkout.top) for gate in config.gates]
    detected = detect(checkout)
    if not detected.covers_most:
        raise SetupError(
            f"No tests or linters were found for the main code, {summarise(detected.ungated)}, so nothing could check "
            f"the workers' changes. {_HOW_TO_ADD_A_GATE}"
        )
    if detected.missing_programs and not (config.setup or config.cluster):
        missing = ", ".join(detected.missing_programs)
        raise SetupError(f"This project's checks need {missing}. Put that on PATH, or set `gates` in {FILE_NAME}.")
    return [_moved(gate, checkout.top) for gate in detected.gates]


def in_project(repo: Repository, command: str) -> str:
    """A command that was written for the project's folder, ready to run from the repository's root."""
    return in_folder(repo.subfolder, command)


async def detect_in(repo: Repository, config: Config, commit: str) -> Detected:
    """What a commit would get, with its gates ready to run from the repository's root."""
    with tempfile.TemporaryDirectory(prefix="codex-worker-") as scratch:
        index, folder = {"GIT_INDEX_FILE": f"{scratch}/index"}, Path(scratch, "tree")
        folder.mkdir()
        await repo.git("read-tree", commit, env=index)
        settings = ("-c", "core.symlinks=false", "-c", "core.sparseCheckout=false")  # a link could lead anywhere
        await repo.git(*settings, "checkout-index", "--all", f"--prefix={folder}/", env=index)
        tree = Tree(folder, await repo.files(commit), repo.subfolder)
        found = await run_sync(detect, Checkout(repo.root, top=repo.subfolder), tree)
    return replace(found, gates=[_moved(gate, repo.subfolder) for gate in found.gates])


def detect(checkout: Tree, tree: Tree | None = None) -> Detected:
    """The gates of `tree`, or else of the checkout, cheapest first, as a config in the project's folder has them."""
    tree = tree or checkout
    code = code_by_language(tree)
    checks = find_checks(tree, [toolchain(checkout, tree) for toolchain in TOOLCHAINS], code)
    return Detected(
        _gates(checks, tree.top), tuple(ungated(code, checks)), sum(map(len, code.values())), _missing_programs(checks)
    )


def _gates(checks: list[Check], top: Path) -> list[Gate]:
    """Each is named for its kind and, where others are of that kind too, for its tool and folder."""
    kinds, names, gates = Counter(check.kind for check in checks), Counter[str](), []
    for check in checks:
        folder = check.folder.relative_to(top)
        name = "-".join([check.kind, check.tool, str(folder)]).removesuffix("-.")
        name = name if kinds[check.kind] > 1 else check.kind
        names[name] += 1
        name += f"-{names[name]}" if names[name] > 1 else ""
        gate = Gate(name=name, run=check.command, env=check.env or [], junit=check.junit)
        gates.append(_moved(gate, folder))
    return gates


def _missing_programs(checks: list[Check]) -> tuple[str, ...]:
    programs = {check.command.split()[0] for check in checks}
    return tuple(sorted(program for program in programs if "/" not in program and not shutil.which(program)))


def _moved(gate: Gate, folder: Path) -> Gate:
    """A gate that was written for `folder`, to be run from the folder that holds that one."""
    junit = [str(folder / glob) for glob in gate.junit]
    return gate.model_copy(update={"run": in_folder(folder, gate.run), "junit": junit})
