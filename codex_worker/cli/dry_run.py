"""`codex-worker run --dry-run`: what a run would take, where it would land, and under which gates."""

import json
from pathlib import Path
from typing import Any

import anyio

from codex_worker.cli.advice import next_command
from codex_worker.cli.plan import print_order, print_warnings
from codex_worker.pipeline.orchestrator import Orchestrator
from codex_worker.pipeline.preflight import Project
from codex_worker.store import Store
from codex_worker.text import one_line


def preview(folder: Path, options: dict[str, Any], as_json: bool) -> None:
    chosen = Orchestrator(folder, **options).options
    project = anyio.run(Project.inspect, folder, chosen)
    plan = project.read_plan(chosen)
    tasks = [assignment.task for assignment in project.assign(plan, chosen)]
    gates = {gate.name: gate.run for gate in project.gates}
    if as_json:
        listed = [{"id": task.id, "title": task.title, "depends": task.depends} for task in tasks]
        print(json.dumps({"branch": project.branch, "gates": gates, "tasks": listed}))
    else:
        print_order(tasks)
        print()
        with Store(project.repo.state_dir) as store:
            for task in tasks:
                if (record := store.task(project.key_of(task))) and record.state in ("review", "failed", "cancelled"):
                    print(f"Would leave {task.id} as it is ({record.state}). To move it on: {next_command(record)}")
        config = project.config
        print(f"Would land on {project.branch}, {config.parallel} at a time, review: {config.review}.")
        for name, command in gates.items():
            print(one_line(f"Gate {name}: {command}"))
    print_warnings(plan.warnings if plan else [])
