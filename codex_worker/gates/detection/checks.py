"""A project's checks: what its CI runs, and from its manifests what that leaves out."""

import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import get_args

from codex_worker.gates.detection.coverage import Check, languages_run_by, ungated
from codex_worker.gates.detection.workflows import Command, ci_commands
from codex_worker.toolchains import make
from codex_worker.toolchains.base import Kind, Toolchain
from codex_worker.toolchains.commands import has_side_effects, kind_by_name, reaches_out
from codex_worker.toolchains.reading import text_of
from codex_worker.toolchains.tree import Tree

# Make's tests are added to those of the languages when these leave more than this share of the code.
_MAX_UNGATED_SHARE = 0.1


def find_checks(tree: Tree, toolchains: Sequence[Toolchain], code: dict[str, list[str]]) -> list[Check]:
    """Cheapest first. CI may build before it lints, for a reason, so its own order stands but for the tests."""
    commands = [command for command in ci_commands(tree) if _is_in_the_project(tree, command)]
    ci = _from_ci(tree, toolchains, commands)
    checks = list(ci)
    for toolchain in toolchains:
        for check in _from_manifests(toolchain):
            if not _is_left_to(ci, check) or _may_be_lost(toolchain, commands, ci, check):
                checks.append(check)
    checks += list(_from_makefile(tree, code, checks, kinds=["test"] if ci else list(make.TARGETS)))
    order = get_args(Kind)
    checks.sort(key=lambda check: 0 if check in ci and check.kind != "test" else order.index(check.kind))
    return [*_generators(toolchains, checks), *checks]


def _is_in_the_project(tree: Tree, command: Command) -> bool:
    folder = command.folder
    return folder.is_relative_to(tree.top) and tree.tracks(tree.root / folder) and tree.is_product(folder)


def _from_ci(tree: Tree, toolchains: Sequence[Toolchain], commands: Sequence[Command]) -> list[Check]:
    found: dict[tuple[Path, str], Check] = {}
    for command in commands:
        if not command.is_plain or reaches_out(" ".join(command.words)):
            continue
        check = _recognise(tree, toolchains, command)
        if check and not (command.ships and check.kind == "check"):
            found.setdefault((check.folder, check.command), replace(check, env=command.env))
    return list(found.values())


def _from_manifests(toolchain: Toolchain) -> Iterator[Check]:
    """The checks at the top, and those further down that these do not take in."""
    tree = toolchain.tree
    homes = (home for home in filter(tree.is_main, toolchain.homes(tree)) if home.is_relative_to(tree.top))
    found: dict[Path, dict[Kind, str]] = {}
    for folder in sorted({tree.top, *homes}):
        above = set[Kind]().union(*(found.get(parent, ()) for parent in folder.parents))
        if above and toolchain.is_tested_apart(folder):
            above = set()
        found[folder] = {} if "test" in above else toolchain.detect(folder)
        for kind, command in found[folder].items():
            if kind not in above:
                yield Check.of(toolchain, folder, kind, command)


def _generators(toolchains: Sequence[Toolchain], checks: list[Check]) -> Iterator[Check]:
    """Borrowing runs no install, so the code that one would generate for the checks is missing or stale."""
    for toolchain in toolchains:
        tree = toolchain.tree
        checked = [check.folder for check in checks if check.covers(toolchain.name)]
        for home in filter(tree.is_main, toolchain.homes(tree)):
            if any(map(home.is_relative_to, checked)) and (command := toolchain.generator(home)):
                yield Check.of(toolchain, home, "generate", command)


def _is_left_to(ci: Sequence[Check], check: Check) -> bool:
    """Whether CI makes a declared check needless. A linter that it leaves out may well be red; tests always run."""
    kinds = {each.kind for each in ci if _checks_the_same(each, check)}
    if check.kind == "test":
        return "test" in kinds
    if check.kind == "build":
        return bool(kinds & {"build", "types", "check"})
    return bool(kinds - {"build"})


def _may_be_lost(toolchain: Toolchain, commands: Sequence[Command], ci: Sequence[Check], check: Check) -> bool:
    """Whether CI may run this suite in a way that we cannot take over, while those that we can run only a part."""
    if check.kind != "test":
        return False
    taken = (each for each in ci if each.kind == "test" and _checks_the_same(each, check))
    if any(_runs_all_of(each, check) for each in taken):
        return False
    return any(_hides_tests(toolchain, command) for command in commands if command.folder == check.folder)


def _runs_all_of(ci: Check, declared: Check) -> bool:
    """Whether it names nothing that the declared suite does not, or is a target or a script that is plainly `test`."""
    operands = [word for word in ci.command.split() if not word.startswith("-")]
    if ci.tool != declared.tool:
        return Path(operands[-1]).stem in make.TARGETS["test"]
    return set(operands) <= set(declared.command.split())


def _hides_tests(toolchain: Toolchain, command: Command) -> bool:
    if reaches_out(" ".join(command.words)):  # an install, or tests that no sandbox could run
        return False
    if found := toolchain.recognise(command.folder, command.words):
        return found[0] == "test" and not command.is_plain
    return not set(toolchain.test_programs).isdisjoint(command.words)


def _from_makefile(tree: Tree, code: dict[str, list[str]], others: list[Check], kinds: list[Kind]) -> Iterator[Check]:
    """The targets for the kinds of check that there are none of, and the tests if they cover what the others miss."""
    makefile = make.Makefile(tree.root / tree.top)
    for kind in kinds:
        if not (target := makefile.first_of(make.TARGETS[kind])):
            continue
        recipe = makefile.script(target)
        check = Check(kind, "make", tree.top, f"make {target}", languages_run_by(recipe))
        is_only_one = all(other.kind != kind for other in others)
        if kind == "test":
            if is_only_one or _covers_much_more(code, others, check):
                yield check
        elif is_only_one and not reaches_out(recipe):
            yield check


def _covers_much_more(code: dict[str, list[str]], others: list[Check], check: Check) -> bool:
    gain = len(ungated(code, others)) - len(ungated(code, [*others, check]))
    return gain > _MAX_UNGATED_SHARE * sum(map(len, code.values()))


def _checks_the_same(ci: Check, declared: Check) -> bool:
    if ci.tool == declared.tool:
        return ci.folder == declared.folder
    return declared.tool in ci.languages and declared.folder.is_relative_to(ci.folder)


def _recognise(tree: Tree, toolchains: Sequence[Toolchain], command: Command) -> Check | None:
    for toolchain in toolchains:
        if found := toolchain.recognise(command.folder, command.words):
            return Check.of(toolchain, command.folder, *found)
    name, script = _script_behind(tree, command)
    kind = kind_by_name(name)
    if not kind or has_side_effects(name, script) or (kind == "format" and "check" not in name + script):
        return None
    tool = "make" if "make" in command.words else "script"
    return Check(kind, tool, command.folder, shlex.join(command.words), languages_run_by(script))


def _without_runner(words: list[str]) -> list[str]:
    """A command less the likes of `uv run --frozen`, which only choose its environment."""
    if words[1:2] != ["run"] or not shutil.which(words[0]):
        return words
    return list(dropwhile(lambda word: word.startswith("-"), words[2:])) or words


def _script_behind(tree: Tree, command: Command) -> tuple[str, str]:
    """The name and the text of the make target or the script that a command runs. Another tool's text is unknown."""
    program, *arguments = _without_runner(command.words)
    folder = tree.root / command.folder
    if program == "make":
        makefile = make.Makefile(folder)
        targets = list(filter(makefile.has, arguments))
        return " ".join(targets), "\n".join(map(makefile.script, targets))
    script = folder / (arguments[0] if program in ("sh", "bash") and arguments else program)
    if tree.tracks(script) and (text := text_of(script)):
        return script.stem, text
    if arguments[:1] == ["test"] and not languages_run_by(program) and shutil.which(program):  # as `mix test`
        return "test", ""
    return "", ""
