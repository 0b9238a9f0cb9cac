"""Waiting until the PM has something to do."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import anyio

from codex_worker.api.status import found_no_work, last_run, last_run_with_work, tasks_of
from codex_worker.events import Notice
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from codex_worker.values import Pause, State

POLL = 0.2  # seconds
TIMEOUT = 540  # seconds; Claude Code ends a command after 600
LONG_PAUSE = 30  # seconds; a shorter one is not worth a call to the PM's model

NewsKind = Literal["review", "paused", "running", "done", "ended", "stopped", "idle"]
TROUBLES: tuple[State, ...] = ("failed", "cancelled", "blocked")


@dataclass(frozen=True)
class News:
    """The last run at one moment."""

    run: RunRecord | None
    live: bool
    tasks: list[TaskRecord]
    """Those of the run. If it found no open task, those of the last run that did."""
    held: list[TaskRecord]
    """The changes that the run needs a decision on, in plan order."""
    held_earlier: list[TaskRecord] = field(default_factory=list)
    """Those that only earlier runs need one on."""
    warnings: list[str] = field(default_factory=list)
    """The run's warnings and questions, oldest first. They may quote a worker."""

    @property
    def kind(self) -> NewsKind:
        if self.held:
            return "review"
        if self.live:
            return "paused" if self.pauses else "running"
        if not self.run:
            return "idle"
        return "done" if found_no_work(self.run) else self._ending(self.run)

    @property
    def pauses(self) -> list[Pause]:
        """What the live run waits for, unless that may well be over in a moment."""
        pauses = self.run.pauses if self.run and self.live else ()
        return [pause for pause in pauses if _expected_end(pause) - pause.since >= LONG_PAUSE]

    def having(self, *states: State) -> list[TaskRecord]:
        return [task for state in states for task in self.tasks if task.state == state]

    def _ending(self, run: RunRecord) -> NewsKind:
        if not run.ended or self.having("pending", "working", "checking"):
            return "stopped"
        if self.having(*TROUBLES):
            return "ended"
        return "stopped" if run.stopped else "done"  # the push may have failed, say


async def wait_for_news(folder: Path, timeout: float = TIMEOUT) -> News:
    """Return once a change is held, the run is over, a long pause has begun, or `timeout` seconds have passed.

    A pause ends only one wait, so that the next can sit it out.
    """
    state_dir = Repository.locate(folder).state_dir
    deadline = time.monotonic() + timeout
    while True:
        with Store(state_dir) as store:
            news = _look(store)
            has_new_pause = _mark_pauses_told(store, news)
            if has_new_pause or news.held or not news.live or time.monotonic() >= deadline:
                return _with_background(store, news)
        await anyio.sleep(POLL)


def _look(store: Store) -> News:
    run, live = last_run(store)
    working = last_run_with_work(store)
    tasks = tasks_of(store, working) if working else []
    if run and found_no_work(run):
        return News(run, live, tasks, held=[])
    # A task may be built on a change that an earlier run left held.
    outside = {name for task in tasks for name in task.behind_holds} - {task.id for task in tasks}
    candidates = [*map(store.named, sorted(outside)), *tasks]
    return News(run, live, tasks, held=[task for task in candidates if task.state == "review"])


def _expected_end(pause: Pause) -> float:
    return max(pause.resets_at or 0, pause.next_try, time.time())


def _mark_pauses_told(store: Store, news: News) -> bool:
    """Whether any pause was still untold. The marks are files, as only a run may write to its record."""
    if not news.run or news.kind != "paused":
        return False
    folder = store.log_folder(news.run.id)
    marks = [folder / f"told-{pause.cause}-{pause.since:.0f}" for pause in news.pauses]
    untold = [mark for mark in marks if not mark.exists()]
    for mark in untold:
        folder.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return bool(untold)


def _with_background(store: Store, news: News) -> News:
    """Add what is too slow to read at each poll."""
    if not (run := news.run):
        return news
    named = {task.key for task in news.held}
    held_earlier = [task for task in store.tasks() if task.state == "review" and task.key not in named]
    return replace(news, held_earlier=held_earlier, warnings=_warnings(store, run))


def _warnings(store: Store, run: RunRecord) -> list[str]:
    """Each once. A run of `--task` may also end on the question whether the plan should have it."""
    notices = (event for _, event in store.events(run.id) if isinstance(event, Notice))
    texts = dict.fromkeys(notice.text for notice in notices if notice.level == "warning" or run.options.task)
    return [text for text in texts if text != run.stopped]
