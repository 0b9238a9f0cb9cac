"""The merge queue, the scheduler and the graph, with no git and no process."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from codex_worker.config import Gate
from codex_worker.gates import GateReport, GateResult, TestResults
from codex_worker.pipeline.checks.changes import Change, Target, TaskGate
from codex_worker.pipeline.checks.failures import GREEN, Rules
from codex_worker.pipeline.merge.queue import Cancel, Job, Merge, MergeQueue, Pass, Start
from codex_worker.pipeline.task.graph import TaskGraph
from codex_worker.pipeline.worker.scheduler import Request, Scheduler

BASE = Target("base")
RED = GateReport(results=[GateResult(name="test", passed=False)])


def change(name, **more):
    return Change(**{"key": name, "base": "base", "commit": name, "paths": frozenset([name]), "ready": True} | more)


def gate(commit):
    return Job("gate", Target(commit))


def on_a_base(report=GREEN):
    queue = MergeQueue(BASE, Rules())
    queue.finished(queue.next(1).job, {BASE: report})
    return queue


def settle(queue, slots, now=0, hurry=False):
    """Take the merges and passes. A candidate is named by the changes in it. Returns the next other step."""
    while isinstance(step := queue.next(slots, now, hurry=hurry), Merge | Pass):
        if isinstance(step, Merge):
            queue.merged(step, step.onto.commit.removeprefix("base") + step.change.key)
    return step


def merged_line(queue):
    while settle(queue, 1):
        pass
    return keys(queue.line)


def line_of(*changes, base=GREEN):
    queue = on_a_base(base)
    for each in changes:
        queue.offer(change(each) if isinstance(each, str) else each)
    return queue


def answer(queue, job, report):
    queue.finished(job, {job.target: report})


def keys(candidates):
    return "".join(candidate.key for candidate in candidates)


def test_one_gate_run_lands_a_whole_batch():
    queue = line_of(*"abcde")
    assert [settle(queue, 1).job, settle(queue, 1)] == [gate("abcde"), None]
    answer(queue, gate("abcde"), GREEN)
    assert keys(queue.to_land()) == "abcde"


def test_a_change_keeps_its_place_while_it_is_reviewed():
    queue = line_of(change("a", ready=False), "b")
    answer(queue, settle(queue, 1).job, GREEN)
    assert (queue.next(1).keys, queue.next(1), queue.to_land()) == (("a", "b"), None, ())
    queue.offer(change("a"))
    assert (queue.next(1), keys(queue.to_land())) == (None, "ab")


def test_bisection_finds_the_culprit_in_log_n_runs():
    queue, runs = line_of(*"abcdefghijklmnop"), 0
    while (job := settle(queue, 1).job).kind == "gate":
        runs += 1
        answer(queue, job, RED if "l" in job.target.commit else GREEN)
    assert (job, keys(queue.to_land()), runs) == (Job("blame", Target("abcdefghijkl")), "abcdefghijk", 5)


def test_a_run_behind_a_red_candidate_is_cancelled():
    queue = line_of(*"ab")
    settle(queue, 2)
    queue.offer(change("c"))
    assert settle(queue, 2).job == gate("abc")
    answer(queue, gate("ab"), RED)
    assert [queue.next(2), queue.next(2).job] == [Cancel(gate("abc")), gate("a")]


def test_nobody_is_blamed_before_the_base_is_known():
    queue = MergeQueue(BASE, Rules())
    queue.offer(change("a"))
    answer(queue, settle(queue, 1).job, RED)
    assert [queue.next(2).job, queue.next(2)] == [Job("base", BASE), None]
    queue.finished(Job("base", BASE), {BASE: RED})
    assert (settle(queue, 2), keys(queue.stack), queue.to_land()) == (None, "a", ())


def test_the_gate_of_the_base_gives_way_to_a_change():
    queue = MergeQueue(BASE, Rules())
    assert queue.next(1) == Start(Job("base", BASE), ())
    queue.offer(change("a"))
    assert [settle(queue, 1), queue.next(1).job] == [Cancel(Job("base", BASE)), gate("a")]


def step_after(arrivals, slots, hurry=False):
    """What the queue does as the last of these changes arrives, with a gate that takes 10 seconds."""
    queue = on_a_base(GateReport(results=[GateResult(name="test", passed=True, seconds=10)]))
    for name, now in zip("abc", arrivals, strict=False):
        queue.offer(change(name))
        step = settle(queue, slots, now, hurry)
    return step


def test_a_run_that_has_just_begun_gives_way_to_a_newer_candidate():
    assert step_after([0, 1, 2], slots=2) == Cancel(gate("ab"))
    assert step_after([0, 1, 8], slots=2) is None


def test_the_only_run_gives_way_to_the_end_of_the_plan_and_to_nothing_else():
    assert step_after([0, 4], slots=1, hurry=True) == Cancel(gate("a"))
    assert step_after([0, 6], slots=1, hurry=True) is None
    assert step_after([0, 4], slots=1) is None


def test_a_change_leaves_the_line_with_the_one_that_it_needs():
    queue = line_of(change("b", needs=frozenset("a")), "a", "c")
    assert merged_line(queue) == "abc"
    queue.withdraw("a")
    assert merged_line(queue) == "c"


def test_unrelated_changes_go_ahead_of_tests_that_are_expected_to_fail():
    queue = line_of(change("t", expects_red=True), change("u", needs=frozenset("t"), follows_red=True))
    settle(queue, 1)
    queue.offer(change("a"))
    assert merged_line(queue) == "atu"


def test_a_merge_that_ends_after_its_change_has_left_is_dropped():
    queue = line_of("a")
    merge = queue.next(1)
    queue.withdraw("a")
    assert not queue.is_current(merge)
    queue.offer(change("a", commit="revised"))
    assert not queue.is_current(merge)


def test_a_landing_that_ends_after_the_line_was_rebuilt_keeps_the_rest():
    queue = line_of(change("t", expects_red=True))
    answer(queue, settle(queue, 1).job, GREEN)
    landing = queue.to_land()
    queue.offer(change("a"))
    settle(queue, 1)
    queue.landed(landing)
    merged_line(queue)
    assert [candidate.target.commit for candidate in queue.line] == ["ta"]


@settings(max_examples=400)
@given(st.data(), st.integers(1, 3), st.sets(st.sampled_from("abcdef")), st.sets(st.sampled_from("abcdef")))
def test_in_any_order_only_green_and_ready_changes_land_and_only_broken_ones_are_blamed(data, slots, broken, slow):
    queue, due, blamed, reviewing = on_a_base(), list("abcdef"), set(), set()
    while True:
        while step := settle(queue, slots):
            assert len(queue.running) <= slots, step
        moves = [*due[:1], *queue.running, *(("review", key) for key in sorted(reviewing))]
        moves += [("land", None)] * bool(queue.to_land())
        if not moves:
            break
        match data.draw(st.sampled_from(moves)):
            case str(name):
                queue.offer(change(due.pop(0), ready=name not in slow))
                reviewing |= {name} & slow
            case ("review", name):
                reviewing.remove(name)
                if name in queue.changes:
                    queue.offer(replace(queue.changes[name], ready=True))
            case ("land", _):
                candidates = queue.to_land()
                assert not (broken | reviewing) & set(keys(candidates))
                queue.landed(candidates)
            case Job(kind, target) as job:
                answer(queue, job, RED if broken & set(target.commit.removeprefix("base")) else GREEN)
                if kind == "blame":
                    blamed.add(target.commit[-1])
                    queue.withdraw(target.commit[-1])
    assert (blamed, queue.changes) == (broken, {})


def test_the_longest_chain_goes_first():
    needs = {"A": [], "B": [], "C": [], "B2": ["B"], "C2": ["C"], "C3": ["C2"]}
    graph = TaskGraph(needs, dict.fromkeys(needs, 0))
    assert (graph.by_urgency[:4], graph.descendants("C")) == (["C", "B", "C2", "A"], ["C3", "C2"])


def test_a_deep_chain_needs_no_recursion():
    needs = {n: [n - 1] * bool(n) for n in range(5000)}
    assert len(TaskGraph(needs, dict.fromkeys(needs, 0)).descendants(0)) == 4999


def test_who_gets_a_worker_first():
    scheduler = Scheduler(5)
    scheduler.requests = {
        "refused": Request(errors=1, is_new=False),
        "behind a hold": Request(would_wait=True, is_new=False),
        "new": Request(rank=1),
        "urgent": Request(rank=0),
        "retry": Request(is_new=False, rank=9),
    }
    assert scheduler.grant() == ["retry", "urgent", "new", "behind a hold", "refused"]


def test_tasks_that_own_the_same_files_take_turns():
    scheduler = Scheduler(3)
    owned = {"A": "src/**", "B": "src/x.py", "C": "docs/**"}
    scheduler.requests = {name: Request(rank=n, owns=(owned[name],)) for n, name in enumerate(owned)}
    assert scheduler.grant() == ["A", "C"]
    scheduler.free_worker("A")
    assert scheduler.grant() == []
    scheduler.release("A")
    assert scheduler.grant() == ["B"]


def test_with_known_failures_no_sum_hides_that_a_change_undoes_a_fix():
    def failing(*names):
        tests = TestResults(passed={"other"}, failed=dict.fromkeys(names, ""))
        return GateReport(results=[GateResult(name="test", passed=False, tests=tests)])

    queue = MergeQueue(BASE, Rules(allow_known_failures=True))
    queue.finished(queue.next(1).job, {BASE: failing("fixed", "known")})
    for name in "ab":
        queue.offer(change(name))
    assert [settle(queue, 2).job, settle(queue, 2).job] == [gate("a"), gate("ab")]
    answer(queue, gate("ab"), failing("fixed", "known"))
    assert (settle(queue, 2), queue.to_land()) == (None, ())
    answer(queue, gate("a"), failing("known"))
    assert (settle(queue, 2).job, keys(queue.to_land())) == (Job("blame", Target("ab")), "a")


VERIFY = TaskGate("check", is_verify=True, gate=Gate(name="Verify", run="check"))


def test_verify_commands_stay_in_force_when_the_user_commits():
    queue = line_of("a")
    queue.require(frozenset([VERIFY]))
    queue.moved("base-of-the-user")
    assert settle(queue, 1).job.target.gates == {VERIFY}


def test_a_task_with_no_change_does_not_land_on_a_verify_command_that_the_branch_fails_too():
    queue = MergeQueue(Target("base", frozenset([VERIFY])), Rules())
    red = GateReport(results=[GateResult(name="Verify", passed=False)])
    answer(queue, queue.next(1).job, red)
    queue.offer(change("a", paths=frozenset(), gates=frozenset([VERIFY])))
    answer(queue, settle(queue, 1).job, red)
    assert (keys(queue.stack), queue.to_land()) == ("a", ())


def test_a_change_that_was_written_on_top_of_another_does_not_overtake_it_to_resolve_a_conflict():
    queue, later = line_of("A"), change("B", neighbours=frozenset("A"))
    assert queue.conflicted(later, later.paths, later.paths)
    queue.offer(later)
    assert merged_line(queue) == "AB"
