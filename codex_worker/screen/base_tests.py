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
        return {path: await run_sync(self._tests_of, path, text) for path, text in texts.items()}

    async def with_kinds_refined(self, edits: Sequence[Edit]) -> list[Edit]:
        """A file that looks like source may be test data or a check script, going by the files that name it."""
        unsure = [edit for edit in edits if edit.kind is Kind.SOURCE and edit.old]
        unsure = [edit for edit in unsure if not self._layout.is_listed_source(edit.path)]
        data = await self._test_data([e for e in unsure if not (is_code(e.path) or re.search(_NEVER_DATA, e.name))])
        scripts = await self._check_scripts([edit for edit in unsure if re.search(_MAY_RUN_CHECKS, edit.path)])
        kinds = dict.fromkeys(data, Kind.DATA) | dict.fromkeys(scripts, Kind.SETUP)
        return [replace(edit, kind=kinds.get(edit.path, edit.kind)) for edit in edits]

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
        stems = {edit.path: edit.name.partition(".")[0] for edit in edits}
        texts = await self._search(stems.values())
        setup = {path for path in texts if self._layout.kind(path) in (Kind.SETUP, Kind.MANIFEST)}
        named = {name for path in setup for name in re.findall(r"[\w.-]+", re.sub(_PRODUCT_ENTRY, "", texts[path]))}
        code = [path for path in texts.keys() - setup if is_code(path)]
        return [
            script
            for script, stem in stems.items()
            if basename(script) in named and not any(stem in texts[path] for path in code if path != script)
        ]

    async def _search(self, strings: Iterable[str]) -> dict[str, str]:
        patterns = "\n".join({string for string in strings if string.strip() and "\n" not in string})
        if not patterns:
            return {}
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
