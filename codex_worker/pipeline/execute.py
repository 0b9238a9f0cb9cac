"""A run from its checks to its result: the lock, recovery, the loop, and the last word."""

import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

import anyio

from codex_worker.awake import keep_awake
from codex_worker.briefing.commits import CommitStyle
from codex_worker.briefing.instructions import AGENTS_FILE
from codex_worker.briefing.rules import links_not_followed
from codex_worker.codex import (
    Backend,
    Codex,
    CodexStatus,
    archive_threads,
    hidden_git_config_warnings,
    open_backend,
    require_sandbox,
)
from codex_worker.concurrency import background, both_to_the_end
from codex_worker.config import FILE_NAME
from codex_worker.crashes import report_crash
from codex_worker.errors import CodexWorkerError, Interrupted
from codex_worker.events import Emit, Notice, RunStarted, TaskSummary, UsageWindowChanged
from codex_worker.gates import Environment, GateRunner
from codex_worker.pipeline.assembly import Services, assemble
from codex_worker.pipeline.checks.failures import listed
from codex_worker.pipeline.checks.gating import open_runner
from codex_worker.pipeline.merge.ticks import TickPlaces
from codex_worker.pipeline.notify import notifying
from codex_worker.pipeline.preflight import Project, ready_codex
from codex_worker.pipeline.publishing import publish
from codex_worker.pipeline.recovery import in_charge
from codex_worker.pipeline.result import RunResult, exit_status
from codex_worker.pipeline.run import Run
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task.transitions import Limits
from codex_worker.plan import Plan, Task
from codex_worker.publish import PullRequest
from codex_worker.records import Key, RunRecord
from codex_worker.review import Reviewer, Reviews
from codex_worker.store import Store
from codex_worker.values import UsageWindow

Inspect = Callable[[], Awaitable[Project]]


@dataclass(frozen=True)
class Seams:
    """What a caller may put in place of our own."""

    reviewer: Reviewer | None = None
    backend: Backend | None = None
    gate_runner: GateRunner | None = None


@dataclass(frozen=True)
class _Prepared:
    services: Services
    status: CodexStatus | None
    pull_request: PullRequest | None


async def execute(inspect: Inspect, seams: Seams, listener: Emit, earlier: RunRecord | None = None) -> RunResult:
    """Run what the project's options select, or resume what is left of an `earlier` run.

    A `SetupError` comes only before the run has begun, so it means that nothing was changed.
    """
    project = await inspect()
    prepared = await _prepare(project, seams, earlier)
    repo, config = project.repo, project.config
    async with AsyncExitStack() as stack:
        store = stack.enter_context(Store(repo.state_dir, create=True))
        await stack.enter_async_context(in_charge(repo, store))
        environment = prepared.services.environment
        runner = seams.gate_runner or await stack.enter_async_context(open_runner(environment, project.gates))
        await stack.enter_async_context(keep_awake())
        emit = await stack.enter_async_context(notifying(config.notify, repo.project, listener))

        project = replace(project, start=await _tip(project))
        run = replace(store.begin_run(project.options, project.branch), review=config.review)
        state = RunState(store, run, Limits(config.max_attempts, config.max_outages), emit)
        try:
            return await _run(project, prepared, runner, state, earlier)
        except Exception as error:
            why = _explain(error, state)
            state.end(CodexWorkerError.exit_status, why)
            raise CodexWorkerError(why) from error
        except BaseException:
            state.end(Interrupted.exit_status, "Interrupted. The same command resumes from here.")
            raise


async def _prepare(project: Project, seams: Seams, earlier: RunRecord | None) -> _Prepared:
    repo, config, options = project.repo, project.config, project.options
    assignments = project.assign(project.read_plan(options), options, only=earlier.keys if earlier else None)
    codex = Codex.find()

    async def check_codex() -> CodexStatus | None:
        if not seams.backend:
            return await ready_codex(codex, config, (assignment.role for assignment in assignments))
        if not seams.gate_runner:  # the gates still run in its sandbox
            await require_sandbox(codex, config)
        return None

    async def make_services() -> tuple[Services, PullRequest | None]:
        backend = seams.backend or await open_backend(config.backend, codex)
        services = Services(
            environment=Environment(repo, config, codex),
            backend=backend,
            reviews=await anyio.to_thread.run_sync(Reviews, repo, config, backend, seams.reviewer),
            style=await CommitStyle.detect(repo),
            tick_places=await TickPlaces.choose(project),
        )
        if options.pr and project.checked_out:
            return services, await PullRequest.prepare(repo, project.branch, project.checked_out)
        return services, None

    made, status = await both_to_the_end(make_services, check_codex)
    services, pull_request = made
    return _Prepared(services, status, pull_request)


async def _run(
    project: Project, prepared: _Prepared, runner: GateRunner, state: RunState, earlier: RunRecord | None
) -> RunResult:
    run = None
    try:
        async with background() as group:
            run = assemble(project, prepared.services, runner, state, group)
            group.start_soon(run.ticks.serve)
            plan = await run.admission.begin(earlier)
            await run.decisions.carry_out_all()
            _announce(project, state, plan, runner.slots, prepared.status)
            if any(record.state != "done" for record in state.records.values()):
                group.start_soon(_warn_of_unseen_edits, project, state)
            await run.to_the_end()
    finally:
        if run:
            run.workers.close()
    return await _conclude(project, prepared, run, plan)


async def _conclude(project: Project, prepared: _Prepared, run: Run, plan: Plan | None) -> RunResult:
    state = run.state
    records = list(state.records.values())
    stopped = run.stop.reason if any(record.state != "done" for record in records) else None
    question = _offer_to_plan(project, plan, state)
    if prepared.pull_request:
        try:
            url = await publish(prepared.pull_request, project, state, run.merger.queue.tip.commit)
            state.save_run(replace(state.run, pull_request=url))
        except CodexWorkerError as error:
            stopped = str(error)
    if prepared.status:
        await archive_threads(prepared.services.environment.codex, _finished_threads(run))
    state.end(exit_status(records, stopped), stopped)
    return RunResult(state.run, list(state.records.values()), question)


async def _tip(project: Project) -> str:
    """Where the branch is after recovery. A new `--branch` is made here."""
    ref = f"refs/heads/{project.branch}"
    if tip := await project.repo.resolve(ref):
        return tip
    await project.repo.git("update-ref", "-m", "codex-worker: branch", ref, project.start, "")
    return project.start


def _announce(project: Project, state: RunState, plan: Plan | None, slots: int, status: CodexStatus | None) -> None:
    config = project.config
    tasks = [TaskSummary(id=r.id, title=r.title, state=r.state, reason=r.reason) for r in state.records.values()]
    started = RunStarted(
        branch=project.branch,
        parallel=config.parallel,
        gate_jobs=slots,
        gates=[gate.name for gate in project.gates],
        token_budget=config.token_budget,
        review=config.review,
        tasks=tasks,
    )
    state.start(started)
    if status and status.window:
        window = UsageWindow(used_percent=status.window.used_percent, resets_at=status.window.resets_at)
        state.save_run(replace(state.run, usage_window=window))
        state.emit(UsageWindowChanged(window=window))
    _tell_of_setup(project, state, plan)


def _tell_of_setup(project: Project, state: RunState, plan: Plan | None) -> None:
    if project.config.gates is None:
        detected = "; ".join(f"{gate.name}: {gate.run}" for gate in project.gates)
        no_code = "There is no code yet, so gates are detected on each change."
        state.emit(Notice(text=f"Detected gates. {detected}" if detected else no_code))
    for name in links_not_followed(project.repo.project):
        state.warn(f"Workers will not see {name}: it leads out of the repository.")
    for warning in hidden_git_config_warnings(project.repo):
        state.warn(warning)
    for warning in plan.warnings if plan else ():
        state.warn(warning)


def _explain(error: Exception, state: RunState) -> str:
    if isinstance(error, CodexWorkerError):
        return str(error)
    if isinstance(error, OSError | sqlite3.OperationalError):  # such as a full disk
        return f"{error}. Once that is fixed, the same command resumes."
    return report_crash(error, state.store.log_folder(state.run.id))


def _finished_threads(run: Run) -> dict[str, str]:
    """By id, with the names that they get in the user's Codex history."""
    names = {}
    for task in run.tasks.values():
        record = task.record
        is_finished = record.thread and record.state in ("done", "failed", "cancelled")
        for thread in (*record.old_threads, *([record.thread.id] if record.thread and is_finished else ())):
            names[thread] = f"codex-worker {record.id}: {record.title}"
    return names


async def _warn_of_unseen_edits(project: Project, state: RunState) -> None:
    repo = project.repo
    listing = ("--no-optional-locks", "status", "-z", "--porcelain", "--no-renames", "--ignore-submodules=all")
    names = (AGENTS_FILE, FILE_NAME, ".claude", ".codex-worker", ".mcp.json")
    read_from_checkout = (project.plan_path, *((repo.subfolder / name).as_posix() for name in names))
    paths = [entry[3:] for entry in await repo.git.fields(*listing)]
    if unseen := [path for path in paths if not path.startswith(read_from_checkout)]:
        state.warn(f"Workers will not see your uncommitted {listed(unseen)}. Commit what they need.")


def _offer_to_plan(project: Project, plan: Plan | None, state: RunState) -> str | None:
    """Add a task from outside the plan to it, or return the question whether to."""
    options, name = project.options, project.config.plan
    if options.task is None or not options.update_plan or (plan and plan.find(options.task)):
        return None
    if not options.add_to_plan:
        question = (
            f"This task is not in {name}. Add it (run the same command with --add-to-plan), "
            f"update another task there, or leave {name} as it is?"
        )
        state.emit(Notice(text=question))
        return question
    task = Task.from_text(options.task)
    record = state.records.get(Key(task.key))
    if record and record.state == "done":
        project.plan_file.mark({project.plan_file.add(task).key: "done"})
    return None
