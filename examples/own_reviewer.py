"""Run the plan inside a program of your own, with its own reviewer and event handler.

usage: python own_reviewer.py [FOLDER]
"""

import sys

import anyio

from codex_worker import Orchestrator, Remark, ReviewRequest
from codex_worker.events import Event, Landed, TaskChanged


def no_loose_ends(request: ReviewRequest) -> list[Remark]:
    """Send back a change that adds a TODO. An empty list lets it land, unless the screen has findings."""
    added = (line[1:].strip() for line in request.diff.splitlines() if line.startswith("+"))
    return [
        Remark(severity="major", message=f"Finish this or take it out: {line}")
        for line in added
        if "TODO" in line and not line.startswith("++ ")
    ]


def announce(event: Event) -> None:
    match event:
        case TaskChanged(task=task, reason=str(reason)):
            print(f"{task}: {reason}")
        case Landed(tasks=tasks, commit=commit):
            print(f"{', '.join(tasks)} landed as {commit[:7]}")


async def main(folder: str = ".") -> int:
    result = await Orchestrator(folder, reviewer=no_loose_ends, on_event=announce).run()
    return result.exit_status


if __name__ == "__main__":
    sys.exit(anyio.run(main, *sys.argv[1:]))
