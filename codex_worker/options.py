"""The options of a run, declared once for the command, the library and the store."""

from dataclasses import dataclass
from typing import Annotated, Literal

ReviewMode = Literal["none", "pm", "claude", "codex"]
BackendName = Literal["app-server", "exec", "mcp"]


@dataclass(frozen=True)
class Help:
    """How the command presents an option."""

    text: str
    metavar: str | None = None
    flag: str | None = None
    """Its name on the command line, where that is not the field's."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What a run was asked for. An option that is named like a key of `codex-worker.toml` overrides it unless None."""

    tasks: Annotated[tuple[str, ...], Help("Ids, ranges or headings of the plan.", "ID")] = ()
    task: Annotated[str | None, Help("One task, which need not be in the plan.", "TEXT")] = None
    plan: Annotated[str | None, Help("The plan to run.", "FILE")] = None
    parallel: Annotated[int | None, Help("Workers at a time.", "N")] = None
    review: Annotated[ReviewMode | None, Help("Who sees each change.")] = None
    role: Annotated[str | None, Help("The role of tasks that name none.", "NAME")] = None
    branch: Annotated[str | None, Help("Land there, making it if need be.", "NAME")] = None
    pr: Annotated[bool, Help("Push the branch, and open or update a draft pull request.")] = False
    allow_known_failures: Annotated[bool | None, Help("Land changes that fail only tests that the base fails.")] = None
    backend: Annotated[BackendName | None, Help("The way into Codex.")] = None
    cluster: Annotated[str | None, Help("Run the gates on this Ray cluster.", "ADDRESS")] = None
    token_budget: Annotated[int | None, Help("Stop after this many tokens.", "N")] = None
    update_plan: Annotated[bool, Help("Leave the plan as it is.", flag="--no-plan-update")] = True
    add_to_plan: Annotated[bool, Help("Add --task to the plan once it is done.")] = False
