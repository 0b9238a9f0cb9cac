"""All that a decision on one task needs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from codex_worker.api.status import last_run, stored_run
from codex_worker.config import Config
from codex_worker.errors import GitError, SetupError
from codex_worker.options import RunOptions
from codex_worker.plan import Plan, PlanFile, Task
from codex_worker.records import RunRecord, TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.review.diffs import changes_since, review_diff
from codex_worker.store import Store
from codex_worker.values import Finding

COMMIT_DIGITS = 10


@dataclass(frozen=True)
class TaskDetails:
    record: TaskRecord
    task: Task | None
    """Its text. None if the plan does not have it now, or cannot be read."""
    diff: str
    """Its own change, whole, without the work of the tasks that it was built on. See `is_too_large`."""
    changes_since: str | None
    """What has changed since it was last sent back: empty if nothing has, and None in the first round."""
    releases: tuple[str, ...]
    """The ids of the tasks that need no approval but this one's."""
    run: RunRecord
    """Its last run."""
    live: bool
    """That run is still going."""
    log_folder: Path

    @property
    def ref(self) -> str:
        """`ID@COMMIT`, with which `approve` takes this change and no later one."""
        work = self.record.work
        return f"{self.record.id}@{work.commit[:COMMIT_DIGITS]}" if work else self.record.id

    @property
    def round(self) -> int:
        """Of review, counted from 1. `record.rounds` has the feedback of the earlier ones."""
        return len(self.record.rounds) + 1

    @property
    def is_too_large(self) -> bool:
        """The change is over the limits of size, so `diff` only lists its files."""
        return bool(self.record.work and self.record.work.oversized)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.record.work.findings if self.record.work else ()


class DetailsReader:
    """Reads each plan once, however many tasks it is asked about."""

    def __init__(self, folder: Path) -> None:
        self._repo = Repository.locate(folder)
        self._plans: dict[str | None, Plan | None] = {}

    async def named(self, task_id: str) -> TaskDetails:
        with Store(self._repo.state_dir) as store:
            record = store.named(task_id)
        return await self.of(record)

    async def of(self, record: TaskRecord) -> TaskDetails:
        with Store(self._repo.state_dir) as store:
            run = stored_run(store, record.runs[-1])
            last, live = last_run(store)
            log_folder = store.log_folder(run.id)
        diff, changes = await self._diffs(record)
        return TaskDetails(
            record,
            self._task(record, run.options),
            diff,
            changes,
            releases=self._released_by(record),
            run=run,
            live=live and last is not None and last.id == run.id,
            log_folder=log_folder,
        )

    async def _diffs(self, record: TaskRecord) -> tuple[str, str | None]:
        if not (work := record.work):
            return "", None
        try:
            if work.oversized:
                return await self._repo.diff(work.base, work.commit, options=["--name-status"]), None
            diff = "" if work.is_empty else await review_diff(self._repo, work.base, work.commit)
            if not record.rounds:
                return diff, None
            return diff, await changes_since(self._repo, record.rounds[-1], work.base, work.commit)
        except GitError:
            if record.state != "done":
                raise
            return "", None  # `clean` lets git drop the attempts of a task that has landed

    def _released_by(self, record: TaskRecord) -> tuple[str, ...]:
        if record.state != "review":
            return ()
        return tuple(task.id for task in self._pending if task.behind_holds == (record.id,))

    @cached_property
    def _pending(self) -> list[TaskRecord]:
        with Store(self._repo.state_dir) as store:
            return [task for task in store.tasks() if task.state in ("pending", "working", "checking")]

    def _task(self, record: TaskRecord, options: RunOptions) -> Task | None:
        if options.plan not in self._plans:
            self._plans[options.plan] = self._read_plan(options)
        plan = self._plans[options.plan]
        task = plan.by_id.get(record.id) if plan else None
        if task and task.title == record.title:
            return task
        return Task.from_text(options.task) if options.task else None

    def _read_plan(self, options: RunOptions) -> Plan | None:
        try:
            config = Config.load(self._repo.project).under(options)
            return PlanFile(self._repo.project / config.plan, config.markers).read()
        except SetupError:  # the plan may be missing, or half edited
            return None
