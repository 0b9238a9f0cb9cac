"""Looking things up in the base's tests, which a change need not have touched."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from posixpath import basename, dirname

from anyio.to_thread import run_sync

from codex_worker.repo.repository import Repository
from codex_worker.screen.blobs import huge_files, read_texts
from codex_worker.screen.edits import Edit, is_media
from codex_worker.screen.inline import only_tests
from codex_worker.screen.layout import TEST_SIDE, Kind, Layout, is_code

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
        self._huge: list[str] | None = None

    async def holding(self, values: Iterable[str]) -> dict[str, str]:
        """The text, by path, of the tests and test data that hold one of `values`."""
        texts = await self._search(max(re.split(r"\\.|[\n\0]", value), key=len) for value in values)
        tests = {path: await run_sync(self._tests_of, path, text) for path, text in texts.items()}
        return {path: text for path, text in tests.items() if text.strip()}

    async def with_kinds_refined(self, edits: Sequence[Edit]) -> list[Edit]:
        """A file that looks like source may be test data or a check script, going by the files that name it."""
        unsure = list(filter(self._may_not_be_source, edits))
        data = await self._test_data(list(filter(_may_be_data, unsure)))
        scripts = await self._check_scripts([edit for edit in unsure if re.search(_MAY_RUN_CHECKS, edit.path)])
        kinds = dict.fromkeys(data, Kind.DATA) | dict.fromkeys(scripts, Kind.SETUP)
        return [replace(edit, kind=kinds.get(edit.path, edit.kind)) for edit in edits]

    def _may_not_be_source(self, edit: Edit) -> bool:
        return edit.kind is Kind.SOURCE and edit.old is not None and not self._layout.is_listed_source(edit.path)

    async def _test_data(self, edits: Sequence[Edit]) -> list[str]:
        """Those that tests name, themselves or by their folder, and source does not."""
        names = {edit.path: {edit.name, basename(dirname(edit.path))} - _SOURCE_FOLDERS for edit in edits}
        texts = await self._search(set().union(*names.values()))

        def named_by_tests_alone() -> list[str]:
            by_tests, by_source = set[str](), set[str]()
            for path, text in texts.items():
                if is_code(path) and self._layout.kind(path) is not Kind.SETUP:
                    tests = _path_parts(self._tests_of(path, text))
                    by_tests |= tests
                    by_source |= _path_parts(text) - tests
            return [path for path, own in names.items() if own & by_tests and not own & by_source]

        return await run_sync(named_by_tests_alone) if texts else []

    async def _check_scripts(self, edits: Sequence[Edit]) -> list[str]:
        """Those that a manifest or a setting names, and no other code does."""
        texts = await self._search(edit.stem for edit in edits)
        named, code = set[str](), {}
        for path, text in texts.items():
            if self._layout.kind(path) in (Kind.SETUP, Kind.MANIFEST):
                named.update(re.findall(r"[\w.-]+", re.sub(_PRODUCT_ENTRY, "", text)))
            elif is_code(path):
                code[path] = text

        def is_used_by_code(script: Edit) -> bool:
            return any(script.stem in text for path, text in code.items() if path != script.path)

        return [edit.path for edit in edits if edit.name in named and not is_used_by_code(edit)]

    async def _search(self, strings: Iterable[str]) -> dict[str, str]:
        """The text, by path, of the base's files that hold one of `strings`."""
        patterns = "\n".join({string for string in strings if string.strip() and "\n" not in string})
        if not patterns:
            return {}
        paths = [path for path in await self._grep(patterns) if not is_media(path)]
        tests_first = sorted(paths, key=lambda path: self._layout.kind(path) not in TEST_SIDE)[:MAX_FILES_READ]
        texts = await read_texts(self._repo, (f"{self._base}:{path}" for path in tests_first))
        return {name.removeprefix(f"{self._base}:"): text for name, text in texts.items()}

    async def _grep(self, patterns: str) -> list[str]:
        if self._huge is None:  # git holds each file that it searches in memory
            self._huge = await huge_files(self._repo, self._base)
        skipped = [f":(exclude,literal){path}" for path in self._huge]
        # With -I in place of --text, a line in .gitattributes could hide the tests from the search.
        command = ("grep", "--text", "-l", "-z", "-i", "--fixed-strings", "--no-textconv", "-f", "-", self._base, "--")
        found = await self._repo.git.attempt(*command, *skipped, input=os.fsencode(patterns))
        return [name.removeprefix(f"{self._base}:") for name in os.fsdecode(found.stdout).split("\0")[:-1]]

    def _tests_of(self, path: str, text: str) -> str:
        return text if self._layout.kind(path, text) in TEST_SIDE else only_tests(path, text)


def _may_be_data(edit: Edit) -> bool:
    return not is_code(edit.path) and not re.search(_NEVER_DATA, edit.name)


def _path_parts(code: str) -> set[str]:
    """The names in strings that could be paths. The import of a module names no folder of data."""
    paths = re.findall(r"""(\b(?:from|import|require)\b[ (]?|^\t)?["'`]([^\s"'`]++)["'`]""", code, re.MULTILINE)
    return {part for imported, path in paths for part in path.split("/")[-1 if imported else 0 :]}
