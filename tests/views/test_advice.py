import shlex

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.cli.advice import next_command, run_command
from codex_worker.cli.app import app
from codex_worker.cli.run_options import as_arguments, given_options
from codex_worker.config import parse_options
from codex_worker.options import RunOptions
from codex_worker.records import TaskRecord


@pytest.mark.parametrize(
    ("state", "at_rest", "while_live"),
    [
        ("done", None, None),
        ("review", "codex-worker show 'a b;c'", "codex-worker show 'a b;c'"),
        ("failed", "codex-worker retry 'a b;c'", "codex-worker retry 'a b;c'"),
        ("blocked", "codex-worker run", None),
        ("working", "codex-worker run", None),
    ],
)
def test_each_state_has_its_command(state, at_rest, while_live):
    record = TaskRecord(key="k", id="a b;c", title="", state=state)
    assert (next_command(record), next_command(record, live=True)) == (at_rest, while_live)


def test_resuming_keeps_the_runs_options():
    options = RunOptions(tasks=("Phase 3",), branch="feature", review="pm", token_budget=5, update_plan=False)
    assert shlex.split(run_command(options)) == [
        *("codex-worker", "run", "Phase 3", "--review", "pm", "--branch", "feature"),
        *("--token-budget", "5", "--no-plan-update"),
    ]


WORDS = st.text(st.characters(categories=["L", "N", "Zs"]), min_size=1)


@given(
    st.builds(
        RunOptions,
        tasks=st.lists(WORDS, max_size=3).map(tuple),
        task=st.none() | WORDS | st.just("--detach"),
        plan=st.none() | WORDS,
        parallel=st.none() | st.integers(1, 9),
        review=st.sampled_from([None, "none", "pm"]),
        pr=st.booleans(),
        allow_known_failures=st.sampled_from([None, True]),
        update_plan=st.booleans(),
    )
)
def test_the_command_reads_back_the_options_that_it_advises(options):
    context = typer.main.get_command(app).commands["run"].make_context("run", as_arguments(options))
    assert parse_options(given_options(context.params)) == options
