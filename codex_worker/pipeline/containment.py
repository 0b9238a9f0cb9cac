"""Which errors end the run, and which only the one task or gate run that they arose in."""

import sqlite3
from pathlib import Path

from codex_worker.crashes import report_crash
from codex_worker.errors import CodexWorkerError, GitError
from codex_worker.pipeline.worker.saving import require_disk_space
from codex_worker.repo.repository import Repository


def contain(error: Exception, repo: Repository, log_folder: Path) -> str:
    """The line to show for an error that need not stop other tasks. Any that must is raised again."""
    require_disk_space(repo)
    if isinstance(error, GitError):
        return str(error).splitlines()[0]
    if isinstance(error, CodexWorkerError | sqlite3.Error):
        raise error
    return report_crash(error, log_folder)
