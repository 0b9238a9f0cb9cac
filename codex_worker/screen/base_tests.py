"""Looking things up in the base's tests, which a change need not have touched."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from posixpath import basename, dirname

from anyio.to_thread import run_sync

from codex_worker.repo.repository import Repository
from codex_worker.screen.edits import Edit, decode
from codex_worker.screen.inline import only_tests
from codex_worker.screen.layout import TEST_SIDE, Kind, Layout, is_code

MAX_FILES_READ = 300
_SOURCE_FOLDERS = {"", "src", "lib", "app", "public", "static", "migrations"}
_NEVER_DATA = r"(?i)^\.|\.(md|rst|lock|mod|sum|toml)$|-lock\.|^(requirements|licen[cs]e|change|readme|dockerfile)"


class BaseTests:
    def __init__(self, repo: Repository, layout: Layout, base: str) -> None:
        self._repo, self._layout, self._base = repo, layout, base

    async def holding(self, values: Iterable[str]) -> dict[str, str]:
        """The text, by path, of the tests and test data that hold one of `values`."""
        texts = await self._search(max(re.split(r"\\.|[\n\0]", value), key=len) for value in values)
        return await run_sync(lambda: {path: self._tests_of(path, text) for path, text in texts.items()})

    async def with_data_marked(self, edits: Sequence[Edit]) -> list[Edit]:
        """A file that tests name, itself or by its folder, and source does not, is test data wherever it lies."""
        names = {
            edit.path: {edit.name, basename(dirname(edit.path))} - _SOURCE_FOLDERS
            for edit in edits
            if edit.kind is Kind.SOURCE and edit.old and self._could_be_data(edit)
        }
        if not names:
            return list(edits)
        texts = await self._search(set().union(*names.values()))

        def named_by_tests_alone() -> set[str]:
            by_tests, by_source = set[str](), set[str]()
            for path, text in texts.items():
                if is_code(path) and self._layout.kind(path) is not Kind.SETUP:
                    tests = _path_parts(self._tests_of(path, text))
                    by_tests |= tests
                    by_source |= _path_parts(text) - tests
            return {path for path, own in names.items() if own & by_tests and not own & by_source}

        data = await run_sync(named_by_tests_alone)
        return [replace(edit, kind=Kind.DATA) if edit.path in data else edit for edit in edits]

    async def _search(self, strings: Iterable[str]) -> dict[str, str]:
        patterns = "\n".join({string for string in strings if string.strip() and "\n" not in string})
        command = ("grep", "-I", "-l", "-z", "-i", "--fixed-strings", "--no-textconv", "-f", "-", self._base, "--")
        found = await self._repo.git.attempt(*command, input=os.fsencode(patterns))
        paths = {name: name[len(self._base) + 1 :] for name in os.fsdecode(found.stdout).split("\0")[:-1]}
        tests_first = sorted(paths, key=lambda name: self._layout.kind(paths[name]) not in TEST_SIDE)
        contents = await self._repo.read(tests_first[:MAX_FILES_READ])
        return {paths[name]: decode(data) for name, data in contents.items()}

    def _could_be_data(self, edit: Edit) -> bool:
        return not (is_code(edit.path) or re.search(_NEVER_DATA, edit.name) or self._layout.is_listed_source(edit.path))

    def _tests_of(self, path: str, text: str) -> str:
        return text if self._layout.kind(path, text) in TEST_SIDE else only_tests(path, text)


def _path_parts(code: str) -> set[str]:
    """The names in strings that could be paths. The import of a module names no folder of data."""
    paths = re.findall(r"""(\b(?:from|import|require)\b[ (]?|^\t)?["'`]([^\s"'`]++)["'`]""", code, re.MULTILINE)
    return {part for imported, path in paths for part in path.split("/")[-1 if imported else 0 :]}
