"""The few exceptions. Expected outcomes, such as a red gate or a conflict, are values instead."""


class CodexWorkerError(Exception):
    """Something a person has to fix. The message names the cause and the next step."""

    exit_status = 1


class SetupError(CodexWorkerError):
    """Bad usage, config or set-up."""

    exit_status = 2


class AlreadyRunning(SetupError):
    def __init__(self) -> None:
        super().__init__("A run is already live here. Follow it with `codex-worker wait`, or end it with `cancel`.")


class Interrupted(CodexWorkerError):
    exit_status = 130

    def __init__(self) -> None:
        super().__init__("Interrupted. Nothing is lost: run the same command to resume.")


class GitError(CodexWorkerError):
    """A git command that should have worked did not."""
