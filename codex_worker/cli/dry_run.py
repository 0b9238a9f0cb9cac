"""`codex-worker run --dry-run`."""

import json
from pathlib import Path
from typing import Any

import anyio

from codex_worker.api.orchestrator import Orchestrator
from codex_worker.api.preview import Preview
from codex_worker.cli.advice import next_command
from codex_worker.cli.plan import print_left_out, print_order, print_unordered, print_warnings
from codex_worker.config import Config
from codex_worker.text import one_line


def print_preview(folder: Path, options: dict[str, Any], as_json: bool) -> None:
    orchestrator = Orchestrator(folder, **options)
    preview = anyio.run(orchestrator.preview)
    if as_json:
        print(json.dumps(_as_json(preview)))
    else:
        print_order(preview.tasks)
        print_unordered(preview.unordered)
        print_left_out(preview.left_out)
        print("", *_about_tasks(preview), *_about_run(preview, pr=orchestrator.options.pr), sep="\n")
    print_warnings(preview.warnings)


def _about_tasks(preview: Preview) -> list[str]:
    lines = []
    for record in preview.undecided:
        lines.append(f"Would leave {record.id} as it is ({record.state}). To move it on: {next_command(record)}")
    for name, paths in preview.protected_paths.items():
        tag = one_line(f"allow:{','.join(paths)}", 500)
        lines.append(f"{name} names a protected path, and a change there would be held. To permit it, add {tag}")
    return lines


def _about_run(preview: Preview, *, pr: bool) -> list[str]:
    config = preview.config
    lines = [f"Would land on {preview.branch}, {config.parallel} at a time, review: {_review(config)}."]
    if pr:
        lines.append("Would push that branch, and open or update a draft pull request.")
    if config.allow_known_failures:
        lines.append("Would land changes that fail only tests that the base fails too.")
    return lines + [one_line(f"Gate {gate.name}: {gate.run}") for gate in preview.gates]


def _review(config: Config) -> str:
    match config.review:
        case "none":
            return "none, so nobody would check that the tasks meet their criteria"
        case "pm":
            return "pm, so each change would wait for `approve`"
        case "claude" | "codex":
            model = one_line(config.review_model or "its default model")
            effort = one_line(config.review_effort or "its default")
            return f"{config.review}, on {model} at {effort} effort"


def _as_json(preview: Preview) -> dict[str, Any]:
    config = preview.config
    tasks = [
        {
            "id": task.id,
            "title": task.title,
            "depends": task.depends,
            "verify": task.verify,
            "protected_paths": preview.protected_paths.get(task.id, []),
        }
        for task in preview.tasks
    ]
    return {
        "branch": preview.branch,
        "gates": {gate.name: gate.run for gate in preview.gates},
        "review": {"mode": config.review, "model": config.review_model, "effort": config.review_effort},
        "tasks": tasks,
        "left_out": [task.id for task in preview.left_out],
    }
