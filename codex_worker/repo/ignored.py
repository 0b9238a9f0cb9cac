"""Telling a worker's source files from what tools leave behind, among the files that git ignores.

A rule meant for one language can hide another's source: Python's usual `lib/` also hides `web/lib/api.js`.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import translate
from functools import cache
from itertools import islice
from pathlib import Path, PurePosixPath

from codex_worker.repo.files import size_of

# Nobody writes more than this by hand in one task.
MAX_WRITTEN_FILES = 200
MAX_WRITTEN_BYTES = 500_000

_SOURCE_SUFFIXES = {
    *(".py", ".pyi", ".pyx", ".rb", ".php", ".pl", ".pm", ".lua", ".r", ".jl", ".sh", ".bash", ".ps1"),
    *(".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".vue", ".svelte", ".astro", ".coffee"),
    *(".css", ".scss", ".sass", ".less", ".sql", ".proto", ".graphql", ".tf"),
    *(".go", ".rs", ".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".m", ".mm", ".swift", ".zig", ".dart"),
    *(".java", ".kt", ".kts", ".scala", ".groovy", ".clj", ".cs", ".fs", ".ex", ".exs", ".erl", ".hs", ".ml"),
}
_COMPILED_SUFFIXES = {".js", ".mjs", ".cjs", ".css", ".c", ".cpp"}
# Folders that only tools write to, wherever they are.
_OUTPUT_FOLDERS = {
    *("dist", "dist-newstyle", "_build", "_site", "storybook-static", "generated", "__generated__"),
    *("htmlcov", "lcov-report", "playwright-report", "test-results", "CMakeFiles"),
    *("site-packages", "__pypackages__", "bower_components", "jspm_packages", "Pods"),
}
# These are output at the top of a package, and ordinary names deeper in its source, such as `src/build/`.
_TOP_OUTPUT_FOLDERS = {
    *("build", "out", "output", "target", "obj", "gen", "public", "site", "coverage"),
    *("vendor", "deps", "cache", "tmp", "temp", "scratch"),
}
_PACKAGE_FILES = (
    *("package.json", "pyproject.toml", "setup.py", "conf.py", "Cargo.toml", "go.mod", "Gemfile", "composer.json"),
    *("pom.xml", "build.gradle*", "build.sbt", "*.csproj", "mix.exs", "pubspec.yaml", "CMakeLists.txt", "Makefile"),
)
# One of these shows that a tool made the folder that holds it.
_TOOL_FILES = (".git", "CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt", "conda-meta", "*.dist-info", "*.js.map")
_BUILT_NAME = re.compile(r".+\.(d\.[cm]?ts|(min|bundle)\.\w+)|.+_pb2(_grpc)?\.pyi?")
_GENERATED_NOTE = re.compile(
    rb"^\W*(this |the )?(file |code )?(is |was |has been )?(auto(matically)?[- ]?)?generated (by|from|with|file|code)"
    rb"|@generated|do not (edit|modify)|auto-?generated",
    re.IGNORECASE | re.MULTILINE,
)
_HEADER_BYTES = 500
_MINIFIED_LINE_BYTES = 2_000


@dataclass(frozen=True)
class Written:
    """Ignored files that a worker wrote."""

    sources: list[str]
    others: list[str]
    """The rest of the folders that hold them, such as data files."""


def written_by_hand(root: Path, entries: Iterable[str], is_excluded: Callable[[str], bool]) -> Written:
    """Pick a worker's own files from `entries`, which are files, and folders that end in a slash.

    `is_excluded` says which paths are known not to be work, such as installed dependencies.
    """
    written = Written([], [])
    for entry in entries:
        files = _files_of(root, entry, is_excluded)
        sources = list(filter(_is_source, files))
        if len(files) > MAX_WRITTEN_FILES or _is_compiled(root, PurePosixPath(entry), sources):
            continue
        if sources := [file for file in sources if not _is_generated(root / file)]:
            written.sources.extend(sources)
            others = set(files).difference(sources)
            written.others.extend(file for file in others if size_of(root / file) <= MAX_WRITTEN_BYTES)
    return written


def is_written_text(root: Path, name: str, is_excluded: Callable[[str], bool]) -> bool:
    """Whether a file that no rule ignores looks like a worker's, be it source or not."""
    return not _lies_with_a_tool(root, PurePosixPath(name), is_excluded) and not _is_generated(root / name)


def _is_source(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _SOURCE_SUFFIXES


def _files_of(root: Path, entry: str, is_excluded: Callable[[str], bool]) -> list[str]:
    """The files of one entry that may be a worker's. A folder is read only as far as the limit."""
    is_folder = entry.endswith("/")
    if not (is_folder or _is_source(entry)) or _lies_with_a_tool(root, PurePosixPath(entry), is_excluded):
        return []
    if is_folder:
        return list(islice(_walk(root, PurePosixPath(entry), is_excluded), MAX_WRITTEN_FILES + 1))
    return [entry]


def _lies_with_a_tool(root: Path, path: PurePosixPath, is_excluded: Callable[[str], bool]) -> bool:
    """Whether `path`, or a folder above it, is excluded or a tool's."""
    return any(is_excluded(str(part)) or _belongs_to_a_tool(root, part) for part in (path, *path.parents[:-1]))


def _walk(root: Path, folder: PurePosixPath, is_excluded: Callable[[str], bool]) -> Iterator[str]:
    """The plain files under `folder`, less those of tools. Links are not followed."""
    names = _names_in(root / folder)
    if any(map(any_of(_TOOL_FILES).match, names)):
        return
    for name in names:
        path = folder / name
        if (root / path).is_symlink() or is_excluded(str(path)) or _belongs_to_a_tool(root, path):
            continue
        if (root / path).is_dir():
            yield from _walk(root, path, is_excluded)
        elif (root / path).is_file():
            yield str(path)


def _belongs_to_a_tool(root: Path, path: PurePosixPath) -> bool:
    if path.name.startswith(".") or path.name in _OUTPUT_FOLDERS:
        return True
    if path.name not in _TOP_OUTPUT_FOLDERS:
        return False
    return len(path.parts) == 1 or any(map(any_of(_PACKAGE_FILES).match, _names_in(root / path.parent)))


def _is_compiled(root: Path, entry: PurePosixPath, sources: list[str]) -> bool:
    """Whether `a.js` was built from an `a.ts` beside it, or the folder `lib/` from a `src/` beside it."""
    stems = {path.stem for path in map(PurePosixPath, sources) if path.suffix in _COMPILED_SUFFIXES}
    if not stems:
        return False
    inputs = map(PurePosixPath, filter(_is_source, _possible_inputs(root / entry)))
    built = stems.intersection(path.stem for path in inputs)
    return len(built) * 2 >= len(stems)


def _possible_inputs(output: Path) -> list[str]:
    if output.is_dir():
        return [name for _, _, names in os.walk(output.parent / "src") for name in names]
    return [name for name in _names_in(output.parent) if name != output.name]


def _is_generated(path: Path) -> bool:
    if _BUILT_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_file() or size_of(path) > MAX_WRITTEN_BYTES:
        return True
    try:
        data = path.read_bytes()
    except OSError:
        return True  # git could not store it either
    if b"\0" in data or _GENERATED_NOTE.search(data[:_HEADER_BYTES]) or b"# sourceMappingURL=" in data:
        return True
    return any(len(line) > _MINIFIED_LINE_BYTES for line in data.splitlines())


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(entry.name for entry in folder.iterdir())
    except OSError:
        return []


@cache
def any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Matches what one of these globs matches."""
    return re.compile("|".join(map(translate, patterns)) or "(?!)")
