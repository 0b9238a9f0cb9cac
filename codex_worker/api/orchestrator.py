"""The library's front door."""

import os
from typing import Any

import anyio

from codex_worker import onboarding
from codex_worker.api.checkouts import TaskCheckout, check_out_task
from codex_worker.api.details import DetailsReader, TaskDetails
from codex_worker.api.logs import RunLog, find_logs
from codex_worker.api.news import TIMEOUT, News, wait_for_news
from codex_worker.api.preview import Preview, preview_run
from codex_worker.api.report import Report, read_report
from codex_worker.api.status import Status, read_status
from codex_worker.pipeline.commands.check import CheckResult, check
from codex_worker.pipeline.commands.cleaning import Cleaned, clean
from codex_worker.pipeline.commands.control import RunControl
from codex_worker.pipeline.result import RunResult
from codex_worker.plan import PlanOverview, read_plan
from codex_worker.records import TaskRecord
from codex_worker.repo.repository import Repository


class Orchestrator(RunControl):
    """A method for each command, on the repository around `folder`.

    `RunControl` has the arguments, and the methods that run tasks and decide on them.
    """

    async def wait(self, timeout: float = TIMEOUT) -> News:
        """Return once a change is held, the run is over, a long pause has begun, or `timeout` seconds have passed."""
        return await wait_for_news(self._folder, timeout)

    async def show(self, task_id: str) -> TaskDetails:
        """A task's text, findings and whole diff."""
        return await DetailsReader(self._folder).named(task_id)

    def status(self) -> list[TaskRecord]:
        """Every task that a run has taken."""
        return self.run_status().tasks

    def run_status(self) -> Status:
        """The last run, whether it is live, and the tasks."""
        return read_status(self._folder)

    def logs(self, task_id: str | None = None) -> list[RunLog]:
        """The logs of a task's runs, oldest first. Without an id, that of the last run that had a task."""
        return find_logs(self._folder, task_id)

    async def report(self) -> Report:
        """The last run that had a task, with its diffs and logs."""
        return await read_report(self._folder)

    def plan(self) -> PlanOverview:
        """How the plan is read, and which of its tasks the options select."""
        project = Repository.locate(self._folder).project
        plan_file = self.options.plan and os.path.relpath(self._folder.resolve() / self.options.plan, project)
        return read_plan(project, self.options.tasks, plan_file)

    async def preview(self) -> Preview:
        """What `run` would do. It changes nothing."""
        return await preview_run(self._folder, self.options)

    async def check(self, base: str, head: str = "HEAD") -> CheckResult:
        """Run the gates and the screen on what `head` has changed since it parted from `base`."""
        async with self._listening() as emit:
            return await check(self._folder, base, head, emit)

    def init(self) -> onboarding.Initialized:
        """Write the starter files and skills that are missing."""
        return onboarding.initialize(self._folder)

    async def doctor(self) -> onboarding.Diagnosis:
        """Try all that a run relies on."""
        return await onboarding.examine(self._folder)

    async def open(self, task_id: str) -> TaskCheckout:
        """Put a task's work in a worktree, to be edited by hand. `retry` takes the edits."""
        return await check_out_task(self._folder, task_id)

    async def clean(self, *, unlanded: bool = False) -> Cleaned:
        """Free worktrees and old logs. Work that has not landed stays, unless `unlanded` drops it too."""
        return await clean(self._folder, unlanded=unlanded)


def run(folder: str | os.PathLike[str] = ".", **arguments: Any) -> RunResult:
    """`Orchestrator(...).run()` for code that has no event loop."""
    return anyio.run(Orchestrator(folder, **arguments).run)
