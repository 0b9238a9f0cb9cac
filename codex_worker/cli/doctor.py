"""`codex-worker doctor`: tries all that a run relies on, and says how to mend what does not work."""

import textwrap
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from codex_worker.briefing.instructions import build_instructions, read_agents_file
from codex_worker.cli.signals import until_signalled
from codex_worker.cli.skills import claude_checks
from codex_worker.cli.trial import Trial
from codex_worker.codex import Codex, Roles, open_backend, require_sandbox
from codex_worker.concurrency import task_group
from codex_worker.config import FILE_NAME, Config
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.gates import Environment, GateResult, GateRunner, LocalGates, choose_gates
from codex_worker.gates.environment.checkout import INCLUDE_FILE
from codex_worker.pipeline.preflight import Project
from codex_worker.plan import PlanFile
from codex_worker.records import RunOptions
from codex_worker.repo.repository import Repository
from codex_worker.text import one_line, printable

_SHOWN_LINES = 20
_BLIND_FIX = (
    "It runs no test of this code, hides its exit status, or tests a copy from outside the worktree.\n"
    f"Mend its `run` in {FILE_NAME}. If `setup` builds the project, move that into the gate."
)
_NODE_FIX = (
    "If it passes on this machine, the node lacks something. Install the project's tools there, and its dependencies\n"
    f"with `setup` in {FILE_NAME}. A node gets the files of {INCLUDE_FILE} only with `cluster_sends_included`."
)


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
        if repo and config:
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
                await require_sandbox(codex)
                self._say("ok", "Sandbox")
                return codex
        return None

    async def _gates(self, repo: Repository, config: Config, codex: Codex | None) -> None:
        try:
            gates = choose_gates(repo.root, config)
        except SetupError:  # already reported
            return
        if not (gates and (base := await repo.resolve("HEAD"))):
            return
        trial = Trial(repo, config, gates, base)
        if not (broken := await trial.broken_commit()):
            self._say("note", "There is no source code yet to break, so the gates are not tried on any")
        if codex:
            with self._checking("Gates"):
                runner = LocalGates(Environment(repo, config, codex), gates)
                await self._try(runner, trial, broken, trial.fix)
        if config.cluster:
            with self._checking(f"Cluster at {config.cluster}"):
                await self._cluster(trial, broken)

    async def _cluster(self, trial: Trial, broken: str | None) -> None:
        from codex_worker.gates.cluster import Remote, reach_cluster

        async def fix(_: GateResult) -> str:
            return _NODE_FIX

        async def try_node(node: Remote) -> None:
            with self._checking(f"Node {node.name}"):
                await node.join()
                self._say("ok", f"Node {node.name}: ready, for {node.slots} at a time")
                await self._try(node, trial, broken, fix, where=f"Node {node.name}: ")

        async with reach_cluster(trial.repo, trial.config, trial.gates) as find_nodes, task_group() as group:
            if not (nodes := await find_nodes()):
                raise SetupError("No node offers a CPU. Add one with `ray start --address`.")
            self._say("ok", f"Cluster at {trial.config.cluster}", ", ".join(node.name for node in nodes))
            for node in nodes:
                group.start_soon(try_node, node)

    async def _try(
        self,
        runner: GateRunner,
        trial: Trial,
        broken: str | None,
        fix: Callable[[GateResult], Awaitable[str]],
        where: str = "",
    ) -> None:
        """The gates must pass on the last commit, and fail on the `broken` one."""
        report = await trial.run(runner)
        for result in report.results:
            subject = f"{where}{result.name} on the last commit ({result.seconds:.1f} s)"
            if result.passed:
                self._say("ok", subject)
            else:
                tail = "\n".join(result.output.split("\n")[-_SHOWN_LINES:])
                self._say("FAIL", subject, f"{tail}\n\n{await fix(result)}")
        if not (report.green and broken):
            return
        report = await trial.run(runner, broken)
        if blind := trial.blind(report):
            self._say("FAIL", f"{where}{', '.join(blind)} passed with every source file broken", _BLIND_FIX)
        elif report.green:
            self._say("note", f"{where}No gate is about code, so broken code would land")
        else:
            failing = (result.name for result in report.results if not result.passed)
            self._say("ok", f"{where}Broken code fails {', '.join(failing)}")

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
