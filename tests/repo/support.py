from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.repository import Repository


async def worktree_at(checkout, commit):
    with WorktreePool(await Repository.open(checkout.root), "worker").lease() as worktree:
        await worktree.reset(commit)
        return worktree


async def saved_changes(worktree, base):
    tree = (await worktree.snapshot()).tree
    return {change.path: change.new and change.new.mode for change in await worktree.repo.changes(base, tree)}


def write(worktree, *names):
    for name in names:
        worktree.clear(name).write_text("new\n")


def put(worktree, files):
    for name, text in files.items():
        worktree.clear(name).write_text(text)
