"""Orders of events that a random plan seldom meets."""

import re

import anyio
import pytest

from codex_worker import CodexWorkerError
from codex_worker.screen import Screen
from tests.pipeline.stage import MAJOR, PROTECTED, Stage, states, turn, when
from tests.project import makes

pytestmark = pytest.mark.anyio

ALREADY_DONE = "STATUS: already-done: it is there"
EXPECTED_RED = "STATUS: expected-red"
OWNS = "owns:shared,*.txt"


async def test_race_a_dependency_is_cancelled_just_as_the_screen_finds_something(checkout, monkeypatch):
    stage = Stage(checkout, {"A": "", "B": "depends:A", "C": ""})
    stage.turns["B"] = [turn(PROTECTED, after=lambda: stage.is_in("A", "review"))]
    approved, inspect = [], Screen.inspect
    stage.turns["C"] = [turn({"C.txt": "C"}, after=lambda: approved)]
    stage.turns["A"] = [turn({"A.txt": "A"})]
    stage.review = _holds("A")

    async def inspect_and_cancel(*args, **more):
        seen = await inspect(*args, **more)
        if stage.prompts["B"][1:] and stage.is_in("A", "review"):
            with anyio.CancelScope(shield=True):  # as a thread is
                await stage.orchestrator().cancel("A")
        return seen

    async def approve():
        await when(lambda: stage.is_in("B", "blocked"))
        stage.review = _holds()
        approved.append(await stage.orchestrator().approve("A"))

    monkeypatch.setattr(Screen, "inspect", inspect_and_cancel)
    async with anyio.create_task_group() as group:
        group.start_soon(approve)
        assert await stage.play() == {"A": "done", "B": "review", "C": "done"}


def _holds(*names):
    """A reviewer whose answer on these tasks is of no use."""

    async def review(request):
        return "no answer" if request.task.id in names else []

    return review


def _waits(name, condition, answer=()):
    """A reviewer who answers on that task once the condition holds."""

    async def review(request):
        if request.task.id != name:
            return []
        await when(condition)
        return answer

    return review


# Work on top of a neighbour: an unlanded task that is no dependency


async def test_a_held_change_on_top_of_a_neighbour_is_no_conflict(checkout):
    stage = Stage(checkout, {"A": OWNS, "B": f"{OWNS},.mcp.json"}, {"shared": "start\n"})
    stage.turns = {"A": [turn({"shared": "A\n"})], "B": [turn({"shared": "A and B\n", **PROTECTED})]}
    stage.review = _waits("A", lambda: stage.is_in("B", "review", "failed"))
    assert await stage.play() == {"A": "done", "B": "review"}
    assert "conflict" not in stage.record("B").retries


async def test_on_a_red_base_a_dependant_starts_from_work_that_needs_its_neighbour(checkout):
    stage = Stage(checkout, {"A": OWNS, "B": f"{OWNS} depends:D", "C": "depends:B", "D": ""}, {"shared": "start\n"})
    stage.turns["D"] = [turn({"D.txt": "D"}, after=lambda: stage.prompts["A"])]
    stage.turns |= {"A": [turn({"shared": "A\n"})], "B": [turn({"shared": "A and B\n"})]}
    stage.tests = _passes_with(old="C.txt")
    assert set((await stage.play()).values()) == {"done"}


def _passes_with(**needs):
    async def tests(files):
        return {"other": True} | {name: file in files for name, file in needs.items()}

    return tests


@pytest.mark.parametrize("lands", [True, False])
async def test_already_done_by_a_neighbour_is_judged_once_that_has_landed_or_left(checkout, lands):
    stage = Stage(checkout, {"A": OWNS, "B": OWNS})
    stage.turns["B"] = [turn(status=ALREADY_DONE)]

    async def review(request):
        if request.task.id == "B":
            return [] if "A.txt" in await stage.repo.files(request.commit) else MAJOR
        await when(lambda: stage.requests["B"] or (stage.record("B").answer and stage.record("B").waits_for))
        return [] if lands else "no answer"

    stage.review = review
    assert await stage.play() == ({"A": "done", "B": "done"} if lands else {"A": "review", "B": "failed"})
    assert not lands or len(stage.prompts["B"]) == 1


async def test_a_task_that_gives_way_to_a_neighbour_is_not_ticked_on_unlanded_work(checkout):
    stage = Stage(checkout, {"A": "", "B": ""})
    stage.turns["B"] = [
        turn({"B.txt": "B"}, after=lambda: stage.requests["A"]),
        turn({"B.txt": None}, ALREADY_DONE),
    ]

    async def tests(files):
        return {"old": not {"A.txt", "B.txt"} <= files}

    async def review(request):
        if request.task.id == "B":
            return [] if "A.txt" in await stage.repo.files(request.commit) else MAJOR
        await when(lambda: stage.is_in("B", "done") or stage.record("B").waits_for)
        return "no answer"

    stage.tests, stage.review = tests, review
    assert await stage.play() == {"A": "review", "B": "failed"}


# Ticks


@pytest.mark.parametrize("options", [{}, {"branch": "feature"}])
async def test_a_done_task_that_is_reworded_during_the_run_is_done_again(checkout, options):
    stage = Stage(checkout, {"A": "", "B": ""})
    stage.turns["A"].append(turn({"more.txt": "more"}))

    async def reword(folder):
        await when(lambda: stage.is_in("A", "done") and (options or "[x] A" in checkout.read("Plans.md")))
        checkout.write({"Plans.md": "- [ ] A: Make A\n  And make more.\n- [ ] B: Make B\n"})
        return await turn({"B.txt": "B"})(folder)

    stage.turns["B"] = [reword]
    assert await stage.play(**options) == {"A": "done", "B": "done"}
    assert checkout.git("show", f"{options.get('branch', 'main')}:more.txt") == "more"


async def test_a_tick_that_was_read_from_a_branch_does_not_outlive_that_branch(checkout):
    stage = Stage(checkout, {"A": ""})
    checkout.git("switch", "-qc", "feature")
    checkout.commit({"Plans.md": "- [x] A: Make A\n", "A.txt": "a teammate's"})
    checkout.git("switch", "-q", "main")
    assert (await stage.play(branch="feature"), stage.prompts["A"]) == ({"A": "done"}, [])
    checkout.git("branch", "-D", "feature")
    await stage.play(branch="feature")
    assert checkout.git("show", "feature:A.txt") == "A"


async def test_a_tick_that_the_user_reverts_during_the_run_is_not_put_back(checkout):
    stage = Stage(checkout, {"A": "", "B": ""})
    checkout.write({"codex-worker.toml": f"commit_ticks = true\n{checkout.read('codex-worker.toml')}"})

    async def after_the_revert(folder):
        await when(lambda: "[x] A" in checkout.read("Plans.md"))
        checkout.git("revert", "--no-edit", "HEAD")
        return await turn({"B.txt": "B"})(folder)

    stage.turns["B"] = [after_the_revert]
    await stage.play()
    assert re.findall(r"\[x\] (\w)", checkout.git("show", "main:Plans.md")) == ["B"]


async def test_a_verdict_on_no_change_does_not_hold_on_another_branch(checkout):
    stage = Stage(checkout, {"A": "", "B": "depends:A"}, {"there.txt": "there"})
    stage.turns = {"A": [turn(PROTECTED)], "B": [turn(status=ALREADY_DONE)]}
    assert await stage.play() == {"A": "review", "B": "pending"}
    checkout.git("switch", "-qc", "other")
    checkout.commit({"there.txt": None, "Plans.md": "- [x] A: Make A\n- [ ] B: Make B depends:A\n"})
    stage.review = _holds("B")
    assert await stage.play() == {"B": "review"}


# Reviews


async def test_what_nobody_has_reviewed_does_not_land_in_a_run_that_asks_for_review(checkout):
    stage = Stage(checkout, {"A": ""})
    checkout.write({"A.txt": "in the way"})
    assert await stage.play(review="none") == {"A": "blocked"}
    checkout.write({"A.txt": None})
    assert await stage.play(review="pm") == {"A": "review"}


async def test_an_approval_outlasts_a_stricter_review(checkout):
    stage = Stage(checkout, {"A": ""})
    stage.turns["A"] = [turn({"A.txt": "A", **PROTECTED})]
    checkout.write({"A.txt": "in the way"})
    await stage.play(review="none")
    assert states(await stage.orchestrator(review="none").approve("A")) == {"A": "blocked"}
    checkout.write({"A.txt": None})
    assert await stage.play(review="pm") == {"A": "done"}


async def test_allow_takes_away_a_replay_finding_that_came_before_it(checkout):
    old = {"tests/test_old.py": "def test_old():\n    assert old()\n"}
    stage = Stage(checkout, {"A": ""}, old)
    stage.turns["A"] = [turn({"A.txt": "A", "tests/test_old.py": "def test_old():\n    assert new()\n"})]

    async def run(job, watcher, gate=stage.run):
        is_replay = "old()\n" in checkout.git("show", f"{job.commit}:tests/test_old.py") + "\n"
        stage.tests = _passes_with() if not is_replay or job.commit == base else _passes_with(old="nothing")
        return await gate(job, watcher)

    base, stage.slots, stage.run = checkout.git("rev-parse", "HEAD"), 1, run
    assert await stage.play(review="none") == {"A": "review"}
    checkout.write({"Plans.md": "- [ ] A: Make A allow:tests/**\n"})
    assert await stage.play(review="none") == {"A": "done"}


# Blame


@pytest.mark.parametrize("first", ["gives up", "is revised"])
async def test_a_task_that_gave_up_on_unfinished_work_gets_its_revision(checkout, first):
    stage = Stage(checkout, {"A": "", "B": "depends:A"})
    stage.turns["A"].append(turn({"whole.txt": "whole"}))
    gives_up = turn(status="GAVE_UP: A is half done", after=lambda: first == "gives up" or stage.prompts["A"][1:])
    stage.turns["B"].insert(0, gives_up)

    async def review(request):
        if request.task.id != "A" or "whole" in request.diff:
            return []
        await when(lambda: stage.is_in("B", "failed" if first == "gives up" else "working"))
        return MAJOR

    stage.review = review
    assert await stage.play() == {"A": "done", "B": "done"}
    assert stage.record("B").attempts == 0


async def test_without_a_report_nobody_is_retried_for_the_red_tests_of_a_task_that_failed(checkout):
    stage = Stage(checkout, {"A": "", "B": "depends:A", "C": "", "D": "depends:C"})
    test = "def test_it():\n    assert it()\n"
    stage.turns["A"] = [turn({"tests/test_a.py": test}, EXPECTED_RED)]
    stage.turns["B"] = [turn(status="GAVE_UP: too hard")]
    stage.turns["C"] = [turn({"tests/test_c.py": test}, EXPECTED_RED, after=lambda: stage.prompts["B"])]
    stage.has_reports = False

    async def tests(files):
        return {"a": "tests/test_a.py" not in files, "c": "tests/test_c.py" not in files or "D.txt" in files}

    stage.tests = tests
    assert await stage.play() == {"A": "blocked", "B": "failed", "C": "done", "D": "done"}
    assert len(stage.prompts["D"]) == 1


async def test_the_last_task_of_a_run_is_not_retried_for_a_base_that_the_user_broke(checkout):
    stage = Stage(checkout, {"A": "", "B": ""})

    async def after_the_users_commit(folder):
        await when(lambda: stage.is_in("A", "done"))
        checkout.commit({"bug": "bug"})
        return await turn({"B.txt": "B"})(folder)

    async def tests(files):
        return {"old": "bug" not in files}

    stage.turns["B"], stage.tests = [after_the_users_commit], tests
    assert await stage.play() == {"A": "done", "B": "blocked"}
    assert len(stage.prompts["B"]) == 1


async def test_after_a_retry_the_same_files_are_gated_anew(checkout):
    stage = Stage(checkout, {"A": "", "B": ""})
    stage.turns["A"] = [turn({"tests/test_a.py": "def test_a():\n    assert database()\n"})]
    services = set()

    async def tests(files):
        return {"a": "tests/test_a.py" not in files or "database" in services}

    async def start_the_database_and_retry(folder):
        await when(lambda: stage.is_in("A", "failed"))
        services.add("database")
        await stage.orchestrator().retry("A")
        await when(lambda: stage.is_in("A", "done", "failed"))
        return await turn({"B.txt": "B"})(folder)

    stage.turns["B"], stage.tests = [start_the_database_and_retry], tests
    assert await stage.play() == {"A": "done", "B": "done"}


def test_undo_keeps_the_verify_commands_of_others_true_unless_they_fail_anyway(project):
    script = {"A": [makes("a")], "B": [makes("b")], "Old": [makes("old")]}
    project.create(script, verify={"B": "test -e a -o ! -e user", "Old": "test ! -e user"})
    project.run()
    project.commit({"user": "needs a\n"})
    with pytest.raises(CodexWorkerError, match="Without A, Verify: test -e a"):
        project.undo("A")
    project.undo("B")
    assert project.ticked() == ["A", "Old"]


async def test_a_test_that_has_flaked_before_has_to_fail_three_times(checkout):
    stage = Stage(checkout, {"A": "", "B": ""})
    stage.turns["B"] = [turn({"B.txt": "B"}, after=lambda: stage.is_in("A", "done"))]

    async def tests(files):
        flakes = len(files & {"A.txt", "B.txt"})
        return {"old": stage.gated.count(files) > flakes}

    stage.tests = tests
    assert await stage.play() == {"A": "done", "B": "done"}
    assert len(stage.prompts["B"]) == 1


# Dependencies


async def test_a_change_is_not_gated_without_a_dependency_that_waits_for_a_rival(checkout):
    stage = Stage(checkout, {"Rival": "", "A": "", "B": "depends:A"}, {"shared": "start\n"})
    stage.turns["Rival"] = [turn({"shared": "Rival\n"})]
    stage.turns["A"] = [turn({"shared": "A\n", "A.txt": "A"}, after=lambda: stage.requests["Rival"])]
    shown = []
    stage.review = _waits("Rival", lambda: any("B" in each.line + each.waiting for each in shown), "no answer")
    await stage.play(on_event=lambda event: event.type == "queue_changed" and shown.append(event))
    assert stage.is_in("B", "done")
    assert all("A.txt" in files for files in stage.gated if "B.txt" in files)


async def test_a_change_does_not_land_before_the_verdict_on_a_dependency_that_has_none(checkout):
    stage = Stage(checkout, {"A": "", "B": "depends:A"})
    stage.turns["A"] = [turn(status=ALREADY_DONE)]
    stage.review = _waits("A", lambda: (work := stage.record("B").work) and work.approved, "no answer")
    assert await stage.play() == {"A": "review", "B": "pending"}


async def test_a_held_change_that_comes_to_conflict_is_resolved_before_its_approval(checkout):
    stage = Stage(checkout, {"A": "", "B": ""}, {"shared": "start\n"})
    stage.turns["A"] = [turn({"shared": "A\n"}), turn({"shared": "A and B\n"})]
    stage.turns["B"] = [turn({"shared": "B\n"}, after=lambda: stage.is_in("A", "review"))]
    stage.review = _holds("A")
    assert await stage.play() == {"A": "review", "B": "done"}
    assert checkout.git("show", f"{stage.record('A').work.commit}:shared") == "A and B"


# The gates that tasks bring along


async def test_a_tree_that_is_known_to_be_green_still_has_to_pass_a_new_verify_command(checkout):
    stage = Stage(checkout, {"A": "", "B": "\n  Verify: `missing`"})
    stage.turns["B"] = [turn(status=ALREADY_DONE)]
    assert await stage.play(tasks=["A"]) == {"A": "done"}
    assert await stage.play() == {"B": "failed"}


async def test_a_verify_command_that_was_waived_stays_so_when_the_run_is_resumed(checkout):
    stage = Stage(checkout, {"A": "\n  Verify: `made`", "B": "depends:A", "C": ""})
    stage.turns |= {"A": [turn({"made": "A"})], "B": [turn({"made": None})]}
    stage.review = _holds("C")
    assert await stage.play() == {"A": "done", "B": "failed", "C": "review"}
    await stage.orchestrator().approve("B")
    assert (await stage.orchestrator().approve("C")).ok


async def test_in_a_new_project_code_that_no_gate_covers_is_held(checkout):
    stage = Stage(checkout, {"Code": "", "Notes": ""}, {"codex-worker.toml": ""})
    stage.turns["Code"] = [turn({"main.py": "print(1)\n"})]
    assert await stage.play() == {"Code": "review", "Notes": "done"}
    assert "No test or check covers main.py" in stage.record("Code").detail
