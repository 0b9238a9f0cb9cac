"""`codex-worker plan`: the tasks as they were read, and the order they would run in."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from codex_worker.errors import SetupError
from codex_worker.plan import Task, read_plan
from codex_worker.text import one_line

NAMES_SHOWN = 5
EXAMPLE = "- [ ] T1: What to do"


def show_plan(folder: Path, selectors: list[str], as_json: bool, plan_file: str | None = None) -> None:
    plan = read_plan(_project(folder), selectors, plan_file)
    if as_json:
        tasks = plan.selected + plan.left_out if selectors else plan.tasks
        print(json.dumps({"path": plan.path, "tasks": list(map(_as_json, tasks)), "warnings": plan.warnings}))
        return
    print_order(plan.selected)
    print_left_out(plan.left_out)
    counts = Counter("open" if task.open else task.state for task in plan.tasks)
    whole = ", ".join(f"{count} {state}" for state, count in counts.items())
    print(f"\n{plan.path}{' as a whole' if selectors else ''}: {whole or f'no tasks. Write one as `{EXAMPLE}`'}.")
    print_warnings(plan.warnings)


def print_left_out(tasks: Sequence[Task]) -> None:
    """List the tasks that run only when they are named."""
    groups = {
        "Work for a person": [task for task in tasks if task.manual],
        "Optional or postponed": [task for task in tasks if not task.manual],
    }
    for kind, group in groups.items():
        if group:
            print(f"\n{kind}, run only when named by id:")
        for task in group:
            print(f"  {task.id}  {one_line(task.title, 80)}")


def print_warnings(warnings: Sequence[str]) -> None:
    sys.stdout.flush()
    for warning in warnings:
        print(f"warning: {one_line(warning, 1000)}", file=sys.stderr)


def print_order(tasks: Sequence[Task]) -> None:
    """List `tasks` under their headings, each with what it waits for, and say why where that was inferred."""
    lines = [] if tasks else ["No open tasks."]
    width = min(max((len(task.id) for task in tasks), default=0), 30)
    headings: tuple[str, ...] = ()
    for task in tasks:
        if task.headings != headings:
            headings = task.headings
            lines += ["", one_line(" > ".join(headings[1:] or headings), 120)]
        notes = "; ".join(_notes(task))
        lines.append(f"  {task.id:{width}}  {one_line(task.title, 80)}{f'  ({one_line(notes)})' if notes else ''}")
    for why in dict.fromkeys(task.inferred for task in tasks if task.inferred):
        lines += ["", f"The order is inferred: {why}."]
    print("\n".join(lines).lstrip("\n"))


def _notes(task: Task) -> list[str]:
    notes = ["in progress"] if task.state == "wip" else []
    if len(task.depends) > NAMES_SHOWN:
        notes.append(f"after {len(task.depends)} tasks, {task.depends[0]} to {task.depends[-1]}")
    elif task.depends:
        notes.append(f"after {', '.join(task.depends)}")
    if task.unresolved:
        notes.append(f"blocked: cannot find {', '.join(task.unresolved[:NAMES_SHOWN])}")
    return notes + ([f"role {task.role}"] if task.role else [])


def _as_json(task: Task) -> dict[str, object]:
    return {field.name: getattr(task, field.name) for field in fields(task)} | {"open": task.open and not task.optional}


def _project(folder: Path) -> Path:
    if (folder / ".git").exists():  # the usual case, which need not wait for GitPython to load
        return folder
    from codex_worker.repo.repository import Repository

    try:
        return Repository.locate(folder).project
    except SetupError:
        return folder
