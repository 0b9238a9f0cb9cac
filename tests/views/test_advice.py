import shlex

import pytest

from codex_worker.cli.advice import next_command, run_command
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


def test_going_on_keeps_the_runs_options():
    options = RunOptions(tasks=("Phase 3",), branch="feature", review="pm", token_budget=5, update_plan=False)
    assert shlex.split(run_command(options)) == [
        *("codex-worker", "run", "Phase 3", "--review", "pm", "--branch", "feature"),
        *("--token-budget", "5", "--no-plan-update"),
    ]
