"""`run`, `approve` and `retry`: the commands that may conduct a run, in front of the user or behind."""

import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio

from codex_worker.cli.detach import detached
from codex_worker.cli.plan import print_order
from codex_worker.cli.progress import showing_progress
from codex_worker.cli.signals import until_signalled
from codex_worker.cli.summary import print_summary
from codex_worker.events import Event, RunStarted
from codex_worker.pipeline.conduct import RunResult
from codex_worker.pipeline.orchestrator import Options, Orchestrator
from codex_worker.pipeline.preflight import Project
from codex_worker.repo.repository import Repository
from codex_worker.text import one_line

Action = Callable[[Orchestrator], Awaitable[RunResult | None]]


def start(folder: Path, action: Action, options: Options, detach: bool, as_json: bool, confirmation: str) -> int:
    """Carry out `action` and return the exit status. `confirmation` is said when the run goes on elsewhere."""
    if detach:
        _start_detached(folder, action, options)
    else:
        with showing_progress(as_json, folder) as listener:
            orchestrator = Orchestrator(folder, on_event=listener, listener_patience=None, **options)
            result = until_signalled(lambda: action(orchestrator))
        if result:
            if not as_json:
                print_summary(result)
            return result.exit_status
    print(f"{one_line(confirmation, 500)} Next: codex-worker wait", file=sys.stderr if as_json else sys.stdout)
    return 0


def preview(folder: Path, options: Options, as_json: bool) -> None:
    chosen = Orchestrator(folder, **options).options
    project = anyio.run(Project.inspect, folder, chosen)
    tasks = [assignment.task for assignment in project.assign(project.read_plan(chosen), chosen)]
    gates = {gate.name: gate.run for gate in project.gates}
    if as_json:
        listed = [{"id": task.id, "title": task.title, "depends": task.depends} for task in tasks]
        print(json.dumps({"branch": project.branch, "gates": gates, "tasks": listed}))
        return
    print_order(tasks)
    print(f"\nWould land on {project.branch}, {project.config.parallel} at a time, review: {project.config.review}.")
    for name, command in gates.items():
        print(one_line(f"Gate {name}: {command}"))


def _start_detached(folder: Path, action: Action, options: Options) -> None:
    def in_background(under_way: Callable[[], None]) -> None:
        def listener(event: Event) -> None:
            if isinstance(event, RunStarted):
                under_way()

        until_signalled(lambda: action(Orchestrator(folder, on_event=listener, **options)))

    detached(in_background, crash_log=Repository.locate(folder).state_dir / "crash.log")
