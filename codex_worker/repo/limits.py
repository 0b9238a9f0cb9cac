"""How large a change may be, and the scratch files that do not belong in one. Sizes come from `lstat` alone."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from codex_worker.errors import GitError
from codex_worker.repo.git import MAX_FILE_BYTES
from codex_worker.values import Finding

# Past these, a change needs a person's approval. MAX_FILE_BYTES is the third.
MAX_NEW_FILES = 5_000
# Past these, it is not even stored.
MAX_STORED_FILES = 100_000
MAX_STORED_BYTES = 2_000_000_000

MAX_FINDINGS_OF_A_RULE = 20
SIZE_RULES = ("file-size", "file-count")

_SCRATCH_NAME = re.compile(
    r"""
    nohup\.out
    | .+\.(orig|rej|bak|swp|swo|stackdump) | .+~ | \#.+\# | \.\#.+  # left by patch, merge tools and editors
    | .+_(BACKUP|BASE|LOCAL|REMOTE)_\d+(\..+)?
    | (vg)?core\.\d+ | hs_err_pid\d+\.log | java_pid\d+\.hprof      # crashes
    | (npm|yarn|pnpm|lerna)-(debug|error)\.log
    """,
    re.VERBOSE,
)
_MIN_CORE_DUMP_BYTES = 100_000  # a script may be called `core` too
_TEST_DATA = {"fixtures", "__fixtures__", "testdata", "test_data", "test-data"}


def require_storable(sizes: Mapping[str, int]) -> None:
    """Refuse files that would take minutes to store, and would swell the user's repository."""
    if len(sizes) > MAX_STORED_FILES:
        raise GitError(f"the change has {len(sizes):,} files, and at most {MAX_STORED_FILES:,} are stored")
    total = sum(sizes.values())
    if total > MAX_STORED_BYTES:
        raise GitError(f"the change has {_megabytes(total)}, and at most {_megabytes(MAX_STORED_BYTES)} are stored")


def size_findings(sizes: Mapping[str, int]) -> list[Finding]:
    """A finding for each of these files that is too large."""
    large = [path for path, size in sizes.items() if size > MAX_FILE_BYTES]
    findings = []
    for path in large[:MAX_FINDINGS_OF_A_RULE]:
        message = f"is {_megabytes(sizes[path])}, over the limit of {_megabytes(MAX_FILE_BYTES)} outside Git LFS"
        findings.append(Finding(layer="structural", rule="file-size", path=path, message=message))
    return findings


def count_findings(added: Sequence[str]) -> list[Finding]:
    """A finding if there are too many new files. It names the folder that holds most of them."""
    if len(added) <= MAX_NEW_FILES:
        return []
    folders = Counter(path.partition("/")[0] if "/" in path else "." for path in added)
    folder, count = folders.most_common(1)[0]
    message = f"holds {count:,} of {len(added):,} new files, over the limit of {MAX_NEW_FILES:,} for one change"
    return [Finding(layer="structural", rule="file-count", path=folder, message=message)]


def scratch_findings(added: Mapping[str, int]) -> list[Finding]:
    """A finding for each new file that a shell, an editor or a crash left behind."""
    scratch = [path for path, size in added.items() if _is_scratch(PurePosixPath(path), size)]
    return [
        Finding(layer="structural", rule="scratch-file", path=path, message="looks like a scratch file")
        for path in scratch[:MAX_FINDINGS_OF_A_RULE]
    ]


def _is_scratch(path: PurePosixPath, size: int) -> bool:
    if _TEST_DATA.intersection(path.parts):
        return False
    if path.name == "core":
        return size >= _MIN_CORE_DUMP_BYTES
    return bool(_SCRATCH_NAME.fullmatch(path.name))


def _megabytes(size: int) -> str:
    return f"{-(-size // 1_000_000):,} MB"
