"""The few exceptions. Expected outcomes, such as a red gate or a conflict, are values instead."""


class CodexWorkerError(Exception):
    """Something a person has to mend. The message names the cause and the next step."""

    exit_status = 1


class SetupError(CodexWorkerError):
    """Bad usage, config or set-up."""

    exit_status = 2


class GitError(CodexWorkerError):
    """A git command that should have worked did not."""
