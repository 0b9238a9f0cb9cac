"""The experiments of `doctor`: the gates must pass on the last commit, and fail when any language's code is broken."""

import re
from dataclasses import dataclass
from typing import Self

from codex_worker.config import FILE_NAME, Config, Gate
from codex_worker.gates import GateJob, GateReport, GateResult, GateRunner
from codex_worker.gates.detection.coverage import code_by_language
from codex_worker.gates.runner import SETUP, Unwatched
from codex_worker.onboarding import fixes
from codex_worker.onboarding.diagnosis import Notes, Observation, Verdict
from codex_worker.repo.repository import LINK, Blob, Repository
from codex_worker.screen.layout import Kind, Layout
from codex_worker.toolchains import TOOLCHAINS
from codex_worker.toolchains.base import SYNTAX_ERROR
from codex_worker.toolchains.tree import Tree, named

MAX_LANGUAGES = 4
MAJOR_SHARE = 0.25
"""Of the source files. A smaller language that no gate checks gets only a note."""

_SHOWN_LINES = 20
_NAMES_A_DOCUMENT = re.compile(r"\.(?:md|rst|adoc)\b")
_NAMES_TESTS = re.compile(r"""(?i)test(?! +(?:-[a-z] |[!"$]))""")  # other than the shell's `test`
_NAMES_A_LINTER = re.compile(r"(?i)lint|ruff|flake8|black|isort|prettier|biome|mypy|pyright|format")
_NAMES_A_RUNNER = re.compile(r"(?:py|unit|vi)test|\b(?:npm|pnpm|yarn|bun|make|run) test")
_MANIFEST = named(name for toolchain in TOOLCHAINS for name in toolchain.manifests)
_BLIND_FIX = (
    "It runs no test of this code, hides its exit status, or tests a copy from outside the worktree.\n"
    f"Mend its `run` in {FILE_NAME}. If `setup` builds the project, move that into the gate."
)


@dataclass(frozen=True)
class Breakage:
    """The base with one language's source code broken, and its tests and their set-up whole."""

    language: str
    commit: str
    share: float


@dataclass(frozen=True)
class Trial:
    repo: Repository
    config: Config
    gates: list[Gate]
    base: str
    breakages: list[Breakage]
    notes: Notes

    @classmethod
    async def prepare(cls, repo: Repository, config: Config, gates: list[Gate], base: str, notes: Notes) -> Self:
        breakages = await _break_each_language(repo, Layout(config.overridden(gates=gates), repo.subfolder), base)
        if not breakages:
            notes.say("note", "There is no source code yet to break, so the gates are not tried on any")
        return cls(repo, config, gates, base, breakages, notes)

    async def run(self, runner: GateRunner, node: str | None = None) -> None:
        first = await _gate(runner, self.base)
        second = await _gate(runner, self.base) if any(map(_may_be_flaky, first.results)) else first
        retried = {result.name: result for result in second.results}
        for result in first.results:
            self.notes.add(await self._judge(result, retried.get(result.name, result), node))
        if self.breakages and all(result.passed or fixes.has_known_failures(result) for result in second.results):
            await self._try_broken_code(runner, second, f"Node {node}: " if node else "")

    async def _judge(self, result: GateResult, again: GateResult, node: str | None) -> Observation:
        subject = f"{f'Node {node}: ' if node else ''}{result.name} on the last commit ({result.seconds:.1f} s)"
        flaky = tuple(sorted(_failed(result) ^ _failed(again))) if result.tests and again.tests else ()
        lines = [f"Flaky: {name}" for name in flaky[:_SHOWN_LINES]]
        verdict: Verdict = "ok"
        if result.passed != again.passed:
            verdict = "note"
            lines.append("It failed once in two runs. A run tries a failed gate again before it blames a change.")
        elif not result.passed:
            verdict = "note" if self.config.allow_known_failures and fixes.has_known_failures(result) else "fail"
            lines += [*_evidence(result, again), "", fixes.ON_A_NODE if node else await self._fix(result)]
        return Observation(verdict=verdict, subject=subject, detail="\n".join(lines), result=result, flaky=flaky)

    async def _fix(self, result: GateResult) -> str:
        runs_tests = any(gate.name == result.name and _runs_tests(gate) for gate in self.gates)
        return await fixes.fix_for(result, self.repo, self.config, runs_tests=runs_tests)

    async def _try_broken_code(self, runner: GateRunner, whole: GateReport, where: str) -> None:
        about_code = [gate for gate in self.gates if _is_about_code(gate)]
        if not about_code:
            self.notes.say("note", f"{where}No gate is about code, so broken code would land")
            return
        noticed = {each: _worse(whole, await _gate(runner, each.commit)) for each in self.breakages}
        alert = set[str]().union(*noticed.values())
        if blind := _blind(about_code, alert):
            self.notes.say("fail", f"{where}{', '.join(blind)} passed with every source file broken", _BLIND_FIX)
        if alert:
            for breakage, names in noticed.items():
                self._describe(breakage, names, where)

    def _describe(self, breakage: Breakage, failing: list[str], where: str) -> None:
        subject = f"{where}Broken {breakage.language} code"
        if failing:
            self.notes.say("ok", f"{subject} fails {', '.join(failing)}")
        else:
            fix = f"It is {breakage.share:.0%} of the source files. Add a gate for it to {FILE_NAME}."
            self.notes.say("fail" if breakage.share >= MAJOR_SHARE else "note", f"{subject} passes every gate", fix)


async def _gate(runner: GateRunner, commit: str) -> GateReport:
    return await runner.run(GateJob(commit=commit), Unwatched())


async def _break_each_language(repo: Repository, layout: Layout, base: str) -> list[Breakage]:
    files = await repo.files(base)
    plain = (path for path, blob in files.items() if blob.mode != LINK and not _MANIFEST.search(path))
    code = code_by_language(Tree(repo.root, plain, repo.subfolder))
    sources = {name: [path for path in paths if layout.kind(path) is Kind.SOURCE] for name, paths in code.items()}
    largest = sorted(filter(sources.get, sources), key=lambda name: -len(sources[name]))[:MAX_LANGUAGES]
    texts = {toolchain.name: toolchain.broken for toolchain in TOOLCHAINS}
    breakages = []
    for language in largest:
        broken = await repo.write(texts.get(language, SYNTAX_ERROR))
        blobs = {path: Blob(files[path].mode, broken) for path in sources[language]}
        commit = await repo.overlay(base, blobs, "Break the source code")
        breakages.append(Breakage(language, commit, len(blobs) / sum(map(len, sources.values()))))
    return breakages


def _may_be_flaky(result: GateResult) -> bool:
    return not (result.passed or result.timed_out or result.name == SETUP)


def _failed(result: GateResult) -> set[str]:
    return set(result.tests.failed) if result.tests else set()


def _evidence(result: GateResult, again: GateResult) -> list[str]:
    """The tests that failed both times, or else the output, which is already cut to its errors and its summary."""
    names = sorted(_failed(result) & _failed(again))
    more = [f"and {len(names) - _SHOWN_LINES} more"] if names[_SHOWN_LINES:] else []
    return [f"Fails: {name}" for name in names[:_SHOWN_LINES]] + more or result.output.split("\n")


def _worse(whole: GateReport, broken: GateReport) -> list[str]:
    """The gates that fail on the broken commit in a way that they did not before."""
    known = {result.name: _failed(result) for result in whole.results}
    failures = (result for result in broken.results if not result.passed)
    return [each.name for each in failures if not _failed(each) or _failed(each) - known.get(each.name, set())]


def _blind(gates: list[Gate], alert: set[str]) -> list[str]:
    """The gates that should have noticed broken code: all of them if none did, and otherwise the tests."""
    suspects = filter(_runs_tests, gates) if alert else gates
    return [gate.name for gate in suspects if gate.name not in alert]


def _is_about_code(gate: Gate) -> bool:
    return bool(_NAMES_TESTS.search(gate.name)) or not _NAMES_A_DOCUMENT.search(gate.run)


def _runs_tests(gate: Gate) -> bool:
    """To a linter, as in `ruff check src tests`, the word is only a folder."""
    pattern = _NAMES_A_RUNNER if _NAMES_A_LINTER.search(gate.run) else _NAMES_TESTS
    return bool(_NAMES_TESTS.search(gate.name) or pattern.search(gate.run))
