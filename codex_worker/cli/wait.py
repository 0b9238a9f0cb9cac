"""`codex-worker wait`: silent until the PM has something to do, and then brief."""

import time
from dataclasses import dataclass
from pathlib import Path

from codex_worker.cli.advice import command, run_command
from codex_worker.cli.briefs import Brief, cause_of, clip, findings_of, headline, how_to_decide, quoted, with_detach
from codex_worker.cli.dossiers import Dossiers
from codex_worker.cli.views.feed import last_run_with_work
from codex_worker.cli.views.words import counted, standing, tally
from codex_worker.events import Notice
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from codex_worker.text import one_line

POLL = 0.2  # seconds
FINDINGS_SHOWN = 2
NOTICES_SHOWN = 2

_TROUBLES = ("failed", "cancelled", "blocked")


@dataclass(frozen=True)
class _Sight:
    """The last run at one moment. Tasks that only earlier runs took are not its news."""

    run: RunRecord | None
    tasks: list[TaskRecord]
    live: bool
    idle: bool
    """It found no open task, so `tasks` are those of the last run that did."""

    @property
    def held(self) -> list[TaskRecord]:
        return [] if self.idle else self.having("review")

    def having(self, *states: str) -> list[TaskRecord]:
        return [task for state in states for task in self.tasks if task.state == state]


def wait_for_news(folder: Path, timeout: float) -> None:
    repo, deadline = Repository.locate(folder), time.monotonic() + timeout
    while True:
        with Store(repo.state_dir) as store:
            sight = _look(store)
            if not sight.live or sight.held or time.monotonic() >= deadline:
                return _tell(sight, store, Dossiers(repo, store))
        time.sleep(POLL)


def _look(store: Store) -> _Sight:
    # A run that ends or begins while we read would pass for a dead one, so the lock is tried before and after.
    was_live, run = store.is_live(), store.run()
    idle = run is not None and run.exit_status == 0 and not run.keys
    working = last_run_with_work(store) if idle else run
    tasks = [task for key in working.keys if (task := store.task(key))] if working else []
    return _Sight(run, tasks, was_live or store.is_live(), idle)


def _tell(sight: _Sight, store: Store, dossiers: Dossiers) -> None:
    verdict, step = _verdict(sight)
    counts = tally(task.state for task in sight.tasks)
    brief = Brief(f"{verdict} Tasks: {counts or 'none'}.", f"Next: {step}")
    if sight.run and sight.run.stopped:
        brief.add(clip(f"> {one_line(sight.run.stopped, 300)}", 300))
    # While a change is held nothing else is due, and the rest would only be said again with each review.
    if held := sight.held:
        left = len(held) - brief.add_while_room(_held(task, dossiers) for task in held)
        brief.print(f"{left} more are held: `status` or the next `wait` names them." if left else "")
        return
    for notice in _notices(store, sight.run) if sight.run else ():
        brief.add(clip(f"> {one_line(notice, 250)}", 250))
    notable = sight.having(*_TROUBLES, *(("working", "checking") if sight.live else ()))
    notable += [task for task in sight.having("done") if task.answer and not task.landed and not sight.live]
    last = sight.run and sight.run.id
    notable += [task for task in store.tasks() if task.state == "review" and task.runs[-1] != last]
    left = len(notable) - brief.add_while_room(map(_notable, notable))
    brief.print(f"{left} more: `codex-worker status`" if left else "")


def _verdict(sight: _Sight) -> tuple[str, str]:
    if held := sight.held:
        return f"REVIEW: {counted(len(held), 'change')} to decide on.", f"read each file, then {how_to_decide()}"
    if sight.live:
        return "RUNNING: nothing needs you yet.", "`codex-worker wait`"
    if not (run := sight.run):
        return "IDLE: no run has started.", "`codex-worker run --review pm --detach`"
    if sight.idle:  # whatever the run before it left, the same command would again find nothing
        earlier = " What follows is from earlier runs." if sight.tasks else ""
        return f"DONE: the run found no open task.{earlier}", "report to the user."
    if sight.having("pending", "working", "checking") or not (run.ended or sight.tasks):
        how = "ended early" if run.ended else "died"
        return f"STOPPED: the run {how}. Nothing is lost.", with_detach(run_command(run.options))
    if troubled := sight.having(*_TROUBLES):
        return "ENDED: not every task is done.", f"`{command('show', troubled[0].id)}`"
    return f"DONE: nothing is left to land on {clip(one_line(run.branch), 200)}.", "report to the user."


def _held(task: TaskRecord, dossiers: Dossiers) -> list[str]:
    findings = findings_of(task)
    return [
        f"{task.id}: {clip(one_line(task.title), 80)}",
        str(dossiers.write(task)),
        *_cause(task),
        *(clip(headline(finding), 160) for finding in findings[:FINDINGS_SHOWN]),
        *([f"{len(findings) - FINDINGS_SHOWN} more findings are in the file."] if findings[FINDINGS_SHOWN:] else []),
    ]


def _notable(task: TaskRecord) -> list[str]:
    if task.state == "done":
        return [f"{task.id} has an answer: `{command('show', task.id)}`"]
    if task.state == "review":
        return [f"{task.id} is still held from an earlier run: `{command('show', task.id)}`"]
    return [f"{task.id} {standing(task.state, task.reason)}", *_cause(task)]


def _cause(task: TaskRecord) -> list[str]:
    return [clip(line, 160) for line in quoted(one_line(cause_of(task)))]


def _notices(store: Store, run: RunRecord) -> list[str]:
    """The latest warnings. A run of `--task` may also end on the question whether the plan should have it."""
    texts = (
        event.text
        for _, event in store.events(run.id)
        if isinstance(event, Notice) and (event.level == "warning" or run.options.task) and event.text != run.stopped
    )
    return list(dict.fromkeys(texts))[-NOTICES_SHOWN:]
