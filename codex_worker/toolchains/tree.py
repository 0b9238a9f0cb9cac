"""A repository's files on disk, and which of its folders hold the project."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

MAX_PROJECT_DEPTH = 2

_NOT_THE_PRODUCT = re.compile(
    r"""(?ix) \..* | node_modules | vendor | third.party | external | deps | e2e | fuzz
    | _* (?:doc|example|sample|demo|playground|template|benchmark|fixture|test(?:.?data|.fixture)?) s? _*"""
)


class Tree:
    """The tracked files of a checkout or a commit. Folders are given from the repository's root."""

    def __init__(self, root: Path, paths: Iterable[str] = (), top: Path = Path()) -> None:
        self.root = root
        self.top = top
        """The project's folder."""
        self._given = list(paths)
        self._found: dict[tuple[str, ...], list[str]] = {}

    @cached_property
    def paths(self) -> list[str]:
        return self._given

    def tracked(self, names: Iterable[str]) -> list[str]:
        """The files, at any depth, whose names match one of these globs."""
        globs = tuple(names)
        if globs not in self._found:
            # In a large repository, most names can be ruled out by their ending alone.
            endings = tuple(glob.rpartition("*")[2] for glob in globs)
            likely = [path for path in self.paths if path.endswith(endings)]
            self._found[globs] = list(filter(named(globs).search, likely))
        return self._found[globs]

    def tracked_in(self, folder: Path, names: Iterable[str]) -> list[Path]:
        prefix = f"{folder}/".removeprefix("./")
        return [Path(path) for path in self.tracked(names) if path.startswith(prefix)]

    def folders_with(self, name: str) -> list[Path]:
        """The folders that hold a file of this name, the shallowest first."""
        return sorted((Path(path).parent for path in self.tracked([name])), key=lambda folder: len(folder.parts))

    def tracks(self, place: Path) -> bool:
        """Whether an absolute path is a tracked file, or a folder that holds one."""
        name = os.path.relpath(place, self.root)
        return name == "." or name in self._places

    def depth(self, folder: Path) -> int:
        """How far below the project's folder this one lies."""
        return len(folder.parts) - len(self.top.parts)

    def is_product(self, folder: Path) -> bool:
        """Whether a folder holds the project's own code: no docs, example, test data or copied dependency."""
        if not folder.is_relative_to(self.top):
            return folder in self.top.parents  # it may be the root of the project's workspace
        return not any(map(_NOT_THE_PRODUCT.fullmatch, folder.relative_to(self.top).parts))

    def is_main(self, folder: Path) -> bool:
        """Whether a package in this folder is one of the main ones, as `backend` and `apps/web` are."""
        return self.depth(folder) <= MAX_PROJECT_DEPTH and self.is_product(folder)

    @cached_property
    def _places(self) -> set[str]:
        places = set(self.paths)
        for folder in {path.rpartition("/")[0] for path in self.paths}:
            places.add(folder)
            places.update(map(str, Path(folder).parents))
        return places


def named(globs: Iterable[str]) -> re.Pattern[str]:
    """A pattern that finds the paths that end in one of these names, at any depth."""
    names = (r"[^/]*".join(map(re.escape, glob.split("*"))) for glob in globs if glob)
    return re.compile(rf"(?:^|/)(?:{'|'.join(names)})\Z")
