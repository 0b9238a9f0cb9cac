"""The merge queue and the scheduler, with no git and no process."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from codex_worker.gates import GateReport, GateResult
from codex_worker.pipeline.changes import Candidate, Change
from codex_worker.pipeline.queue import Cancel, Dismiss, Job, Land, Merge, MergeQueue, Start
from codex_worker.pipeline.scheduler import Scheduler
from tests.pipeline.simulation import World, task

GREEN = GateReport(results=[])
RED = GateReport(results=[GateResult(name="test", passed=False, output="", seconds=0)])


def random_world(seed):
    dice = random.Random(seed)
    names = [f"T{n}" for n in range(dice.randint(1, 12))]
    tasks = [
        task(name, dice.sample(names[:n], dice.randint(0, min(n, 2))), dice.choice([(), (), (), ["x"], ["y"]]))
        for n, name in enumerate(names)
    ]
    return World(
        tasks,
        dice,
        workers=dice.randint(1, 6),
        slots=dice.randint(1, 4),
        files={name: frozenset(dice.sample("abcd", dice.randint(1, 2))) for name in names if dice.random() < 0.4},
        fault_rate=dice.choice([0, 0.1, 0.4]),
        red_until=frozenset(dice.choices([*names, "nobody"], k=dice.choice([0, 0, 1, 3]))),
        user_commits=dice.choice([0, 0, 2]),
    )


@settings(max_examples=1500)
@given(st.integers(0, 2**32))
def test_any_plan_keeps_the_promises_and_ends(seed):
    """The world itself asserts that only tested green commits land, that no innocent is blamed, and no deadlock."""
    world = random_world(seed).run()

    landed = [patch.task for patch in world.commits[world.branch] if patch.task != "user"]
    assert sorted(landed) == sorted(name for name, state in world.states.items() if state == "done")
    for name in world.scheduler.waiting:
        assert any(world.states[dependency] != "done" for dependency in world.by_id[name].depends)
    if not world.fault_rate and "nobody" not in world.red_until:
        assert set(world.states.values()) == {"done"}


@given(st.integers(0, 2**32), st.integers(2, 16), st.integers(1, 4))
def test_tasks_on_one_file_cost_at_most_two_turns_each(seed, count, slots):
    names = [f"T{n}" for n in range(count)]
    files = dict.fromkeys(names, frozenset("a"))
    world = World(list(map(task, names)), random.Random(seed), workers=count, slots=slots, files=files).run()
    assert set(world.states.values()) == {"done"}
    assert max(world.turns.values()) <= 2


def line_of(count, replay=()):
    """A queue on a green base, with candidates c0, c1... merged and none gated."""
    queue = MergeQueue("base")
    queue.gated(queue.next(1).job, GREEN)
    for n in range(count):
        queue.submit(Change(f"T{n}", "base", f"w{n}", frozenset([f"f{n}"]), replay=("t",) if n in replay else ()))
        step = queue.next(1)
        queue.merged(Candidate(step.change, step.onto, f"c{n}"))
    return queue


def test_one_gate_run_lands_a_whole_batch():
    queue = line_of(5)
    assert queue.next(1).job == Job("c4")
    assert queue.next(1) is None
    queue.gated(Job("c4"), GREEN)
    assert queue.next(1) == Land(tuple(queue.line))


def test_bisection_finds_the_culprit_in_log_n_runs():
    queue, runs = line_of(16), 0
    while not isinstance(step := queue.next(1), Dismiss):
        if isinstance(step, Land):
            queue.landed(step.candidates)
        else:
            runs += 1
            queue.gated(step.job, RED if int(step.job.commit[1:]) >= 11 else GREEN)
    assert (step.keys, queue.tip, runs) == (("T11",), "c10", 5)
    assert [change.key for change in queue.waiting] == ["T12", "T13", "T14", "T15"]


def test_a_run_behind_a_red_candidate_is_cancelled():
    queue = line_of(2)
    queue.next(2)
    queue.submit(Change("T2", "base", "w2", frozenset()))
    queue.merged(Candidate(queue.next(2).change, "c1", "c2"))
    assert queue.next(2).job == Job("c2")
    queue.gated(Job("c1"), RED)
    assert queue.next(2) == Cancel(Job("c2"))
    assert queue.next(2).job == Job("c0")


def step_after(arrivals, slots, urgent=()):
    """What the queue does as the last of these changes arrives, with a gate that takes 10 seconds."""
    queue = MergeQueue("base")
    queue.gated(queue.next(slots).job, GateReport(results=[GateResult(name="test", passed=True, seconds=10)]))
    for n, now in enumerate(arrivals):
        queue.submit(Change(f"T{n}", "base", f"w{n}", frozenset(), urgent=n in urgent))
        merge = queue.next(slots, now)
        queue.merged(Candidate(merge.change, merge.onto, f"c{n}"))
        step = queue.next(slots, now)
    return step


def test_a_run_that_has_just_begun_gives_way_to_a_newer_candidate():
    assert step_after([0, 1, 2], slots=2) == Cancel(Job("c1"))
    assert step_after([0, 1, 8], slots=2) is None


def test_the_only_run_gives_way_to_an_urgent_change_and_to_no_other():
    assert step_after([0, 4], slots=1, urgent=[1]) == Cancel(Job("c0"))
    assert step_after([0, 6], slots=1, urgent=[1]) is None
    assert step_after([0, 4], slots=1, urgent=[0, 1]) is None
    assert step_after([0, 4], slots=1) is None


def test_the_gate_of_the_base_gives_way_to_a_change():
    queue = MergeQueue("base")
    assert queue.next(1) == Start(Job("base"), (), keep_going=True)
    queue.submit(change := Change("T0", "base", "w0", frozenset()))
    assert queue.next(1) == Merge(change, "base")
    queue.merged(Candidate(change, "base", "c0"))
    assert [queue.next(1), queue.next(1).job] == [Cancel(Job("base")), Job("c0")]


def test_replay_runs_beside_the_gate_and_holds_up_landing():
    queue = line_of(2, replay=[0])
    assert [queue.next(2).job, queue.next(2).job] == [Job("c1"), Job("c0", replay=True)]
    queue.gated(Job("c1"), GREEN)
    assert queue.next(2) is None
    queue.gated(Job("c0", replay=True), GREEN)
    assert isinstance(queue.next(2), Land)


def scheduler_for(*tasks, workers=1):
    scheduler = Scheduler(workers)
    scheduler.add(tasks)
    scheduler.waiting |= {task.id for task in tasks}
    return scheduler


def test_the_longest_chain_goes_first():
    scheduler = scheduler_for(task("A"), task("B"), task("C"), task("B2", ["B"]), task("C2", ["C"]), task("C3", ["C2"]))
    assert scheduler.begin(set()) == ["C", "B", "A"]


def test_tasks_that_own_the_same_files_take_turns():
    scheduler = scheduler_for(task("A", owns=["src/**"]), task("B", owns=["src/x.py"]), task("C", owns=["docs/**"]))
    assert scheduler.begin(set()) == ["A", "C"]
    scheduler.end("A")
    assert scheduler.begin({"A"}) == ["B"]


def test_the_last_of_a_phase_is_awaited_and_so_is_the_last_of_all():
    scheduler = scheduler_for(task("A"), task("B"), task("Lone"), task("Next", ["A", "B"]), workers=3)
    for name in scheduler.begin(set()):
        scheduler.ask(name)
    scheduler.grant()
    awaited = []
    for name in ("A", "B", "Lone"):
        scheduler.release(name)
        awaited.append(scheduler.is_awaited(name))
    assert awaited == [False, True, True]


def test_a_failure_dooms_only_what_depends_on_it():
    scheduler = scheduler_for(task("A"), task("B"), task("A2", ["A"]), task("A3", ["A2"]), task("B2", ["B"]))
    scheduler.begin(set())
    assert scheduler.doomed({"A": "failed", "B": "review"}) == {"A2": "A", "A3": "A2"}
