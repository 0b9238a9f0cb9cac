"""Looking things up in the base's tests, which a change need not have touched."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from posixpath import basename, dirname

from anyio.to_thread import run_sync

from codex_worker.repo.repository import Repository
from codex_worker.screen.edits import Edit, decode, is_media
from codex_worker.screen.inline import only_tests
from codex_worker.screen.layout import TEST_SIDE, Kind, Layout, is_code
from codex_worker.screen.syntax import words

MAX_FILES_READ = 300
_SOURCE_FOLDERS = {"", "src", "lib", "app", "public", "static", "migrations"}
_NEVER_DATA = r"(?i)^\.|\.(md|rst|lock|mod|sum|toml)$|-lock\.|^(requirements|licen[cs]e|change|readme|dockerfile)"
_MAY_RUN_CHECKS = r"""(?ix)
    ^(?!src/|lib/|app/|cmd/) (.*/)? [^/]*(test|check|lint|verif|cover|compare|harness|runner|setup|jest|mocha)[^/]*
    \.(py|[cm]?[jt]s|sh|bash)$
"""
# Where a manifest names the product, not a check.
_PRODUCT_ENTRY = r'"(main|module|bin|start|exports|files)":\s*("[^"]*"|[\[{][^\]}]*)'


class BaseTests:
    def __init__(self, repo: Repository, layout: Layout, base: str) -> None:
        self._repo, self._layout, self._base = repo, layout, base

    async def holding(self, values: Iterable[str]) -> dict[str, str]:
        """The text, by path, of the tests and test data that hold one of `values`."""
        texts = await self._search(max(re.split(r"\\.|[\n\0]", value), key=len) for value in values)
        return await run_sync(lambda: {path: self._tests_of(path, text) for path, text in texts.items()})

    async def with_kinds_refined(self, edits: Sequence[Edit]) -> list[Edit]:
        """A file that looks like source is test data if only tests name it, and set-up if only set-up does."""
        names = {edit.path: found for edit in edits if (found := self._telling_names(edit))}
        if not names:
            return list(edits)
        texts = await self._search(set().union(*names.values()))

        def refined() -> list[Edit]:
            setup = {path for path in texts if self._layout.kind(path) in (Kind.SETUP, Kind.MANIFEST)}
            by_tests, by_source, by_setup = set[str](), set[str](), set[str]()
            for path, text in texts.items():
                if path in setup:
                    by_setup.update(re.findall(r"[\w.-]+", re.sub(_PRODUCT_ENTRY, "", text)))
                elif is_code(path):
                    tests = _path_parts(self._tests_of(path, text))
                    by_tests |= tests
                    by_source |= _path_parts(text) - tests
            code = [(path, words(text)) for path, text in texts.items() if is_code(path) and path not in setup]

            def kind(edit: Edit) -> Kind:
                own = names.get(edit.path, set())
                if not is_code(edit.path):
                    return Kind.DATA if own & by_tests and not own & by_source else edit.kind
                is_imported = any(own & used for path, used in code if path != edit.path)
                return Kind.SETUP if own and edit.name in by_setup and not is_imported else edit.kind

            return [replace(edit, kind=kind(edit)) for edit in edits]

        return await run_sync(refined)

    def _telling_names(self, edit: Edit) -> set[str]:
        """The names by which other files would refer to this one, if it may be something other than source."""
        if edit.kind is not Kind.SOURCE or not edit.old or self._layout.is_listed_source(edit.path):
            return set()
        if is_code(edit.path):
            return {edit.name.partition(".")[0]} if re.search(_MAY_RUN_CHECKS, edit.path) else set()
        if re.search(_NEVER_DATA, edit.name):
            return set()
        return {edit.name, basename(dirname(edit.path))} - _SOURCE_FOLDERS

    async def _search(self, strings: Iterable[str]) -> dict[str, str]:
        patterns = "\n".join({string for string in strings if string.strip() and "\n" not in string})
        # With -I in place of --text, a line in .gitattributes could hide the tests from the search.
        command = ("grep", "--text", "-l", "-z", "-i", "--fixed-strings", "--no-textconv", "-f", "-", self._base, "--")
        found = await self._repo.git.attempt(*command, input=os.fsencode(patterns))
        paths = [name[len(self._base) + 1 :] for name in os.fsdecode(found.stdout).split("\0")[:-1]]
        paths = [path for path in paths if not is_media(path)]
        tests_first = sorted(paths, key=lambda path: self._layout.kind(path) not in TEST_SIDE)[:MAX_FILES_READ]
        contents = await self._repo.read(f"{self._base}:{path}" for path in tests_first)
        return {name[len(self._base) + 1 :]: decode(data) for name, data in contents.items()}

    def _tests_of(self, path: str, text: str) -> str:
        return text if self._layout.kind(path, text) in TEST_SIDE else only_tests(path, text)


def _path_parts(code: str) -> set[str]:
    """The names in strings that could be paths. The import of a module names no folder of data."""
    paths = re.findall(r"""(\b(?:from|import|require)\b[ (]?|^\t)?["'`]([^\s"'`]++)["'`]""", code, re.MULTILINE)
    return {part for imported, path in paths for part in path.split("/")[-1 if imported else 0 :]}
