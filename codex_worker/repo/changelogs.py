"""Conflicts in changelogs. Parallel tasks add their entries at the same spot, and keeping both needs no worker."""

import re
import tempfile
from pathlib import Path

from codex_worker.repo.repository import Blob, Merged, Repository

_CHANGELOG = re.compile(r"(?i)(.*/)?(changelog|changes|history|news|release[-_]?notes)\.(md|rst|txt|adoc)")


async def keep_both_entries(repo: Repository, merged: Merged, base: str, ours: str, theirs: str) -> Merged:
    """`merged`, less its conflicts in changelogs to which both sides have only added lines."""
    settled: dict[str, Blob] = {}
    for path in filter(_CHANGELOG.fullmatch, merged.conflicts):
        names = [f"{commit}:{path}" for commit in (ours, base, theirs)]
        versions = await repo.read(names)
        if len(versions) == len(names) and (text := await _union(repo, *map(versions.__getitem__, names))):
            mode, *_ = (await repo.git("--literal-pathspecs", "ls-tree", ours, "--", path)).split()
            settled[path] = Blob(mode, await repo.write(text))
    if not settled:
        return merged
    messages = [message for message in merged.messages if not message.endswith(tuple(f" {path}" for path in settled))]
    return Merged(await repo.edited_tree(merged.tree, settled), merged.conflicts - set(settled), tuple(messages))


async def _union(repo: Repository, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    """Their entries come first, as they land first. None if a side has changed or removed a line."""
    if not (_only_adds(base, ours) and _only_adds(base, theirs)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        files = {f"{folder}/theirs": theirs, f"{folder}/base": base, f"{folder}/ours": ours}
        for name, text in files.items():
            Path(name).write_bytes(text)
        done = await repo.git.attempt("merge-file", "--union", "--stdout", *files)
    return None if done.returncode else done.stdout


def _only_adds(old: bytes, new: bytes) -> bool:
    remaining = iter(new.splitlines())
    return all(line in remaining for line in old.splitlines())
