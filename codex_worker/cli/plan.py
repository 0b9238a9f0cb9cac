"""`codex-worker plan`: the tasks as they were read, and the order they would run in."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from codex_worker.errors import SetupError
from codex_worker.plan import PlanOverview, Task, read_plan
from codex_worker.text import one_line

NAMES_SHOWN = 5
EXAMPLE = "- [ ] T1: What to do"


def show_plan(folder: Path, selectors: list[str], as_json: bool, plan_file: str | None = None) -> None:
    plan = read_plan(_project(folder), selectors, plan_file)
    if as_json:
        print(json.dumps(_plan_as_json(plan, whole=not selectors)))
        return
    print_order(plan.selected)
    print_unordered(plan.unordered)
    print_left_out(plan.left_out)
    print(f"\n{plan.path}{' as a whole' if selectors else ''}: {_totals(plan.tasks)}.")
    print_warnings(plan.warnings)


def print_unordered(tasks: Sequence[Task]) -> None:
    if tasks:
        print(
            f"\nThe order is unknown for {_names([task.id for task in tasks])}, which may start at once. "
            "Number the sections, or add `depends:`, where one task needs another."
        )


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
    if task.depends:
        notes.append(f"after {_names(task.depends)}")
    if task.unresolved:
        notes.append(f"blocked: cannot find {', '.join(task.unresolved[:NAMES_SHOWN])}")
    if task.role:
        notes.append(f"role {task.role}")
    return notes + [f"verify `{command}`" for command in task.verify]


def _totals(tasks: Sequence[Task]) -> str:
    if not tasks:
        return f"no tasks. Write one as `{EXAMPLE}`"
    counts = Counter(_kind(task) for task in tasks)
    return ", ".join(f"{count} {kind}" for kind, count in counts.items())


def _kind(task: Task) -> str:
    if not task.open:
        return task.state
    return "optional" if task.optional else "open"


def _names(ids: Sequence[str]) -> str:
    if len(ids) > NAMES_SHOWN:
        return f"{len(ids)} tasks, {ids[0]} to {ids[-1]}"
    return ", ".join(ids)


def _plan_as_json(plan: PlanOverview, *, whole: bool) -> dict[str, object]:
    tasks = plan.tasks if whole else sorted(plan.selected + plan.left_out, key=lambda task: task.line)
    return {
        "path": plan.path,
        "tasks": [_as_json(task) for task in tasks],
        "unordered": [task.id for task in plan.unordered],
        "warnings": plan.warnings,
    }


def _as_json(task: Task) -> dict[str, object]:
    return {field.name: getattr(task, field.name) for field in fields(task)} | {"open": _kind(task) == "open"}


def _project(folder: Path) -> Path:
    if (folder / ".git").exists():  # the usual case, which need not wait for GitPython to load
        return folder
    from codex_worker.repo.repository import Repository

    try:
        return Repository.locate(folder).project
    except SetupError:
        return folder
