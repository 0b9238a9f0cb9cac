"""Comparing gate reports test by test."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.config import Gate
from codex_worker.gates import GateReport, GateResult, TestResults
from codex_worker.pipeline.checks.changes import Change, Target, TaskGate
from codex_worker.pipeline.checks.failures import GREEN, Rules, failures_in, may_be_flaky, names_of

KNOWN = Rules(allow_known_failures=True)


def report(failed="", passed="", name="test"):
    """Each letter is a test, in a file of that name."""
    tests = TestResults(passed=set(passed), failed=dict.fromkeys(failed, ""), files={test: test for test in failed})
    return GateReport(results=[GateResult(name=name, passed=not failed, tests=tests)])


def opaque(**more):
    return GateReport(results=[GateResult(name="test", passed=False, **more)])


def blamed(now, before, rules=None, **change):
    changes = [Change(key="k", base="", commit="", **change)]
    return names_of(failures_in((rules or Rules()).regressions(now, before, changes)))


@pytest.mark.parametrize(
    ("now", "before", "names"),
    [
        (report("ab"), report("a", "b"), ("b",)),
        (report("a", "b"), report("ab"), ()),
        (report("a"), GREEN, ("a",)),
        (opaque(), report("a"), ("test",)),
        (report("a"), opaque(), ()),
        (opaque(), opaque(), ()),
        (report("a", name="Verify"), report("a"), ("a",)),
    ],
)
def test_a_change_answers_for_what_newly_fails(now, before, names):
    assert blamed(now, before) == names


def test_new_tests_may_fail_on_purpose_and_old_ones_may_not():
    assert blamed(report("ab"), GREEN, expects_red=True, tests=frozenset("a")) == ("b",)


@pytest.mark.parametrize(
    "now", [report("a", "b"), report("", "ab"), GateReport(results=[GateResult(name="test", passed=True)])]
)
def test_with_known_failures_a_test_may_not_vanish_unscreened(now):
    before = report("a", "bc")
    assert "c" in blamed(now, before, KNOWN)
    assert not blamed(now, before, KNOWN, removal_is_screened=True)


@given(st.sets(st.sampled_from("abcd")), st.sets(st.sampled_from("abcd")), st.booleans())
def test_what_is_red_lands_only_with_known_failures_and_a_test_that_passes(failed, known, allowed):
    now, base = report(failed, set("abcd") - failed), report(known, set("abcd") - known)
    expected = not failed or (allowed and failed <= known and len(failed) < 4)
    assert Rules(allowed).may_land(Target("c"), now, base) == expected


def test_no_setting_excuses_a_gate_without_a_report_or_a_verify_command():
    assert not KNOWN.may_land(Target("c"), opaque(), opaque())
    verify = TaskGate("x", True, Gate(name="test", run="x"))
    assert not KNOWN.may_land(Target("c", frozenset([verify])), report("a", "b"), report("a", "b"))


@pytest.mark.parametrize(
    ("failed", "touched", "pardonable"),
    [
        (report("a"), "", True),
        (report("a"), "b", True),
        (report("ab"), "b", False),
        (opaque(), "", True),
        (opaque(), "b", False),
        (opaque(timed_out=True), "", False),
    ],
)
def test_a_rerun_excuses_neither_a_time_out_nor_a_test_of_the_changes_own(failed, touched, pardonable):
    assert may_be_flaky(failed.results, frozenset(touched)) == pardonable
