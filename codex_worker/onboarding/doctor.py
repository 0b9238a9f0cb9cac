"""Tries all that a run relies on, and says how to mend what does not work."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from codex_worker.briefing.instructions import build_instructions, read_agents_file
from codex_worker.codex import (
    Codex,
    CodexStatus,
    Roles,
    check_settings,
    hidden_git_config_warnings,
    open_backend,
    require_sandbox,
)
from codex_worker.concurrency import task_group
from codex_worker.config import FILE_NAME, Config, Gate
from codex_worker.errors import SetupError
from codex_worker.gates import Environment, LocalGates, choose_gates
from codex_worker.gates.detection import detect
from codex_worker.gates.detection.coverage import summarise
from codex_worker.gates.environment import Checkout
from codex_worker.onboarding.diagnosis import Diagnosis, Notes, Observation
from codex_worker.onboarding.skills import claude_checks
from codex_worker.onboarding.trial import Trial
from codex_worker.options import RunOptions
from codex_worker.pipeline.preflight import Project
from codex_worker.plan import PlanFile
from codex_worker.repo.repository import Repository
from codex_worker.toolchains import TOOLCHAINS

_SHOWN_WARNINGS = 20
_NEARLY_SPENT_PERCENT = 80


async def examine(
    folder: str | os.PathLike[str], on_observation: Callable[[Observation], object] | None = None
) -> Diagnosis:
    """Examine the project around `folder`. This runs its gates several times, and sends no request to a model."""
    notes = Notes(on_observation)
    repo, config, roles = await _open(Path(folder), notes)
    gates = await _examine_project(repo, config, notes) if repo and config else []
    codex = await _examine_codex(config or Config(), roles, notes)
    if repo and config and gates:
        with notes.checking("Gates"):
            await _try_gates(repo, config, gates, codex, notes)
    if repo:
        _examine_claude(repo, config, notes)
    return notes.diagnosis


async def _open(folder: Path, notes: Notes) -> tuple[Repository | None, Config | None, Roles | None]:
    repo = config = roles = None
    with notes.checking("git"):
        repo = await Repository.open(folder)
        place = f"The project is in {repo.subfolder}/ of the repository." if repo.subfolder.parts else ""
        notes.say("ok", await repo.git("version"), place)
        for warning in hidden_git_config_warnings(repo):
            notes.say("note", warning)
    if repo:
        with notes.checking(FILE_NAME):
            config = Config.load(repo.project)
            roles = Roles.load(repo.project, config)
            notes.say("ok", f"Settings, with the roles: {', '.join(roles.by_name)}")
    return repo, config, roles


async def _examine_project(repo: Repository, config: Config, notes: Notes) -> list[Gate]:
    """Its gates, if it has any that can be tried."""
    gates: list[Gate] = []
    with notes.checking("AGENTS.md and rules"):
        read_agents_file(repo.project)
        build_instructions(repo.project)
        notes.say("ok", "AGENTS.md and rules")
    with notes.checking(config.plan):
        plan = PlanFile(repo.project / config.plan, config.markers).read()
        summary = f"{config.plan}: {len(plan.select())} open of {len(plan.tasks)} tasks"
        notes.say("note" if plan.warnings else "ok", summary, "\n".join(plan.warnings[:_SHOWN_WARNINGS]))
    checkout = Checkout(repo.root, top=repo.subfolder)
    with notes.checking("Gates"):
        gates = choose_gates(repo, config)
        _describe_gates(checkout, config, gates, notes)
    _check_lock_tools(checkout, notes)
    if notes.diagnosis.ready:
        with notes.checking("Starting a run"):
            project = await Project.inspect(repo.project, RunOptions())
            project.assign(project.read_plan(project.options), project.options)
            notes.say("ok", f"Changes would land on {project.branch}")
    return gates


def _describe_gates(checkout: Checkout, config: Config, gates: list[Gate], notes: Notes) -> None:
    if config.gates is None:
        _describe_detected(checkout, gates, notes)
    elif gates:
        notes.say("ok", "Gates", _listing(gates))
    else:
        notes.say("note", "No gates: all changes land")


def _describe_detected(checkout: Checkout, gates: list[Gate], notes: Notes) -> None:
    if not gates:
        notes.say("note", "No code yet", "Gates are detected as tasks bring them. Code that none covers is held.")
        return
    notes.say("ok", "Detected gates", _listing(gates))
    if not any(gate.name.startswith("test") for gate in gates):
        notes.say("note", "No gate runs tests", f"If the project has some, list all gates in {FILE_NAME}.")
    if ungated := detect(checkout).ungated:
        notes.say("note", f"No gate covers {summarise(ungated)}", f"To check them too, list all gates in {FILE_NAME}.")


def _listing(gates: list[Gate]) -> str:
    return "\n".join(f"{gate.name}: {gate.run}" for gate in gates)


def _check_lock_tools(checkout: Checkout, notes: Notes) -> None:
    for toolchain in TOOLCHAINS:
        for path in map(Path, checkout.tracked(toolchain.lock_files)):
            program = toolchain.lock_files[path.name].install.partition(" ")[0]
            if program and checkout.is_main(path.parent) and not shutil.which(program):
                notes.say("note", f"{program} is not on PATH", f"Without it, no task can add a package to {path}.")


async def _examine_codex(config: Config, roles: Roles | None, notes: Notes) -> Codex | None:
    """Codex, if it can run gates."""
    with notes.checking("Codex"):
        codex = Codex.find()
        await open_backend(config.backend, codex)
        notes.say("ok", f"Codex {await codex.version()}")
        status = CodexStatus(None, None)
        with notes.checking("Login and models"):
            status = await check_settings(codex, roles.by_name.values() if roles else (), config)
            notes.say("ok", f"Login, with workers on {_model(status.model, status.effort)}")
            _describe_usage(status, notes)
        _describe_review(config, status, notes)
        with notes.checking("Sandbox"):
            await require_sandbox(codex, config)
            if config.sandbox == "container":
                notes.say("note", "No sandbox of ours is active", "Workers and gates can do all that this process can.")
            else:
                notes.say("ok", "Sandbox")
            return codex
    return None


def _examine_claude(repo: Repository, config: Config | None, notes: Notes) -> None:
    for subject, problem in claude_checks(repo.project):
        if not problem:
            notes.say("ok", subject)
        else:  # `run` works without Claude Code, unless that is its reviewer
            needed = config and config.review == "claude" and subject.startswith("Claude")
            notes.say("fail" if needed else "note", subject, problem)


def _describe_usage(status: CodexStatus, notes: Notes) -> None:
    if window := status.window:
        reset = (
            time.strftime("; it resets on %a at %H:%M", time.localtime(window.resets_at)) if window.resets_at else ""
        )
        verdict = "note" if window.used_percent >= _NEARLY_SPENT_PERCENT else "ok"
        notes.add(
            Observation(verdict=verdict, subject=f"{window.used_percent:.0f}% of the usage window is spent{reset}")
        )


def _describe_review(config: Config, status: CodexStatus, notes: Notes) -> None:
    if config.review == "none":
        notes.say("note", "Review: none", "Nobody checks that a change does what its task asks.")
    elif config.review == "pm":
        notes.say("ok", "Review: pm, so each change waits for `approve`")
    elif config.review == "claude":
        notes.say("ok", f"Review: claude, on {_model(config.review_model, config.review_effort)}")
    else:
        model = _model(config.review_model or status.model, config.review_effort or status.effort)
        notes.say("ok", f"Review: codex, on {model}")


def _model(name: str | None, effort: str | None) -> str:
    return f"{name or 'its default model'} at {effort or 'its default'} effort"


async def _try_gates(repo: Repository, config: Config, gates: list[Gate], codex: Codex | None, notes: Notes) -> None:
    if not (base := await repo.resolve("HEAD")):
        return
    trial = await Trial.prepare(repo, config, gates, base, notes)
    if codex:
        with notes.checking("Gates"):
            await trial.run(LocalGates(Environment(repo, config, codex), gates))
    if config.cluster:
        with notes.checking(f"Cluster at {config.cluster}"):
            await _try_cluster(trial, notes)


async def _try_cluster(trial: Trial, notes: Notes) -> None:
    from codex_worker.gates.cluster import Remote, reach_cluster

    async def try_node(node: Remote) -> None:
        with notes.checking(f"Node {node.name}"):
            await node.join()
            notes.say("ok", f"Node {node.name}: ready, for {node.slots} at a time")
            await trial.run(node, node=node.name)

    async with reach_cluster(trial.repo, trial.config, trial.gates) as find_nodes, task_group() as group:
        if not (nodes := await find_nodes()):
            raise SetupError("No node offers a CPU. Add one with `ray start --address`.")
        notes.say("ok", f"Cluster at {trial.config.cluster}", ", ".join(node.name for node in nodes))
        for node in nodes:
            group.start_soon(try_node, node)
