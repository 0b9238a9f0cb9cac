"""What `run --pr` says of a branch's tasks."""

from codex_worker.pipeline.preflight import Project
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task.identity import Identities
from codex_worker.publish import PullRequest, Summary, TaskSummary
from codex_worker.records import TaskRecord, Work


async def publish(pull_request: PullRequest, project: Project, state: RunState, commit: str) -> str | None:
    """Push `commit` and describe it. Returns the URL, or None if the branch has nothing to propose."""
    base = f"refs/heads/{project.checked_out}"
    if not await project.repo.git.maybe("rev-list", "-1", commit, "--not", base, "--"):
        return None
    proposed = set((await project.repo.git("rev-list", commit, "--not", base, "--")).split())
    identities = Identities(project, state.store, None)
    earlier = [
        record
        for record in state.store.tasks()
        if record.key not in state.records and record.landed in proposed and await identities.landed_commit(record)
    ]
    tasks = tuple(map(_summary, [*earlier, *state.records.values()]))
    return await pull_request.publish(commit, Summary(tasks, known_failures=state.run.base_failures))


def _summary(record: TaskRecord) -> TaskSummary:
    work = record.work
    checks = _checks(record, work) if work else ()
    cleared = tuple(map(str, work.screened)) if work and work.approved else ()
    return TaskSummary(record.id, record.title, record.state, record.landed, record.detail, checks, cleared)


def _checks(record: TaskRecord, work: Work) -> tuple[str, ...]:
    """What the work has passed."""
    checks = [line.removesuffix(" passed") for line in work.gates if line.endswith(" passed")]
    if work.approved and record.approval == work.commit:
        checks.append("the project manager's approval")
    elif work.approved and record.begun_under not in (None, "none"):
        checks.append("review")
    return tuple(checks)
