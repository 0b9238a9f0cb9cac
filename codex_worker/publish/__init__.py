"""`run --pr`: pushing the gated commit, and describing it in a draft pull request."""

from codex_worker.publish.pull_request import PullRequest
from codex_worker.publish.summary import Summary, TaskSummary

__all__ = ["PullRequest", "Summary", "TaskSummary"]
