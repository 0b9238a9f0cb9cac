"""A change as its reviewer reads it, with nothing that a worker could have tucked away."""

import re

from codex_worker.records import ReviewRound
from codex_worker.repo.merging import merge
from codex_worker.repo.repository import Repository

MAX_TEXT_BYTES = 8 * 1024 * 1024

# All that a terminal or a reader would act on or skip, but for tabs and line ends.
_UNSEEN = re.compile(
    r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]"
)
_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
_BINARY = re.compile(r"^index (\w+)\.\.(\w+).*\nBinary files .* differ\n\Z", re.MULTILINE)
_OPTIONS = ("--patch", "--ignore-submodules=none")


async def review_diff(repo: Repository, base: str, commit: str) -> str:
    """The whole diff. Control characters are spelt out, and only a file that is not text counts as binary."""
    files = _FILE.split(await repo.diff(base, commit, options=_OPTIONS))
    for number, file in enumerate(files):
        if binary := _BINARY.search(file):
            files[number] = await _as_text(repo, file[: binary.start()], *binary.groups()) or file
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], "".join(files))


async def changes_since(repo: Repository, earlier: ReviewRound, base: str, commit: str) -> str:
    """How the change `base..commit` differs from an earlier version of it, without what others have landed between."""
    rebased = await merge(repo, earlier.base, earlier.commit, base)
    return await review_diff(repo, rebased.tree, commit)


async def _as_text(repo: Repository, header: str, old: str, new: str) -> str | None:
    """One NUL in a comment, or `-diff` in .gitattributes, is enough for git to call source code binary."""
    if not new.strip("0") or int(await repo.git("cat-file", "-s", new)) > MAX_TEXT_BYTES:
        return None
    try:
        (await repo.read([new]))[new].decode()
    except UnicodeDecodeError:
        return None
    old = old if old.strip("0") else await repo.write(b"")
    patch = await repo.git.raw("diff", "--text", "--no-ext-diff", "--no-textconv", old, new)
    return header + "".join(patch.decode(errors="replace").partition("\n@@")[1:])[1:]
