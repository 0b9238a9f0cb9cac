"""Putting the parts of a run together. Each gets the collaborators that it uses."""

from dataclasses import dataclass, replace
from functools import partial

from anyio.abc import TaskGroup

from codex_worker.briefing.commits import CommitStyle
from codex_worker.briefing.prompts import Prompts
from codex_worker.codex import Backend
from codex_worker.concurrency import Bell
from codex_worker.events import Flaked
from codex_worker.gates import Dependencies, Environment, GateRunner
from codex_worker.pipeline.admission import Admission
from codex_worker.pipeline.budget import Budget
from codex_worker.pipeline.checks.blame import Blame
from codex_worker.pipeline.checks.changes import Target
from codex_worker.pipeline.checks.failures import Rules
from codex_worker.pipeline.checks.gating import Gates
from codex_worker.pipeline.checks.parked import Checks
from codex_worker.pipeline.checks.replay import Replays
from codex_worker.pipeline.checks.reviewing import Reviewing, ReviewPolicy
from codex_worker.pipeline.checks.screening import Screening
from codex_worker.pipeline.checks.send_backs import SendBacks
from codex_worker.pipeline.checks.task_gates import TaskGates
from codex_worker.pipeline.commands.decision_handler import DecisionHandler
from codex_worker.pipeline.dispatcher import Dispatcher
from codex_worker.pipeline.merge.committing import Committer
from codex_worker.pipeline.merge.landing import Lander
from codex_worker.pipeline.merge.merger import Merger
from codex_worker.pipeline.merge.queue import MergeQueue
from codex_worker.pipeline.merge.red_stack import RedStack
from codex_worker.pipeline.merge.stacking import Stacker
from codex_worker.pipeline.merge.ticks import TickPlaces, Ticks
from codex_worker.pipeline.pauses import CircuitBreaker, Stop
from codex_worker.pipeline.plan_watch import PlanWatch
from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.provider import Provider
from codex_worker.pipeline.run import Run
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task.active import Tasks
from codex_worker.pipeline.worker.pool import WorkerPool
from codex_worker.pipeline.worker.scheduler import Scheduler
from codex_worker.pipeline.worker.setup import TurnSetup
from codex_worker.pipeline.worker.turns import TurnRunner
from codex_worker.review import Reviews
from codex_worker.screen import Screen


@dataclass(frozen=True)
class Services:
    """What is made before a run takes the lock, since making it may fail."""

    environment: Environment
    backend: Backend
    reviews: Reviews
    style: CommitStyle
    tick_places: TickPlaces


def assemble(project: Project, services: Services, runner: GateRunner, state: RunState, group: TaskGroup) -> Run:
    repo, config = project.repo, project.config
    bell, tasks, stop = Bell(), Tasks(), Stop(state)
    breaker = partial(CircuitBreaker, max_wait=config.max_wait, state=state, stop=stop)
    prompts = Prompts(repo.project)
    packages = Dependencies(services.environment)
    ticks = Ticks(project, services.tick_places, state.emit)
    watch = PlanWatch(project.plan_file)
    scheduler = Scheduler(config.parallel)

    # Gates and the merge queue
    rules = Rules(config.allow_known_failures)
    gates = Gates(
        repo,
        runner,
        state.store,
        state.run.id,
        state.emit,
        gates=project.gates,
        needs_test_results=rules.allow_known_failures,
    )
    last_run = state.store.run(state.run.id - 1)
    blame = Blame(gates, rules, breaker("gates"), partial(_note_flaky, state), last_run.flaky if last_run else ())
    task_gates = TaskGates(repo, config, project.gates)
    queue = MergeQueue(Target(project.start), rules)
    send_backs = SendBacks(prompts, project.gates)
    merger = Merger(
        repo=repo,
        queue=queue,
        state=state,
        tasks=tasks,
        blame=blame,
        rules=rules,
        packages=packages,
        committer=Committer(
            repo, services.style, ticks, tasks, state, breaker("signing"), project.sign, rules.allow_known_failures
        ),
        lander=Lander(repo, queue, state, tasks, ticks, breaker("checkout"), project.plan_path, watch),
        send_backs=send_backs,
        slots=gates.slots,
        on_rest=bell.ring,
        expects_more=lambda: bool(scheduler.working or scheduler.requests),
    )
    stacker = Stacker(repo, packages, tasks, merger)

    # Workers
    is_logged_in = services.environment.codex.is_logged_in
    provider = Provider(breaker("model"), is_logged_in)
    budget = Budget(config.token_budget, state, stop)
    workers = WorkerPool(services.environment, services.backend, group, bell.ring)
    setup = TurnSetup(repo, state, stacker, packages, prompts, project.agents_file)
    turns = TurnRunner(
        repo=repo,
        config=config,
        state=state,
        setup=setup,
        workers=workers,
        provider=provider,
        budget=budget,
        packages=packages,
        prompts=prompts,
        mark_begun=lambda key: ticks.mark(tasks[key].assignment.task, "wip"),
    )

    # From an accepted turn to a change that may land
    screen = Screen(repo, config.overridden(gates=project.gates))
    policy = ReviewPolicy(config, project.options, services.reviews.has_reviewer)
    screening = Screening(repo, screen, stacker, packages, task_gates, policy, prompts, tasks, ticks.places.in_commits)
    checks = Checks(blame, Replays(screen, blame), rules, merger, stacker, packages, send_backs)
    reviewer_provider = provider if config.review == "codex" else Provider(breaker("reviewer"), is_logged_in)
    reviewing = Reviewing(repo, services.reviews, policy, reviewer_provider, budget, state, prompts, packages)

    dispatcher = Dispatcher(
        repo=repo,
        state=state,
        tasks=tasks,
        scheduler=scheduler,
        merger=merger,
        stop=stop,
        group=group,
        take_turn=turns.take,
        runners={
            "screen": screening.run,
            "prefetch": checks.prefetch,
            "check": checks.check,
            "replay": checks.replay,
            "review": reviewing.run,
        },
        on_done=lambda task: ticks.mark(task.assignment.task, "done"),
        wake_run=bell.ring,
    )
    admission = Admission(project, state, tasks, dispatcher, ticks, task_gates, watch)
    return Run(
        state=state,
        tasks=tasks,
        admission=admission,
        decisions=DecisionHandler(state, tasks, dispatcher, admission, stop, prompts, turns.steer, config.backend),
        dispatcher=dispatcher,
        merger=merger,
        red_stack=RedStack(merger, tasks),
        workers=workers,
        setup=setup,
        ticks=ticks,
        stop=stop,
        bell=bell,
    )


def _note_flaky(state: RunState, names: tuple[str, ...]) -> None:
    state.save_run(replace(state.run, flaky=tuple(dict.fromkeys((*state.run.flaky, *names)))))
    state.emit(Flaked(names=list(names)))
