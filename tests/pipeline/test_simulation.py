"""Random plans through the real run loop. `SEEDS=100-400` plays others."""

import random

import anyio
import pytest

from codex_worker.events import TaskChanged
from codex_worker.pipeline import pauses, provider
from tests.pipeline.simulation import MAX_ATTEMPTS, Job, World
from tests.support import HOST_ENV

FIRST, LAST = map(int, HOST_ENV.get("SEEDS", "1-16").split("-"))
FAULTS = [(), (), (), (), ("bug",), ("half",), ("partial",), ("outage",), ("bug", "half"), ("bug",) * 30]

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(pauses, "FIRST_INTERVAL", 0.01)
    monkeypatch.setattr(provider, "MAX_BACKOFF", 0.01)


def random_world(checkout, seed):
    dice, jobs = random.Random(seed), []
    for number in range(dice.randint(2, 8)):
        depends = tuple(job.name for job in dice.sample(jobs, dice.randint(0, min(number, 2))))
        kind = dice.choice(["plain", "plain", "plain", "shared", "shared", "held", "check"])
        jobs.append(Job(f"T{number}", depends, dice.choice(FAULTS) * (kind != "check"), kind))
    sound = [job for job in jobs if job.kind != "check" and not job.is_doomed]
    has_reports = dice.random() < 0.7
    red_until = frozenset()
    # Without a report, a new failure cannot be told from an expected one.
    if has_reports and sound and dice.random() < 0.25:
        red_until = frozenset(job.name for job in dice.choices(sound, k=2))
    elif has_reports and sound and dice.random() < 0.4:
        code = dice.choice(sound)
        code.depends += ("T99",)
        jobs.insert(0, Job("T99", red_until=code.name))
    workers, slots = dice.randint(1, 4), dice.randint(1, 3)
    return World(checkout, jobs, dice, workers, slots, has_reports=has_reports, red_until=red_until)


def ancestors(world, name):
    direct = world.by_name[name].depends
    return {*direct, *(above for each in direct for above in ancestors(world, each))}


def cannot_land(world):
    """The tasks that fail, and those that cannot land without one of them."""
    lost = {job.name for job in world.jobs if job.is_doomed}
    while True:
        more = {job.name for job in world.jobs if lost & {*job.depends, job.red_until}}
        if lost & world.red_until:
            more = {job.name for job in world.jobs if job.kind != "check"} | more
        if more <= lost:
            return lost
        lost |= more


def assert_promises_kept(world, approved):
    checkout = world.checkout
    for commit in checkout.git("reflog", "--format=%H", "main").split()[:-1]:
        assert checkout.git("rev-parse", f"{commit}^{{tree}}") in world.green_trees, "it moved to an ungated commit"
    order = [
        subject.removeprefix("Make ") for subject in checkout.git("log", "--reverse", "--format=%s").split("\n")[1:]
    ]
    assert len(order) == len(set(order)), "a task landed twice"
    for position, name in enumerate(order):
        needed = {each for each in ancestors(world, name) if world.by_name[each].kind != "check"}
        assert needed <= set(order[:position]), "it landed without a dependency"
        assert world.by_name[name].kind != "held" or name in approved, "it landed without its approval"
    assert not [name for name in checkout.git("ls-files").split() if name.startswith(("bug-", "half-"))]
    ticked = {job.name for job in world.jobs if f"[x] {job.name}:" in checkout.read("Plans.md")}
    assert {name for name in ticked if world.by_name[name].kind != "check"} <= set(order), "a tick is false"
    assert all(ancestors(world, name) <= ticked for name in ticked), "it was ticked before a dependency"


def assert_only_own_turns(world):
    for job in world.jobs:
        prompts = world.prompts[job.name]
        allowed = min(1 + sum(fault != "outage" for fault in job.faults), MAX_ATTEMPTS) + (job.kind == "held")
        conflicts = sum("conflict" in prompt for prompt in prompts)
        assert not conflicts or job.kind == "shared"
        assert len(prompts) - conflicts <= allowed, f"{job.name} paid for another's fault: {prompts[-1]}"


async def approve_all(world, orchestrator, result):
    approved = set()
    while held := [task.id for task in result.tasks if task.state == "review"]:
        assert_promises_kept(world, approved)
        approved.update(held)
        result = await orchestrator.approve(*held)
    assert_promises_kept(world, approved)
    return result


def assert_every_task_ended(world, result):
    states = {task.id: task.state for task in result.tasks}
    lost = cannot_land(world)
    assert all(states.get(job.name, "done") == "done" for job in world.jobs if job.name not in lost), result.tasks
    assert all(states[name] in ("failed", "blocked") for name in lost), states
    assert result.exit_status == (1 if lost else 0)


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
async def test_any_plan_keeps_the_promises_and_ends(checkout, seed):
    world = random_world(checkout, seed)
    orchestrator = world.orchestrator()
    result = await orchestrator.run()
    calls = sum(map(len, world.prompts.values())), world.reviews.total()
    result = await approve_all(world, orchestrator, result)

    assert_every_task_ended(world, result)
    assert_only_own_turns(world)
    if sum(job.kind == "shared" for job in world.jobs) < 2:
        assert calls == (sum(map(len, world.prompts.values())), world.reviews.total()), "approving called a model"


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1, 2))
async def test_a_run_that_is_interrupted_again_and_again_ends_the_same(checkout, seed):
    world = random_world(checkout, -seed)
    for _ in range(3):
        orchestrator, left = world.orchestrator(), world.dice.randint(1, 12)
        async with anyio.create_task_group() as group:
            with orchestrator.events() as events:
                group.start_soon(orchestrator.run)
                async for event in events:
                    left -= isinstance(event, TaskChanged)
                    if not left:
                        group.cancel_scope.cancel()
        assert_promises_kept(world, ())
    orchestrator = world.orchestrator()
    result = await approve_all(world, orchestrator, await orchestrator.run())
    lost = cannot_land(world)  # a fault that an interrupted turn used up may have saved one of these
    assert all(task.state == "done" for task in result.tasks if task.id not in lost), result.tasks


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1, 8))
async def test_a_change_that_always_fails_never_lands_however_the_gate_flakes(checkout, seed):
    jobs = [Job(f"T{n}", faults=("bug",) * 9 * (n % 3 == 0)) for n in range(6)]
    world = World(checkout, jobs, random.Random(seed), flake_rate=0.2, has_reports=seed % 16 == 1)
    result = await world.orchestrator().run()
    assert_promises_kept(world, ())
    assert [task.id for task in result.tasks if task.state == "failed"] == ["T0", "T3"]


async def test_tasks_on_one_file_cost_at_most_two_turns_each(checkout):
    world = World(checkout, [Job(f"T{n}", kind="shared") for n in range(8)], random.Random(1), workers=8)
    assert (await world.orchestrator().run()).ok
    assert max(map(len, world.prompts.values())) == 2


async def test_a_reviewed_chain_behind_a_hold_has_each_tree_gated_once(checkout):
    jobs = [Job("T0", kind="held"), Job("T1", ("T0",)), Job("T2", ("T1",))]
    world = World(checkout, jobs, random.Random(1))
    orchestrator = world.orchestrator()
    assert [task.state for task in (await orchestrator.run()).tasks] == ["review", "pending", "pending"]
    assert (await orchestrator.approve("T0")).ok
    assert all(world.gate_runs[tree] == 1 for tree in checkout.git("log", "-3", "--format=%T").split())
