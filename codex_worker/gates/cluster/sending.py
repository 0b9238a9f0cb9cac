"""Sends a mirror what it lacks of a commit, as a thin pack. A bundle would need a ref in the user's repository."""

from collections.abc import Awaitable, Callable
from typing import Any

from codex_worker.gates.cluster.mirror import SENT, boundary, refs_of
from codex_worker.repo.repository import Repository
from codex_worker.repo.submodules import cloned_submodules

_TAGS = "refs/tags/"
_PACK = ("pack-objects", "--revs", "--thin", "--delta-base-offset", "--stdout", "--quiet")


async def send(repo: Repository, commit: str, ask: Callable[..., Awaitable[Any]], path: str = "") -> None:
    """Send the commit, the tags in its history and its submodules. `ask` calls a method of the `Mirror` by name."""
    held: dict[str, str] = await ask("refs", path, boundary(repo))
    wanted = await refs_of(repo.git, f"--merged={commit}", _TAGS) | {SENT + commit: commit}
    new = dict(wanted.items() - held.items())
    gone = [name for name, _ in held.items() - (await refs_of(repo.git, _TAGS)).items() if name.startswith(_TAGS)]
    if new or gone:
        known = await repo.git("cat-file", "--batch-check=^%(objectname)", input="\n".join(held.values()).encode())
        revisions = [*new.values(), *(line for line in known.splitlines() if line.startswith("^")), ""]
        await ask("receive", path, await repo.git.raw(*_PACK, input="\n".join(revisions).encode()), new, gone)
    if not await repo.git("ls-tree", commit, ".gitmodules"):
        return
    async for name, submodule, pinned in cloned_submodules(repo, commit):
        await send(submodule, pinned, ask, f"{path}{name}/")
