"""The CPU seconds of each command and library call, with a short history and a long one.

usage: python -m benchmarks.commands [PAST_TASKS ...]

The tasks that are decided on are real. The past ones are copies of a real task's record and events, each with a commit
of its own and with 50 commands that printed 1 kB. Codex's own CPU is left out.
"""

import inspect
import os
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import anyio

from benchmarks.scratch import Scratch, scratch
from codex_worker import Orchestrator
from codex_worker.events import Event, RunStarted, TaskSummary, WorkerActed
from codex_worker.plan import PlanFile
from codex_worker.records import Key
from codex_worker.store import Store
from codex_worker.testing import Turn

COMMANDS_A_TASK = 50
LIVE_SECONDS = 5
READING = ("--help", "plan", "run --dry-run", "status", "status --json", "wait", "show T1", "logs T1", "logs", "report")
CHANGING = ("init", "open T1", "check main~", "doctor", "cancel T2", "retry T2", "approve T1", "undo T1", "clean")
CALLS = (("plan",), ("preview",), ("status",), ("wait",), ("show", "T1"), ("logs", "T1"), ("report",))


def cpu_of(action: Callable[[], object]) -> float:
    def used() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before = used()
    action()
    return used() - before


def command(project: Scratch, words: str) -> None:
    argv = ["codex-worker", *words.split()]
    done = subprocess.run(argv, cwd=project.repo, env=project.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if done.returncode not in (0, 3):  # 3 while a task is held
        raise SystemExit(f"{words} ended with {done.returncode}: {done.stderr.decode()}")


def call(project: Scratch, name: str, *arguments: str) -> None:
    method = getattr(Orchestrator(project.repo), name)
    with patch.dict(os.environ, project.env, clear=True):
        anyio.run(method, *arguments) if inspect.iscoroutinefunction(method) else method(*arguments)


def commit_past(project: Scratch, names: list[str]) -> list[str]:
    """Give each task a commit and a ticked line in the plan. Returns the commits."""
    stream = ""
    for name in names:
        parent = "" if stream else "from main^0\n"
        stream += f"commit refs/heads/main\ncommitter B <b@example.invalid> 0 +0000\ndata <<END\n{name}\nEND\n{parent}"
        stream += f"M 644 inline past/{name}\ndata <<END\n{name}\nEND\n"
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=project.repo, env=project.env, input=stream.encode(), check=True
    )
    commits = project.run("git", "rev-list", "--reverse", f"-{len(names)}", "main").output.split()
    project.run("git", "reset", "-q", "--hard")
    ticked = "".join(f"- [x] {name}: Past part {name} `cc:done`\n" for name in names)
    project.commit({"Plans.md": ticked + (project.repo / "Plans.md").read_text()})
    return commits


def store_past(project: Scratch, store: Store, commits: list[str]) -> None:
    """Add the past tasks to the last run, as copies of T0."""
    tasks = PlanFile(project.repo / "Plans.md").read().tasks[: len(commits)]
    run, real = store.run(), store.named("T0")
    assert run
    started, *between, ended = (event for _, event in store.events(run.id))
    assert isinstance(started, RunStarted)
    own: list[Event] = [event for _, event in store.events(1) if getattr(event, "task", None) == "T0"]
    step = [WorkerActed(task="", kind="command", text="make"), WorkerActed(task="", kind="output", text="line\n" * 200)]
    own[3:3] = step * COMMANDS_A_TASK
    summaries = [TaskSummary(id=task.id, title=task.title, state="pending") for task in tasks]
    store.forget_events([run.id])
    with store.transaction():
        store.append(run.id, started.model_copy(update={"tasks": summaries + started.tasks}))
        for task, commit in zip(tasks, commits, strict=True):
            store.save(replace(real, key=Key(task.key), id=task.id, title=task.title, landed=commit, runs=(run.id,)))
            for event in own:
                store.append(run.id, event.model_copy(update={"task": task.id}))
        for event in (*between, ended):
            store.append(run.id, event)
        store.save_run(replace(run, keys=(*(Key(task.key) for task in tasks), *run.keys)))


def waiting(project: Scratch, store: Store) -> float:
    """What a second of `wait` costs while the run is live and has nothing to tell."""
    run = store.run()
    assert run
    store.save_run(replace(run, ended=None, keys=tuple(task.key for task in store.tasks() if task.state == "done")))
    with store.lock():
        long, short = (cpu_of(partial(command, project, f"wait --timeout {n}")) for n in (LIVE_SECONDS, 0))
    store.save_run(run)
    return (long - short) / LIVE_SECONDS


def measure(past_tasks: int) -> dict[str, float]:
    with scratch() as project:
        project.plan({f"T{n}": Turn(f"touch {n}", say="Done. " * 200) for n in range(3)}, "true")
        commits = commit_past(project, [f"P{number}" for number in range(past_tasks)])
        command(project, "run --review pm")
        command(project, "approve T0")
        with Store(project.repo / ".git/codex-worker") as store:
            store_past(project, store, commits)
            figures = {"wait, a second of a live run": waiting(project, store)}
        reading = {words: partial(command, project, words) for words in READING}
        reading |= {f"{name}()": partial(call, project, name, *arguments) for name, *arguments in CALLS}
        for label, action in reading.items():
            figures[label] = statistics.median(cpu_of(action) for _ in range(3))
        return figures | {words: cpu_of(partial(command, project, words)) for words in CHANGING}


if __name__ == "__main__":
    columns = {count: measure(count) for count in map(int, sys.argv[1:] or ("10", "1000"))}
    print(f"{'Past tasks':30}", *(f"{count:>7,}" for count in columns))
    for label in next(iter(columns.values())):
        print(f"{label:30}", *(f"{figures[label]:7.2f}" for figures in columns.values()))
