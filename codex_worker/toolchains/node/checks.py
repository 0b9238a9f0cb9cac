"""Which of a Node package's scripts and tools are checks."""

import json
import re
import shlex
import shutil
from itertools import dropwhile
from pathlib import Path

from codex_worker.toolchains.base import Kind, kind_by_prefix
from codex_worker.toolchains.commands import has_side_effects, kind_by_name, reaches_out
from codex_worker.toolchains.node import yarn
from codex_worker.toolchains.node.packages import MANAGERS, Package, members, workspace_of
from codex_worker.toolchains.reading import text_of
from codex_worker.toolchains.site import in_folder
from codex_worker.toolchains.tree import Tree

SCRIPTS: dict[Kind, tuple[str, ...]] = {
    "format": ("format:check", "check:format", "prettier:check"),
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "check-types", "check:types"),
    "test": ("test", "test:unit", "test:run", "test:ci"),
}
TOOLS: dict[str, Kind] = {
    **dict.fromkeys(("prettier --check", "prettier . --check", "prettier -c"), "format"),
    **dict.fromkeys(("eslint", "biome ci", "biome check", "biome lint", "oxlint", "stylelint"), "lint"),
    **dict.fromkeys(("tsc", "vue-tsc", "svelte-check"), "types"),
    **dict.fromkeys(("vitest", "jest", "mocha", "ava"), "test"),
}

_TEST_FILES = [f"*.{word}.{suffix}" for word in ("test", "spec") for suffix in ("js", "mjs", "jsx", "ts", "tsx")]
_SOURCE_FILES = ("*.js", "*.jsx", "*.mjs", "*.cjs", "*.ts", "*.tsx", "*.mts")
_LOOKS_LIKE_A_TEST = re.compile(r"(?i)(?:^|[/._-])(?:test|spec)s?(?:[._-]|/(?!setup\.))")
_RUNS_TESTS = re.compile(r"\b(?:vitest|jest|mocha)\b|--test\b|\b(?:run|p?npm|yarn|bun) test(?![\w:-])")
# A browser's tests need the whole application running, and a watcher never ends.
_NO_GATE = re.compile(r"(?:^|[&;])\s*(?:npx +)?(?:playwright|cypress)\b|\brun \S*e2e|--watch(?:All)?(?![\w=-]| false)")
_TYPE_CHECKERS = re.compile(r"\b(?:tsc|tsgo|svelte-check|astro check)\b")
# Prisma's client is made with the install, as it depends on the schema alone.
_GENERATOR = re.compile(r"(?:npx +)?(?!prisma )(\w[\w-]* +(?:prepare|sync|typegen|codegen|generate)(?: +[\w./=-]+)*)")
_OWN_COMMANDS = {"install", "i", "ci", "add", "audit", "pack", "publish", "version", "config", "dlx", "link", "update"}
_RUN_TOOL = {"npm": "npx --no --", "pnpm": "pnpm exec", "yarn": "yarn run", "bun": "bun run"}
# `next build` also fetches fonts and renders pages, which takes the network and the deployment's variables.
_NEXT_TYPES = (
    "{run} next typegen >/dev/null 2>&1 || "
    """printf '/// <reference types="%s" />\\n' next next/image-types/global >next-env.d.ts; """
)


class Checks:
    """Those of the package in one folder, with its workspace's members."""

    def __init__(self, tree: Tree, folder: Path) -> None:
        self._tree = tree
        self._folder = folder
        self._package = Package(tree.root / folder)
        self._workspace = workspace_of(tree, folder)
        self._members = [Package(tree.root / member) for member in members(tree, folder)]
        wanted = self._workspace.manager
        self._manager = wanted if wanted == "bun" or shutil.which(wanted) else "npm"

    def detect(self, *, for_one_commit: bool = False) -> dict[Kind, str]:
        if not (self._package.manifest or self._members):
            return {}
        checks = self._declared()
        if self._needs_build(checks) and (build := self._build()):
            checks.setdefault(*build)
        if len(checks) > 1 and self._has_no_tests_yet():
            test = checks.pop("test")
            if not for_one_commit:  # a later commit may bring some
                checks["test"] = f"{test}{' --' * (self._manager == 'npm')} --passWithNoTests"
        return checks

    def recognise(self, words: list[str]) -> tuple[Kind, str] | None:
        program, *rest = words
        if not self._package.manifest:
            return None
        if words[:2] in (["bun", "test"], ["node", "--test"]):
            return "test", shlex.join(words)
        if program not in (*MANAGERS.values(), "npx", "bunx") or not shutil.which(program):
            return None
        if program in MANAGERS.values() and (script := self._script_in(rest)):
            return self._recognise_script(script, words)
        return self._recognise_tool(rest)

    def generator(self) -> str | None:
        """Such as `nuxt prepare`. The rest of an install's hooks set up git hooks, patch packages or download."""
        hooks = ";".join(self._package.scripts.get(name, "") for name in ("postinstall", "prepare"))
        found = (_GENERATOR.fullmatch(command.strip()) for command in re.split(r"[;&|]+", hooks))
        commands = [each[1] for each in found if each and each[1].split()[0] not in MANAGERS.values()]
        return " && ".join(f"{_RUN_TOOL[self._manager]} {command}" for command in commands) or None

    def _declared(self) -> dict[Kind, str]:
        checks = {kind: command for kind, names in SCRIPTS.items() if (command := self._first_of(names))}
        if "test" not in checks and (test := self._bare_test_runner()):
            checks["test"] = test
        if "types" in checks and "next" in self._package.dependencies:
            checks["types"] = self._next_types() + checks["types"]
        return checks

    def _recognise_tool(self, arguments: list[str]) -> tuple[Kind, str] | None:
        command = list(dropwhile(lambda word: word in ("exec", "run", "x") or word.startswith("-"), arguments))
        kind = kind_by_prefix(TOOLS, command)
        if kind and self._package.has_program(command[0], self._workspace):
            return kind, f"{_RUN_TOOL[self._manager]} {shlex.join(command)}"
        return None

    def _script_in(self, arguments: list[str]) -> str | None:
        for word in arguments:
            if word in _OWN_COMMANDS and "run" not in arguments:
                return None
            if any(word in package.scripts for package in (self._package, *self._members)):
                return word
        return None

    def _recognise_script(self, script: str, words: list[str]) -> tuple[Kind, str] | None:
        owners = [self._package] if script in self._package.scripts else self._members
        owners = [package for package in owners if package.runs(script, self._workspace)]
        bodies = " ".join(package.scripts[script] for package in owners)
        if not owners or has_side_effects(script, bodies):
            return None
        if owners == [self._package] and "next build" in bodies:
            return self._build()
        kind = _kind_of_script(script, f"{' '.join(words)} {bodies}")
        return (kind, shlex.join(words)) if kind else None

    def _first_of(self, scripts: tuple[str, ...]) -> str | None:
        """The command for the first of these scripts that the package has, or else that a member has."""
        for script in scripts:
            if self._is_check(self._package, script):
                return f"{self._manager} run {script}"
        if scripts == SCRIPTS["test"] and (command := self._tests_of_each_member()):
            return command
        for script in scripts:
            if any(self._is_check(member, script) for member in self._members):
                return self._in_every_member(script)
        return None

    def _tests_of_each_member(self) -> str | None:
        """None if one command serves: it would miss no member's tests, and run no script that is no check."""
        names = SCRIPTS["test"]
        members = [each for each in self._members if self._tree.is_product(each.folder.relative_to(self._tree.root))]
        scripts = {each: next((name for name in names if self._is_check(each, name)), None) for each in members}
        usual = next((name for name in names if name in scripts.values()), None)
        if all(script == (usual if usual in each.scripts else None) for each, script in scripts.items()):
            return None
        runs = (
            in_folder(each.folder.relative_to(self._package.folder), f"{self._manager} run {script}")
            for each, script in scripts.items()
            if script
        )
        return " && ".join(f"({run})" for run in runs)

    def _is_check(self, package: Package, script: str) -> bool:
        command = package.scripts.get(script, "")
        if _NO_GATE.search(command):
            return False
        if command.startswith("next lint") and not _has_next_lint(package):
            return False
        return package.runs(script, self._workspace)

    def _in_every_member(self, script: str) -> str:
        if self._manager == "pnpm":
            return f"pnpm -r --if-present run {script}"
        if self._manager == "bun":
            return f"bun run --filter '*' {script}"
        if self._manager == "yarn" and yarn.needs_own_install(self._package.folder):
            return f"yarn workspaces foreach --all --topological-dev run {script}"
        return f"npm run {script} --workspaces --if-present"

    def _bare_test_runner(self) -> str | None:
        """The runner for tests that no script runs."""
        sample = self._a_unit_test()
        if sample is None or "@playwright/test" in sample:
            return None
        if self._manager == "bun":
            return "bun test"
        for runner, command in (("vitest", "vitest run"), ("jest", "jest")):
            if runner in self._package.dependencies:
                return f"{_RUN_TOOL[self._manager]} {command}"
        return "node --test" if "node:test" in sample else None

    def _a_unit_test(self) -> str | None:
        """The text of one test file that is this package's own."""
        others = set(self._tree.folders_with("package.json")) - {self._folder, *self._folder.parents}
        for test in self._tree.tracked_in(self._folder, _TEST_FILES):
            if others.isdisjoint(test.parents) and "e2e" not in test.parts:
                return text_of(self._tree.root / test)
        return None

    def _has_no_tests_yet(self) -> bool:
        """As in a scaffold, where Vitest and Jest fail for that alone."""
        if not re.fullmatch(r"(?:vitest|jest)\b[^&|;]*", self._package.scripts.get("test", "")):
            return False
        sources = self._tree.tracked_in(self._folder, _SOURCE_FILES)
        return not any(_LOOKS_LIKE_A_TEST.search(str(path.relative_to(self._folder))) for path in sources)

    def _needs_build(self, checks: dict[Kind, str]) -> bool:
        """Whether the build is the only check, or the only type check, or writes what other members import."""
        if not checks or any(map(self._exports_built_files, self._members)):
            return True
        packages = (self._package, *self._members)
        others = " ".join(package.scripts.get(script, "") for package in packages for script in ("lint", "test"))
        typed = any((package.folder / "tsconfig.json").exists() for package in packages)
        return typed and "types" not in checks and not _TYPE_CHECKERS.search(others)

    def _build(self) -> tuple[Kind, str] | None:
        folder, run = self._package.folder, _RUN_TOOL[self._manager]
        script = self._package.scripts.get("build", "")
        if "next build" in script:
            settings = "".join(map(text_of, folder.glob("next.config.*")))
            if not (folder / "tsconfig.json").exists() or re.search(r"ignoreBuildErrors: *true", settings):
                return None
            return "build", f"{self._next_types()}{run} tsc --noEmit --incremental false"
        command = None if reaches_out(script) else self._first_of(("build",))
        return ("build", command) if command else None

    def _next_types(self) -> str:
        """What has to precede a type check where git ignores the declarations that Next.js writes."""
        is_tracked = self._tree.tracks(self._package.folder / "next-env.d.ts")
        return "" if is_tracked else _NEXT_TYPES.format(run=_RUN_TOOL[self._manager])

    def _exports_built_files(self, package: Package) -> bool:
        entry_points = json.dumps([package.manifest.get(key) for key in ("main", "exports")])
        folders = re.findall(r'"(?:\./)?([\w-]+)/', entry_points)
        return "build" in package.scripts and not all(self._tree.tracks(package.folder / name) for name in folders)


def _kind_of_script(name: str, command: str) -> Kind | None:
    """None for a formatter that rewrites files."""
    kind = kind_by_name(name) or "check"
    if kind == "format" and not re.search(r"check|\bci\b|list-different| -[cl]\b", command):
        return None
    return "test" if kind == "check" and _RUNS_TESTS.search(command) else kind


def _has_next_lint(package: Package) -> bool:
    """Next 16 dropped the command, and earlier ones stop to ask questions where ESLint is not set up."""
    major = re.search(r"\d{1,4}", str(package.dependencies.get("next")))
    configured = any(package.folder.glob(".eslintrc*")) or any(package.folder.glob("eslint.config.*"))
    return major is not None and int(major[0]) < 16 and configured
