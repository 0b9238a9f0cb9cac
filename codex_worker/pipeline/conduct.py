"""A run from its lock to its result: recovery, putting the workshop together, and the last word."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

import anyio

from codex_worker.briefing.instructions import AGENTS_FILE
from codex_worker.briefing.prompts import Prompts
from codex_worker.briefing.rules import links_not_followed
from codex_worker.codex import open_backend
from codex_worker.concurrency import Bell, background, both_to_the_end
from codex_worker.config import FILE_NAME
from codex_worker.errors import Interrupted
from codex_worker.events import Emit, Notice, RunEnded, RunStarted, TaskSummary
from codex_worker.gates import Environment
from codex_worker.pipeline.crew import Crew
from codex_worker.pipeline.gatekeeper import Gatekeeper, open_runner
from codex_worker.pipeline.ledger import Ledger
from codex_worker.pipeline.merger import Merger
from codex_worker.pipeline.preflight import Assignment, Project, ready_codex
from codex_worker.pipeline.recovery import in_charge
from codex_worker.pipeline.run import Run
from codex_worker.pipeline.scheduler import DEAD_ENDS, Scheduler
from codex_worker.pipeline.workshop import Workshop
from codex_worker.plan import Plan, Task
from codex_worker.records import RunOptions, RunRecord, TaskRecord
from codex_worker.review import Reviewer, Reviews
from codex_worker.screen import Screen
from codex_worker.store import Store
from codex_worker.values import Usage

Inspect = Callable[[], Awaitable[Project]]


@dataclass(frozen=True)
class RunResult:
    exit_status: int
    """0: all done. 1: something failed or is blocked, or the run was stopped. 3: only reviews are outstanding."""
    tasks: list[TaskRecord]
    usage: Usage
    options: RunOptions
    stopped: str | None = None
    """Why the run ended with work left, if it did."""
    question: str | None = None
    """What the caller should ask its user: whether a task from outside the plan belongs in it."""

    @property
    def ok(self) -> bool:
        return self.exit_status == 0


async def conduct(inspect: Inspect, reviewer: Reviewer | None, listener: Emit, earlier: RunRecord | None) -> RunResult:
    """Run what the project's options select, or go on with what is left of an `earlier` run."""

    async def read_project() -> tuple[Project, Plan | None, list[Assignment]]:
        project = await inspect()
        plan = project.read_plan(project.options)
        return project, plan, project.assign(plan, project.options, only=earlier.keys if earlier else None)

    read, codex = await both_to_the_end(read_project, ready_codex)
    project, plan, assignments = read
    repo, config, options = project.repo, project.config, project.options
    backend = await open_backend(config.backend, codex)
    environment, screen = Environment(repo, config, codex), Screen(repo, config.overridden(gates=project.gates))
    reviews = await anyio.to_thread.run_sync(Reviews, repo, config, codex, reviewer)

    async with AsyncExitStack() as stack:
        runner = await stack.enter_async_context(open_runner(environment, project.gates))
        store = stack.enter_context(Store(repo.state_dir, create=True))
        await stack.enter_async_context(in_charge(repo, store))
        tip = await _tip(project)

        bell, scheduler = Bell(), Scheduler(config.parallel)
        plan_file = project.plan_file if plan and options.update_plan else None
        ledger = Ledger(store, store.begin_run(options, project.branch), plan_file, listener, bell.ring)
        gates = Gatekeeper(repo, runner, screen, store, ledger.run.id, ledger.emit)
        merger = Merger(repo, tip, ledger, gates, screen, bell, sign=project.sign)
        shop = None
        try:
            async with background() as group:
                crew = Crew(environment, backend, scheduler, bell, group)
                stack.callback(crew.close)
                shop = Workshop(project, ledger, scheduler, crew, gates, screen, reviews, merger, Prompts(repo.root))
                run = Run(shop, bell, group)
                _carry_over(ledger, earlier, assignments)
                await run.admit(assignments)
                await run.carry_out_decisions()
                _open(shop, plan)
                if scheduler.waiting:
                    group.start_soon(_warn_of_unseen_edits, project, ledger)
                group.start_soon(merger.serve)
                await run.to_the_end()
        except BaseException as error:
            interrupted = isinstance(error, anyio.get_cancelled_exc_class() | KeyboardInterrupt)
            why = "Interrupted. The same command goes on from here." if interrupted else str(error)
            _close(ledger, Interrupted.exit_status if interrupted else 1, why, shop.usage if shop else Usage())
            raise
        question = _offer_to_plan(project, plan, ledger)
        states = {record.state for record in ledger.records.values()}
        stopped = shop.halted if states - {"done"} else None
        status = 1 if stopped or states & DEAD_ENDS else 3 if states - {"done"} else 0
        _close(ledger, status, stopped, shop.usage)
        return RunResult(status, list(ledger.records.values()), shop.usage, options, stopped, question)


async def _tip(project: Project) -> str:
    """Where the branch is after recovery. A new `--branch` is made here."""
    ref = f"refs/heads/{project.branch}"
    if tip := await project.repo.resolve(ref):
        return tip
    await project.repo.git("update-ref", "-m", "codex-worker: branch", ref, project.start, "")
    return project.start


def _carry_over(ledger: Ledger, earlier: RunRecord | None, assignments: Sequence[Assignment]) -> None:
    """A run that goes on keeps the finished tasks of the earlier one, so that its summary is whole."""
    still_open = {assignment.task.key for assignment in assignments}
    for key in earlier.keys if earlier else ():
        record = ledger.store.task(key)
        if record and (key in still_open or record.state == "done"):
            ledger.enter(record)


def _open(shop: Workshop, plan: Plan | None) -> None:
    project, ledger = shop.project, shop.ledger
    ledger.open(
        RunStarted(
            branch=project.branch,
            parallel=project.config.parallel,
            gate_jobs=shop.gates.slots,
            gates=[gate.name for gate in project.gates],
            token_budget=project.config.token_budget,
            tasks=[
                TaskSummary(id=r.id, title=r.title, state=r.state, reason=r.reason) for r in ledger.records.values()
            ],
        )
    )
    if project.config.gates is None:
        detected = "; ".join(f"{gate.name}: {gate.run}" for gate in project.gates)
        ledger.emit(Notice(text=f"Detected gates. {detected}"))
    warnings = [
        f"Workers will not see {name}: it leads out of the repository."
        for name in links_not_followed(project.repo.root)
    ]
    for warning in warnings + (plan.warnings if plan else []):
        ledger.emit(Notice(level="warning", text=warning))


def _close(ledger: Ledger, status: int, stopped: str | None, usage: Usage) -> None:
    for record in list(ledger.records.values()):
        if record.state in ("working", "checking"):
            ledger.move(record.key, "pending")
    ending = {"ended": time.time(), "exit_status": status, "stopped": stopped}
    ledger.store.save_run(ledger.run.model_copy(update=ending))
    ledger.emit(RunEnded(exit_status=status, stopped=stopped, usage=usage))


async def _warn_of_unseen_edits(project: Project, ledger: Ledger) -> None:
    listing = ("--no-optional-locks", "status", "-z", "--porcelain", "--no-renames", "--ignore-submodules=all")
    read_from_checkout = (project.config.plan, AGENTS_FILE, FILE_NAME, ".claude/", ".codex-worker/", ".mcp.json")
    paths = [entry[3:] for entry in await project.repo.git.fields(*listing)]
    if unseen := [path for path in paths if not path.startswith(read_from_checkout)]:
        names = ", ".join(unseen[:3]) + (f" and {len(unseen) - 3} more" if unseen[3:] else "")
        ledger.emit(
            Notice(level="warning", text=f"Workers will not see your uncommitted {names}. Commit what they need.")
        )


def _offer_to_plan(project: Project, plan: Plan | None, ledger: Ledger) -> str | None:
    """Add a task from outside the plan to it, or return the question whether to."""
    options, name = project.options, project.config.plan
    if options.task is None or not options.update_plan or (plan and plan.find(options.task)):
        return None
    if not options.add_to_plan:
        question = (
            f"This task is not in {name}. Add it (run the same command with --add-to-plan), "
            f"update another task there, or leave {name} as it is?"
        )
        ledger.emit(Notice(text=question))
        return question
    task = Task.from_text(options.task)
    if task.key in ledger.records and ledger[task.key].state == "done":
        project.plan_file.mark({project.plan_file.add(task).key: "done"})
    return None
