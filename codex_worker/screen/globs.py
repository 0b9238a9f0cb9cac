"""Globs in gitignore style: `owns:`, `allow:` and the `[screen]` settings."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from pathlib import Path

from codex_worker.errors import SetupError

_WILDCARD = re.compile(r"\[.*\]|[*?\\]")


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Whether a path is named by `globs`. A glob also names the path it spells, such as `app/[id]/page.tsx`."""
    if not globs:
        return lambda path: False
    import pathspec

    try:
        spec = pathspec.GitIgnoreSpec.from_lines(re.sub(r"^(!?)\./", r"\1/", glob) for glob in globs)
    except (ValueError, re.error) as error:
        raise SetupError(f"Cannot use the globs {', '.join(globs)}: {error}. Write them as in .gitignore.") from error
    spelled = tuple(f"{_bare(glob).removesuffix('/**')}/" for glob in globs if "[" in glob)
    return lambda path: spec.match_file(path) or f"{path}/".startswith(spelled)


def project_matcher(globs: Sequence[str], subfolder: Path) -> Callable[[str], bool]:
    """A `matcher` for globs that start either at the repository's root or at the project's folder within it."""
    matches = matcher(globs)
    return (lambda path: matches(path) or matches(in_project(path, subfolder))) if subfolder.parts else matches


def in_project(path: str, subfolder: Path) -> str:
    """A path from the project's folder. One outside it stays as it is."""
    return path.removeprefix(f"{subfolder.as_posix()}/")


def tag_matcher(globs: Sequence[str], subfolder: Path) -> Callable[[str], bool]:
    """For `owns:` and `allow:`. As in git, a malformed glob names nothing: that holds its task, and stops no run."""
    return project_matcher(list(filter(is_glob, globs)), subfolder)


def is_glob(text: str) -> bool:
    try:
        matcher([text])
    except SetupError:
        return False
    return True


def globs_overlap(a: Sequence[str], b: Sequence[str]) -> bool:
    """Whether two tasks' `owns:` could name the same file. Where that is hard to tell, they could."""
    first, second = ([_segments(glob) for glob in globs if not glob.startswith("!")] for globs in (a, b))
    return any(_paths_meet(one, other) for one, other in product(first, second))


def _bare(glob: str) -> str:
    return glob.removeprefix("./").strip("/")


def _segments(glob: str) -> tuple[str, ...]:
    """The glob's path segments, ending in `**` unless the last one reads as a file's name.

    A lone file name matches at any depth. A lone folder name does too, but is taken to be at the root here:
    otherwise `api/` and `web/` would overlap in `api/web/`, and no such tasks could run side by side.
    """
    parts = _bare(glob).split("/")
    is_file = "." in parts[-1][1:] and not glob.endswith("/")
    anywhere = "/" not in glob.rstrip("/") and (is_file or _WILDCARD.search(glob))
    return (*(["**"] if anywhere else []), *parts, *([] if is_file else ["**"]))


def _paths_meet(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    @cache
    def meet(i: int, j: int) -> bool:
        if i == len(a) or j == len(b):
            return all(part == "**" for part in a[i:] + b[j:])
        if "**" in (a[i], b[j]):
            return meet(i + 1, j) or meet(i, j + 1)
        return _names_meet(a[i], b[j]) and meet(i + 1, j + 1)

    return meet(0, 0)


def _names_meet(a: str, b: str) -> bool:
    """Judged by the plain text before the first wildcard and after the last."""
    one, other = sorted((_WILDCARD.split(a), _WILDCARD.split(b)), key=len)
    if len(one) == 1:
        return a == b if len(other) == 1 else one[0].startswith(other[0]) and one[0].endswith(other[-1])
    starts_agree = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return starts_agree and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))
