"""Reads blobs within fixed limits, so that the screen's memory does not grow with the size of a commit."""

import os
from collections.abc import Iterable

from codex_worker.repo.repository import Repository

MAX_BLOB_BYTES = 8 * 1024 * 1024
MAX_TOTAL_BYTES = 32 * 1024 * 1024
MAX_BLOBS = 10_000


async def read_texts(repo: Repository, names: Iterable[str]) -> dict[str, str]:
    """The text of blobs, named by id or as `commit:path`. Earlier ones go first; those past the limits are left out."""
    wanted = [name for name in dict.fromkeys(names) if "\n" not in name][:MAX_BLOBS]
    if not wanted:
        return {}
    listing = await repo.git.raw("cat-file", "--batch-check=%(objectsize)", input=os.fsencode("\n".join(wanted)))
    chosen, room = [], MAX_TOTAL_BYTES
    for blob, size in zip(wanted, listing.splitlines(), strict=True):
        if size.isdigit() and int(size) <= min(room, MAX_BLOB_BYTES):
            chosen.append(blob)
            room -= int(size)
    contents = await repo.read(chosen)
    return {blob: data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n") for blob, data in contents.items()}


async def huge_files(repo: Repository, commit: str) -> list[str]:
    """The paths of a commit's blobs that are too large to read."""
    entries = (entry.split("\t", 1) for entry in await repo.git.fields("ls-tree", "-r", "-z", "--long", commit))
    sizes = ((path, info.split()[-1]) for info, path in entries)
    return [path for path, size in sizes if size.isdigit() and int(size) > MAX_BLOB_BYTES]
