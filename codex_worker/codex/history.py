"""Workers' threads in the user's Codex history."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from codex_worker.codex.binary import Codex
from codex_worker.codex.faults import CodexFault
from codex_worker.codex.wire import Connection, understood
from codex_worker.text import one_line

MAX_NAME_CHARS = 120


async def archive_threads(codex: Codex, names: Mapping[str, str]) -> None:
    """Give each thread its name, and move it out of the user's list. One that Codex will not move is left as it is."""
    if not names:
        return
    with suppress(CodexFault):
        async with codex.briefly() as server:
            for thread, name in names.items():
                with suppress(CodexFault):
                    await server.call("thread/name/set", {"threadId": thread, "name": one_line(name, MAX_NAME_CHARS)})
                with suppress(CodexFault):
                    await server.call("thread/archive", {"threadId": thread})


async def unarchive(server: Connection, thread: str) -> None:
    """Codex resumes no archived thread. It answers with an error for one that is not archived."""
    with suppress(CodexFault):
        await server.call("thread/unarchive", {"threadId": thread})


async def ended_on_commentary(codex: Codex, thread: str) -> bool:
    """Whether the model labelled the last message of the thread as commentary. False if Codex cannot say."""
    with suppress(CodexFault), understood("a thread's turns"):
        async with codex.briefly() as server:
            turns = await server.call("thread/turns/list", {"threadId": thread, "limit": 1, "itemsView": "full"})
        messages = [item for turn in turns["data"] for item in turn["items"] if item["type"] == "agentMessage"]
        return bool(messages) and messages[-1].get("phase") == "commentary"
    return False


def resume_command(codex: Codex, thread: str, folder: Path) -> list[str]:
    """What a person types to go on with `thread` by hand, be it archived or not."""
    unarchiving = shlex.join([codex.typed, "unarchive", thread])
    resuming = shlex.join([codex.typed, "resume", "--sandbox", "workspace-write", thread])
    return ["sh", "-c", f'{unarchiving} >/dev/null 2>&1; exec {resuming} --cd "$0"', str(folder)]
