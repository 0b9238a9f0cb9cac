"""`codex-worker doctor`: tries all that a run relies on, and says how to mend what does not work."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from codex_worker.briefing.instructions import build_instructions, read_agents_file
from codex_worker.cli.signals import until_signalled
from codex_worker.cli.skills import claude_checks
from codex_worker.codex import Codex, Roles, open_backend
from codex_worker.config import FILE_NAME, Config, Gate
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.gates import GateJob, GateReport, GateResult, LocalGates, choose_gates
from codex_worker.gates.advice import Remedy, remedies
from codex_worker.gates.checkout import INCLUDE_FILE
from codex_worker.gates.runner import SETUP, Unwatched
from codex_worker.pipeline.preflight import Project, prove_sandbox
from codex_worker.plan import PlanFile
from codex_worker.records import RunOptions
from codex_worker.repo.repository import LINK, Blob, Repository
from codex_worker.screen.layout import Kind, Layout, is_code
from codex_worker.text import one_line, printable

_SHOWN_LINES = 20
_MAX_REMEDIES = 3
# Valid code where it can be, so that a linter's complaint cannot stand in for the tests'.
_BROKEN = {
    ".py": b'raise RuntimeError("broken on purpose")\n',
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx"), b'throw new Error("broken on purpose");\n'),
}
_GARBAGE = b") broken on purpose (\n"


def examine(folder: Path) -> int:
    doctor = _Doctor()
    until_signalled(lambda: doctor.examine(folder))
    print(f"\n{doctor.problems} to mend." if doctor.problems else "\nReady for `codex-worker run`.")
    return int(bool(doctor.problems))


class _Doctor:
    def __init__(self) -> None:
        self.problems = 0

    async def examine(self, folder: Path) -> None:
        repo = config = None
        with self._checking("git"):
            repo = await Repository.open(folder)
            self._say("ok", await repo.git("version"))
        if repo:
            with self._checking(FILE_NAME):
                config = Config.load(repo.root)
                roles = Roles.load(repo.root, config)
                self._say("ok", f"Settings, with the roles: {', '.join(roles.by_name)}")
        if repo and config:
            await self._project(repo, config)
        codex = await self._codex(config or Config())
        if repo and config and codex:
            with self._checking("Gates"):
                await self._gates(repo, config, codex)
        for subject, problem in claude_checks(repo.root) if repo else ():
            # `run` works without Claude Code, unless that is its reviewer.
            needed = config and config.review == "claude" and subject.startswith("Claude")
            self._say("ok" if not problem else "FAIL" if needed else "note", subject, problem or "")

    async def _project(self, repo: Repository, config: Config) -> None:
        with self._checking("AGENTS.md and rules"):
            read_agents_file(repo.root)
            build_instructions(repo.root)
            self._say("ok", "AGENTS.md and rules")
        with self._checking(config.plan):
            plan = PlanFile(repo.root / config.plan, config.markers).read()
            summary = f"{config.plan}: {len(plan.select())} open of {len(plan.tasks)} tasks"
            self._say("note" if plan.warnings else "ok", summary, "\n".join(plan.warnings[:_SHOWN_LINES]))
        with self._checking("Gates"):
            gates = choose_gates(repo.root, config)
            subject = "Detected gates" if config.gates is None else "Gates" if gates else "No gates: all changes land"
            self._say("ok" if gates else "note", subject, "\n".join(f"{gate.name}: {gate.run}" for gate in gates))
        if not self.problems:
            with self._checking("Starting a run"):
                project = await Project.inspect(repo.root, RunOptions())
                project.assign(project.read_plan(project.options), project.options)
                self._say("ok", f"Changes would land on {project.branch}")

    async def _codex(self, config: Config) -> Codex | None:
        """Codex, if it can run gates."""
        with self._checking("Codex"):
            codex = Codex.find()
            await open_backend(config.backend, codex)
            self._say("ok", f"Codex {await codex.version()}")
            with self._checking("Login"):
                await codex.require_login()
                self._say("ok", "Login")
            with self._checking("Sandbox"):
                await prove_sandbox(codex)
                self._say("ok", "Sandbox")
                return codex
        return None

    async def _gates(self, repo: Repository, config: Config, codex: Codex) -> None:
        try:
            gates = choose_gates(repo.root, config)
        except SetupError:  # already reported
            return
        if not (gates and (base := await repo.resolve("HEAD"))):
            return
        trial = _Trial(repo, config, codex, base)
        report = await trial.run(gates)
        for result in report.results:
            subject = f"{result.name} on the last commit ({result.seconds:.1f} s)"
            if result.passed:
                self._say("ok", subject)
            else:
                tail = "\n".join(result.output.split("\n")[-_SHOWN_LINES:])
                self._say("FAIL", subject, f"{tail}\n\n{await trial.fix(gates, result)}")
        if report.green:
            await self._broken_code(trial, gates)

    async def _broken_code(self, trial: "_Trial", gates: list[Gate]) -> None:
        if not (commit := await trial.broken_commit(gates)):
            return self._say("note", "There is no source code yet to break, so the gates were not tried on any")
        failing = (await trial.run(gates, commit)).failing
        tests = [gate.name for gate in gates if "test" in f"{gate.name} {gate.run}".lower()]
        if blind := [name for name in tests if name not in failing] if failing else [gate.name for gate in gates]:
            fix = (
                "It runs no test of this code, hides its exit status, or tests a copy from outside the worktree.\n"
                f"Mend its `run` in {FILE_NAME}. If `setup` builds the project, move that into the gate."
            )
            return self._say("FAIL", f"{', '.join(blind)} passed with every source file broken", fix)
        return self._say("ok", f"Broken code fails {', '.join(gate.name for gate in gates if gate.name in failing)}")

    @contextmanager
    def _checking(self, subject: str) -> Iterator[None]:
        try:
            yield
        except CodexWorkerError as error:
            self._say("FAIL", subject, str(error))

    def _say(self, verdict: str, subject: str, detail: str = "") -> None:
        self.problems += verdict == "FAIL"
        print(f"{verdict:<5} {one_line(subject)}", flush=True)
        if detail:
            print(textwrap.indent(printable(detail), " " * 8), flush=True)


class _Trial:
    """Experiments on the user's own last commit."""

    def __init__(self, repo: Repository, config: Config, codex: Codex, base: str) -> None:
        self._repo, self._config, self._codex, self._base = repo, config, codex, base

    async def run(self, gates: list[Gate], commit: str | None = None) -> GateReport:
        runner = LocalGates(self._repo, self._config, self._codex, gates)
        return await runner.run(GateJob(commit=commit or self._base, thorough=True), Unwatched())

    async def fix(self, gates: list[Gate], failure: GateResult) -> str:
        """What to do about a failure. A setting is tried before it is recommended."""
        report = GateReport(results=[failure])
        if failure.name == SETUP:
            return " ".join(map(str, remedies(report))) or f"Mend `setup` in {FILE_NAME}."
        gate = next(gate for gate in gates if gate.name == failure.name)
        tried: list[Remedy] = []
        while (found := remedies(report)) and found[0] not in tried and len(tried) < _MAX_REMEDIES:
            tried.append(found[0])
            gate = found[0].applied_to(gate)
            if (report := await self.run([gate])).green:
                return "\n".join([*map(str, tried), "With that, it passes."])
        if left_out := await self._untracked_files_in(failure.output):
            return f"A worktree lacks {', '.join(left_out)}. Commit what it needs, or name that in {INCLUDE_FILE}."
        return (
            "If it fails in your checkout too, mend it and commit, or make that the plan's first task.\n"
            f"If not, it needs something that a fresh clone lacks: see `setup` in {FILE_NAME}, and {INCLUDE_FILE}."
        )

    async def broken_commit(self, gates: list[Gate]) -> str | None:
        """The base with all of its source code broken, and its tests and their set-up whole."""
        layout, files = Layout(self._config.model_copy(update={"gates": gates})), await self._repo.files(self._base)
        sources = [path for path in files if is_code(path) and layout.kind(path) is Kind.SOURCE]
        texts = {path: _BROKEN.get(Path(path).suffix, _GARBAGE) for path in sources if Path(path).name != "setup.py"}
        ids = {text: await self._repo.write(text) for text in set(texts.values())}
        blobs = {path: Blob(files[path].mode, ids[text]) for path, text in texts.items() if files[path].mode != LINK}
        return await self._repo.overlay(self._base, blobs, "Break the source code") if blobs else None

    async def _untracked_files_in(self, output: str) -> list[str]:
        complaints = "\n".join(re.findall(r"(?i).*(?:no such file|not found|ENOENT|cannot find|cannot open).*", output))
        words = {part for word in re.findall(r"[\w./-]+", complaints) for part in word.split("/")}
        untracked = await self._repo.git.fields("ls-files", "-z", "--others", "--directory")
        return [path for path in untracked if Path(path).name in words - {".venv", "node_modules"}][:5]
