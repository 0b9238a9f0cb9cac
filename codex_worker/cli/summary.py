"""The last word of a run."""

from codex_worker.pipeline.conduct import RunResult


def print_summary(result: RunResult) -> None:
    for task in result.tasks:
        print(task.id, task.state, task.reason or "")
