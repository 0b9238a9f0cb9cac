"""What a replay puts back, and whether a change needs one at all."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from posixpath import basename, dirname

from codex_worker.repo.repository import Blob
from codex_worker.screen.edits import Edit
from codex_worker.screen.globs import is_glob, matcher
from codex_worker.screen.inline import changes_inline_tests, tests_within, with_old_tests
from codex_worker.screen.layout import TEST_SIDE, Kind, Layout, is_code
from codex_worker.screen.lexical import squeezed
from codex_worker.screen.manifests import with_old_checks
from codex_worker.screen.renames import Renames
from codex_worker.screen.syntax import rule_file

_TSCONFIG = re.compile(r"[tj]sconfig.*\.json")


class Replay:
    def __init__(self, edits: Sequence[Edit], layout: Layout) -> None:
        self._edits = edits
        self._layout = layout

    @property
    def needs_listing(self) -> bool:
        """Whether `paths` has to know the base's files."""
        return any(
            (edit.kind is not Kind.SOURCE and not edit.old and self._alters_checks(edit)) or may_hide_files(edit)
            for edit in self._edits
        )

    def paths(self, is_allowed: Callable[[str], bool], listing: Collection[str]) -> tuple[str, ...]:
        """One path that alters the checks brings all new tests with it, since they may need what is put back."""
        edits = [edit for edit in self._edits if not is_allowed(edit.path)]
        causes = {edit.path: edit for edit in edits if self._needs_replay(edit, listing)}
        if not causes or self._brings_first_checks(causes.values(), listing):
            return ()
        return tuple(edit.path for edit in edits if edit.path in causes or self._is_new_test(edit))

    def contents(self, paths: Collection[str]) -> dict[str, Blob | str | None]:
        """For each path that is to differ from the change: the base's file, a text, or None to remove it."""
        contents: dict[str, Blob | str | None] = {}
        for edit in self._edits:
            if edit.path in paths:
                text = self._restored(edit)
                if text == edit.before:
                    contents[edit.path] = edit.old
                elif text != edit.after:
                    contents[edit.path] = text
        return contents

    def _restored(self, edit: Edit) -> str:
        if edit.kind not in (Kind.SOURCE, Kind.MANIFEST):
            return self._renames.applied(edit, edit.before)
        if not edit.new or edit.is_link or may_hide_files(edit):
            return edit.before
        if edit.kind is Kind.MANIFEST:
            return self._manifest(edit)
        if self._tests_moved_with_code(edit):
            return edit.after
        return with_old_tests(edit.path, self._renames.applied(edit, edit.before), edit.after)

    def _needs_replay(self, edit: Edit, listing: Collection[str]) -> bool:
        if _is_first_tsconfig(edit, listing):
            return False
        return self._alters_checks(edit) or (may_hide_files(edit) and self._hides_code(edit, listing))

    def _alters_checks(self, edit: Edit) -> bool:
        if edit.kind is Kind.SOURCE:
            return bool(edit.new) and changes_inline_tests(edit.path, edit.before, edit.after)
        if edit.kind is Kind.MANIFEST:
            return not edit.new or edit.is_link or self._manifest(edit) != edit.after
        if edit.old or edit.kind in (Kind.SETUP, Kind.HELPER):
            return True
        if edit.kind is Kind.DATA:  # with no new test to read it, it is there for the old ones
            return not self._adds_tests
        return _may_affect_other_tests(edit)

    def _is_new_test(self, edit: Edit) -> bool:
        if edit.kind is Kind.SOURCE:  # a new `mod tests;` needs the file that is about to be removed
            return edit.language == "rust" and bool(tests_within(edit.path, edit.after))
        return edit.kind in TEST_SIDE and not edit.old

    def _hides_code(self, edit: Edit, listing: Collection[str]) -> bool:
        folder = _folder_of(edit.path)
        below = _code_below(folder, listing)
        if edit.name == "go.mod":
            return bool(folder and below)
        if edit.name == "__init__.py":
            return any(self._layout.kind(path) is Kind.TEST and folder + path not in self._deleted for path in below)
        ignored = [line for line in edit.added.values() if not line.startswith("!")]
        return not all(map(is_glob, ignored)) or any(map(matcher(ignored), below))

    def _brings_first_checks(self, causes: Iterable[Edit], listing: Collection[str]) -> bool:
        """A project's first code or first tests cannot be replayed: its tools would fail for finding nothing."""
        if any(edit.old for edit in causes):
            return False
        if any(path.endswith(".rs") or self._layout.kind(path) in TEST_SIDE for path in listing):
            return False
        return self._adds_tests or not any(map(is_code, listing))

    def _manifest(self, edit: Edit) -> str:
        if not edit.old and edit.name in ("GNUmakefile", "makefile"):  # make prefers these to a Makefile
            return ""
        return with_old_checks(edit.name, edit.before, edit.after, named=self._layout.gate_words, moved=self._stems)

    def _tests_moved_with_code(self, edit: Edit) -> bool:
        """Inline tests that went, word for word, to the file that their subject went to, cannot go back."""
        if not edit.language or not self._renames.moved:
            return False
        tests = [squeezed(node.text()) for node in edit.old_code.find("test")]
        return bool(tests) and all(test in self._new_source for test in tests)

    @cached_property
    def _adds_tests(self) -> bool:
        return any(edit.is_new_test for edit in self._edits)

    @cached_property
    def _deleted(self) -> set[str]:
        return {edit.path for edit in self._edits if not edit.new}

    @cached_property
    def _new_source(self) -> str:
        return "".join(squeezed(edit.after) for edit in self._edits if edit.kind is Kind.SOURCE and edit.language)

    @cached_property
    def _stems(self) -> set[str]:
        came_or_went = (edit for edit in self._edits if edit.kind is Kind.SOURCE and not (edit.old and edit.new))
        return {edit.stem for edit in came_or_went if is_code(edit.path)}

    @cached_property
    def _renames(self) -> Renames:
        return Renames(self._edits)


def may_hide_files(edit: Edit) -> bool:
    """Linters skip ignored files, Go skips a folder that is its own module, and unittest one that is no package."""
    return {".gitignore": True, "go.mod": not edit.old, "__init__.py": not edit.new}.get(edit.name, False)


def _may_affect_other_tests(edit: Edit) -> bool:
    """For a new test file. One with no test in it may be source that hides from the rules under a test's name."""
    is_test_in_name_only = edit.language is not None and not edit.new_code.find("test")
    return is_test_in_name_only or bool(re.search(rule_file("runners")["reaches other tests"], edit.after))


def _is_first_tsconfig(edit: Edit, listing: Collection[str]) -> bool:
    """A new tsconfig can weaken nothing, unless it takes over code that another one governed."""
    if edit.old or edit.kind is not Kind.MANIFEST or not _TSCONFIG.fullmatch(edit.name):
        return False
    folder = _folder_of(edit.path)
    is_governed = any(_TSCONFIG.fullmatch(basename(path)) and folder.startswith(_folder_of(path)) for path in listing)
    return not (is_governed and _code_below(folder, listing))


def _folder_of(path: str) -> str:
    """With a slash at its end, or empty for the root."""
    return f"{dirname(path)}/".lstrip("/")


def _code_below(folder: str, listing: Collection[str]) -> list[str]:
    return [path.removeprefix(folder) for path in listing if path.startswith(folder) and is_code(path)]
