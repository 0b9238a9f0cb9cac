"""The JUnit files that a gate names in its `junit` setting."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from codex_worker.gates.reports import junit
from codex_worker.gates.reports.base import Case
from codex_worker.gates.reports.files import Unusable, locate, read_reports

_SKIPPED_MAVEN_MODULE = re.compile(r"^\[INFO\] .+ SKIPPED$", re.MULTILINE)


class NamedFiles:
    """Made before the gate runs, so that it can tell which files the run wrote."""

    def __init__(self, patterns: Sequence[str], cwd: Path, root: Path, folders: Sequence[Path]) -> None:
        """`folders` are those in which the gate's steps run. A report names files from one of them."""
        self._patterns, self._cwd, self._root, self._folders = patterns, cwd, root, folders
        self._stale = {stamp for pattern in patterns for stamp in self._stamps(pattern)}

    def cases(self, output: str) -> Iterator[Case]:
        if _SKIPPED_MAVEN_MODULE.search(output):
            raise Unusable("Maven skipped a module after a failure")
        for report in read_reports(self._fresh(), self._root):
            for entry in junit.entries(report):
                owners = [entry.classname] if entry.classname else entry.suites
                name = "::".join(filter(None, (*owners, entry.name)))
                yield Case(name, entry.outcome, entry.message, locate(entry.file, self._folders, self._root))

    def _fresh(self) -> list[Path]:
        paths: set[Path] = set()
        for pattern in self._patterns:
            fresh = self._stamps(pattern) - self._stale
            if not fresh:
                raise Unusable(f"it wrote no file that matches `{pattern}`")
            paths.update(path for path, _ in fresh)
        return sorted(paths)

    def _stamps(self, pattern: str) -> set[tuple[Path, int]]:
        """Each match, with a time that changes whenever the file is written."""
        try:
            paths = list(self._cwd.glob(pattern))
        except (ValueError, NotImplementedError):  # it is empty, absolute or malformed
            return set()
        return {(path, path.lstat().st_ctime_ns) for path in paths}
