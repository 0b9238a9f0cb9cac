"""Who answers for a red gate: a flake, something outside, the base, or the change."""

import threading

import pytest

from codex_worker.testing import Turn
from tests.pipeline.support import after, chain, outside_gate, suite, writes_test
from tests.project import makes
from tests.support import until

pytestmark = pytest.mark.slow


def fails_once(folder, name="flaked"):
    return f"! mkdir {folder}/{name}"


# Flakes


def test_a_flaky_test_is_named_and_costs_no_turn(project, tmp_path):
    project.create({"A": [makes("a")]}, **suite(shaky=f"test ! -e a || {fails_once(tmp_path)}", steady="true"))
    result = project.run()
    assert (result.run.flaky, len(project.turns("A"))) == (("shaky",), 1)


def test_a_test_that_flakes_on_the_parent_meanwhile_has_to_fail_a_third_time(project, tmp_path):
    runs = tmp_path / "runs"
    fails_twice = f"echo >> {runs}; test $(wc -l < {runs}) -gt 2"
    shaky = f"if test -e a; then {fails_twice}; else test ! -e {tmp_path}/gated || {fails_once(tmp_path)}; fi"

    def once_the_base_is_gated():
        until(lambda: project.heard("gate_ended", purpose="base"))
        (tmp_path / "gated").touch()

    project.create({"A": [makes("a", before=once_the_base_is_gated)]}, config="gate_jobs = 2", **suite(shaky=shaky))
    assert (project.run().run.flaky, len(project.turns("A"))) == (("shaky",), 1)


def test_a_test_that_flaked_in_the_last_run_has_to_fail_a_third_time(project, tmp_path):
    runs = tmp_path / "runs"
    fails_twice = f"echo >> {runs}; test $(wc -l < {runs}) -gt 2"
    shaky = f"if test -e b; then {fails_twice}; else test ! -e a || {fails_once(tmp_path)}; fi"
    project.create({"A": [makes("a")], "B": [makes("b")]}, config="max_attempts = 1", **suite(shaky=shaky))
    project.run("A")
    project.run("B")
    assert project.turn_counts("A", "B") == [1, 1]


def test_a_changes_own_test_gets_no_pardon_but_anothers_does(project, tmp_path):
    script = {
        "Own": [writes_test("own", fails_once(tmp_path, "own")), writes_test("own", "test -e check.sh")],
        "Beside": [writes_test("beside", "test -e beside", "touch beside")],
    }
    project.create(script, **suite(shaky=f"test ! -e beside || {fails_once(tmp_path)}"))
    project.run("Own")
    project.run("Beside")
    assert project.turn_counts(*script) == [2, 1]
    assert "own fails" in project.turns("Own")[1].prompt


def test_without_a_report_a_change_that_touches_any_test_gets_no_pardon(project, tmp_path):
    gate = outside_gate(f"test ! -e a || {fails_once(tmp_path)}")
    project.create({"A": [Turn("touch a; echo 'test -e a' > a_test.sh")]}, gate=gate, config="max_attempts = 1")
    project.run(expect=1)
    assert project.outcome("A") == ("failed", "gate_failed")


def test_a_gate_that_timed_out_is_not_run_again(project):
    gate = outside_gate("test ! -e a || sleep 600") | {"timeout": 2}
    project.create({"A": [makes("a")]}, gate=gate, config="max_attempts = 1")
    project.run(expect=1)
    assert (project.record("A").detail, len(project.heard("gate_ended", tasks=["A"]))) == ("test timed out", 1)


def test_a_flake_on_the_base_hides_no_bug_and_blocks_nobody(project, tmp_path):
    base_is_gated = after(lambda: project.heard("flaked"))
    script = {
        "Bug": [Turn("touch bug a", before=base_is_gated), Turn("rm bug")],
        "B": [makes("b", before=base_is_gated)],
    }
    project.create(script, gate=outside_gate(f"{fails_once(tmp_path)} && ! test -e bug"))
    result = project.run()
    assert (project.turn_counts(*script), result.run.flaky, result.run.base_failures) == ([2, 1], ("test",), ())


def test_a_flaky_replay_is_no_finding(project, tmp_path):
    only_in_the_replay = f"test ! -e a || grep -q new tests/edited_test.sh || {fails_once(tmp_path)}"
    edits = Turn("touch a; echo 'test -e a # new' >> tests/edited_test.sh")
    project.create({"A": [edits]}, **suite(edited="test -e check.sh", shaky=only_in_the_replay))
    assert (project.run().run.flaky, len(project.turns("A"))) == (("shaky",), 1)


def purposes_of(project, gate):
    return {event.purpose for event in project.heard("gate_started", gate=gate)}


@pytest.mark.parametrize(("lint", "left_out_of"), [("true", {"rerun", "replay"}), ("touch generated", set())])
def test_a_linter_is_left_out_of_reruns_and_replays_unless_it_makes_a_file(project, tmp_path, lint, left_out_of):
    base_is_gated = after(lambda: project.heard("gate_ended", purpose="base", gate="test"))
    edits = Turn("touch a; echo 'test -e a' >> tests/edited_test.sh", before=base_is_gated)
    fails_at_first = f"! grep -q 'e a' tests/edited_test.sh || {fails_once(tmp_path)}"
    files = suite(edited="test -e check.sh", shaky=fails_at_first)
    files["gate"] = [{"name": "lint", "run": lint}, {"name": "build", "run": "true"}, files["gate"]]
    project.create({"A": [edits]}, **files)
    assert project.run().run.flaky == ("shaky",)
    assert purposes_of(project, "build") - purposes_of(project, "lint") == left_out_of


def test_with_known_failures_a_linter_runs_only_on_the_base_and_the_candidates(project):
    both_have_begun = threading.Barrier(2, timeout=60).wait
    script = {name: [Turn(f"echo 'test -d .' >> tests/{name}_test.sh", before=both_have_begun)] for name in "AB"}
    files = suite(known="false", A="true", B="true")
    files["gate"] = [{"name": "lint", "run": "true"}, files["gate"]]
    project.create(script, **files)
    project.run(allow_known_failures=True)
    linted = {event.commit for event in project.heard("gate_started", gate="lint")}
    trees = project.git("rev-parse", *(f"{commit}^{{tree}}" for commit in linted)).split()
    assert set(trees) == set(project.git("log", "--format=%T", "-3").split())


def test_a_replay_that_skipped_the_linter_does_not_vouch_for_its_tree(project):
    base_is_gated = after(lambda: project.heard("gate_ended", purpose="base", gate="test"))
    edits = Turn("touch a; echo 'test -e a' >> tests/edited_test.sh", before=base_is_gated)
    script = [edits, Turn("echo true > tests/edited_test.sh")]
    files = suite(edited="true")
    files["gate"] = [{"name": "lint", "run": "! ls a"}, files["gate"]]
    project.create({"A": script}, config="max_attempts = 2", **files)
    project.run(expect=1)
    assert project.record("A").detail == "lint failed"


def test_a_gate_that_changes_a_tracked_file_names_it(project):
    gate = outside_gate("test ! -e a || echo tidy > a")
    project.create({"A": [makes("a"), makes("a", "tidy")]}, gate=gate)
    project.run()
    assert project.heard("task_changed", detail="test failed: it changed a")


# Outside causes


def test_an_outside_cause_pauses_the_gates_and_turns_go_on(project, tmp_path):
    down = tmp_path / "down"

    def break_it():
        until(lambda: project.heard("gate_ended", purpose="base", outcome="passed"))
        down.touch()

    script = {"A": [makes("a", before=break_it)], "B": [makes("b", before=after(lambda: project.heard("paused")))]}
    project.create(script, gate=outside_gate(f"test ! -e {down}"), config="max_attempts = 1")
    with project.running():
        until(lambda: project.heard("turn_ended", task="B"))
        with project.store() as store:
            assert [pause.cause for pause in store.run().pauses] == ["gates"]
        down.unlink()
    assert (project.turn_counts(*script), len(project.heard("resumed", cause="gates"))) == ([1, 1], 1)


def test_a_green_that_proved_red_is_forgotten_so_that_a_task_can_mend_it(project, tmp_path):
    expired = tmp_path / "expired"
    script = {"A": [makes("a")], "B": [makes("b")], "Mend": [makes("mended")]}
    project.create(script, gate=outside_gate(f"test -e mended -o ! -e {expired}"), config="max_wait = 0")
    project.run("A")
    expired.touch()
    assert "outside the code" in project.run("B", expect=1).stopped
    assert project.state("B") == "pending"

    project.run()
    assert project.turn_counts(*script) == [1, 1, 1]


def test_a_service_that_was_down_as_the_run_began_blocks_nobody_once_it_is_up(project, tmp_path):
    def start_it():
        until(lambda: "base already fails" in project.warnings())
        (tmp_path / "up").touch()

    project.create({"A": [makes("a", before=start_it)]}, gate=outside_gate(f"test -e {tmp_path}/up"))
    assert (project.run().run.base_failures, len(project.turns("A"))) == ((), 1)


# Known failures


def test_known_failures_are_told_to_workers_reviewers_and_commits(project):
    project.create({"A": [makes("a")]}, config="allow_known_failures = true", **suite(known="false", fine="true"))
    result = project.run(review="codex")
    assert result.run.base_failures == ("known",)
    assert "- known" in project.turns("A")[0].prompt and "> known" in project.reviews("A")[0].prompt
    assert "1 known failure" in project.git("log", "-1", "--format=%B")


def test_with_known_failures_a_test_with_a_random_name_has_not_vanished(project):
    files = suite(known="false", random="true")
    runner = files["files"]["check.sh"].replace("${file#tests/}", "$(echo ${file#tests/} | sed s/random/id-$$/)")
    files["files"]["check.sh"] = runner
    project.create({"A": [makes("a")], "B": [makes("b")]}, config="max_attempts = 1", **files)
    project.run(allow_known_failures=True)
    assert sorted(project.landed_ids()) == ["A", "B"]


def test_known_failures_excuse_no_new_failure_vanished_test_or_missing_report(project):
    script = {
        "Breaks": [makes("bug")],
        "Hides": [makes("stop-early")],
        "Crashes": [makes("crash")],
        "Harmless": [makes("a")],
    }
    files = suite(a_known="false", b_fine="! test -e bug", c_last="true")
    runner = files["files"]["check.sh"].replace(
        "  done", "    test -e stop-early -a $name = b_fine_test.sh && break\n  done"
    )
    files["files"]["check.sh"] = f"test -e crash && exit 1\n{runner}"
    project.create(script, config="max_attempts = 1", **files)
    project.run(allow_known_failures=True, expect=1)
    assert project.landed_ids() == ["Harmless"]
    assert [project.record(name).detail for name in ("Breaks", "Hides", "Crashes")] == [
        "test failed: b_fine",
        "test failed: c_last",
        "test failed",
    ]


def test_known_failures_do_not_excuse_a_row_that_leaves_a_table_of_cases(project):
    settings = suite({"tests/cases.txt": "one\ntwo\n"}, known="false")
    rows = """sed 's|.*|<testcase name="&"/>|' tests/cases.txt; for file"""
    settings["files"]["check.sh"] = settings["files"]["check.sh"].replace("for file", rows)
    project.create({"A": [Turn("echo one > tests/cases.txt; touch a")]}, **settings)
    project.run(allow_known_failures=True, expect=3)
    assert [finding.message for finding in project.record("A").work.findings] == ["test no longer runs two"]


def test_a_known_failure_that_turns_green_stays_so(project):
    script = {"Mends": [makes("mended")], "Undoes": [Turn("rm mended")]}
    tests = suite(known="false", mendable="test -e mended", fine="true")
    project.create(script, config="max_attempts = 1", tags=chain(*script), **tests)
    result = project.run(allow_known_failures=True, expect=1)
    assert (project.ticked(), project.outcome("Undoes")) == (["Mends"], ("failed", "gate_failed"))
    assert result.run.base_failures == ("known",)


def test_no_setting_excuses_a_gate_without_a_report_or_with_no_passing_test(project):
    project.create({"A": [makes("a")], "B": [makes("b")]}, **suite(known="false"))
    project.run(allow_known_failures=True, expect=1)
    project.edit("codex-worker.toml", "sh check.sh", "false")
    project.run(allow_known_failures=True, expect=1)
    assert ([project.outcome(name) for name in "AB"], project.landed_ids()) == ([("blocked", "base_red")] * 2, [])
