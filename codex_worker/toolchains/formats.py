"""The lists of packages in manifests: reading them, and merging two changes to one."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from codex_worker.toolchains.reading import table

Keys = tuple[str, ...]

_ABSENT: Any = object()


class Format(Protocol):
    draft_option: ClassVar[str]
    """How `git merge-file` is to settle conflicts, for the `draft` of `merge`."""

    def packages(self, text: str) -> set[str]: ...

    def locked_part(self, text: str) -> object:
        """What a lock file depends on. Equal for two texts that need the same one."""

    def merge(self, base: str, ours: str, theirs: str, draft: str) -> str:
        """Both changes, in the layout of `draft`. Raises ValueError unless the conflicts are all among packages."""


@dataclass(frozen=True)
class Toml:
    lists: tuple[str, ...]
    """The dotted keys of its lists and tables of packages. `*` is any one key."""
    locked: tuple[str, ...] = ()
    """Those of the other values that a lock file depends on."""
    name_of: Callable[[str], str] = str
    """The package that an item of a list, or a key of a table, asks for. Empty if it is none."""

    draft_option: ClassVar[str] = "--ours"

    def packages(self, text: str) -> set[str]:
        names: set[str] = set()
        with suppress(ValueError, RecursionError):
            for _, entries in _select(self._load(text), self.lists):
                if isinstance(entries, list | dict):
                    names.update(self.name_of(entry) for entry in entries if isinstance(entry, str))
        return names - {""}

    def locked_part(self, text: str) -> object:
        with suppress(ValueError, RecursionError):
            return dict(_select(self._load(text), self.lists + self.locked))
        return text

    def merge(self, base: str, ours: str, theirs: str, draft: str) -> str:
        wanted = self._merge(self._load(base), self._load(ours), self._load(theirs))
        lists = dict(_select(wanted, self.lists))
        for text in (draft, ours, theirs):  # a draft with half of a conflict may not parse
            with suppress(ValueError):
                merged = self._write(text, lists, theirs)
                if self._load(merged) == wanted:
                    return merged
        raise ValueError("the conflict is not only in lists of packages")

    def _load(self, text: str) -> dict[str, Any]:
        return tomllib.loads(text.removeprefix("\ufeff"))

    def _write(self, text: str, lists: dict[Keys, Any], theirs: str) -> str:
        import tomlkit

        document = tomlkit.parse(text)
        as_written = dict(_select(tomlkit.parse(theirs), self.lists))
        for keys, entries in lists.items():
            _put(document, keys, entries, table(as_written.get(keys)))
        return str(document.as_string())

    def _merge(self, base: Any, ours: Any, theirs: Any) -> Any:
        if isinstance(ours, dict) and isinstance(theirs, dict):
            return _merge_tables(table(base), ours, theirs, self._merge)
        if isinstance(ours, list) and isinstance(theirs, list) and base not in (ours, theirs) and ours != theirs:
            before = self._by_name(base if isinstance(base, list) else [])
            merged = _merge_tables(before, self._by_name(ours), self._by_name(theirs), _pick)
            return [item for items in merged.values() for item in items]
        return _pick(base, ours, theirs)

    def _by_name(self, items: list[Any]) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for item in items:
            found.setdefault(self.name_of(str(item)) or str(item), []).append(item)
        return found


class Json(Toml):
    def _load(self, text: str) -> dict[str, Any]:
        return table(json.loads(text.removeprefix("\ufeff") or "{}"))

    def _write(self, text: str, lists: dict[Keys, Any], theirs: str) -> str:
        """The whole file is written anew with its own indentation, as npm and Composer do."""
        document = self._load(text)
        for (*above, key), entries in lists.items():
            _table_at(document, above)[key] = entries
        indent = re.search(r'\n([ \t]+)"', text)
        written = json.dumps(document, indent=indent[1] if indent else None, ensure_ascii=False)
        return written.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[len(text.rstrip()) :]


@dataclass(frozen=True)
class Declarations:
    """A manifest that is a program or a plain list, in which each match of a pattern declares a package."""

    pattern: re.Pattern[str]
    """It takes in whole lines, and has a group called `name`."""

    draft_option: ClassVar[str] = "--union"

    def packages(self, text: str) -> set[str]:
        return set(self._by_name(text))

    def locked_part(self, text: str) -> object:
        return text

    def rest(self, text: str) -> list[str]:
        """The lines that declare no package, less blank ones."""
        return [line.strip() for line in self.pattern.sub("", text).splitlines() if line.strip()]

    def merge(self, base: str, ours: str, theirs: str, draft: str) -> str:
        wanted = _merge_tables(self._by_name(base), self._by_name(ours), self._by_name(theirs), _pick)

        def keep_once(found: re.Match[str]) -> str:
            remaining = wanted.get(found["name"], [])
            if found[0].strip() not in remaining:
                return ""
            remaining.remove(found[0].strip())
            return found[0]

        merged = self.pattern.sub(keep_once, draft)
        if any(wanted.values()) or self.rest(merged) != _pick(self.rest(base), self.rest(ours), self.rest(theirs)):
            raise ValueError("the conflict is not only in declarations of packages")
        return merged

    def _by_name(self, text: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for match in self.pattern.finditer(text):
            found.setdefault(match["name"], []).append(match[0].strip())
        return found


def _pick(base: Any, ours: Any, theirs: Any) -> Any:
    """The side that changed."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    raise ValueError("both sides changed one value")


def _merge_tables(
    base: dict[str, Any], ours: dict[str, Any], theirs: dict[str, Any], merge: Callable[[Any, Any, Any], Any]
) -> dict[str, Any]:
    keys = list(ours | theirs)
    if all(list(side) == sorted(side) for side in (ours, theirs)):
        keys.sort()
    merged = {key: merge(*(side.get(key, _ABSENT) for side in (base, ours, theirs))) for key in keys}
    return {key: value for key, value in merged.items() if value is not _ABSENT}


def _select(document: dict[str, Any], patterns: tuple[str, ...]) -> Iterator[tuple[Keys, Any]]:
    """The values at these dotted keys, each with the keys that lead to it."""
    for pattern in patterns:
        found: list[tuple[Keys, Any]] = [((), document)]
        for wanted in pattern.split("."):
            below = (((*keys, key), item) for keys, value in found for key, item in table(value).items())
            found = [(keys, item) for keys, item in below if wanted in ("*", keys[-1])]
        yield from found


def _table_at(document: Any, keys: list[str]) -> Any:
    for key in keys:
        if key not in document:
            document[key] = {}
        document = document[key]
    return document


def _put(document: Any, keys: Keys, wanted: Any, as_written: dict[str, Any]) -> None:
    """Edit a TOML list or table one entry at a time, so that its comments and layout stay."""
    parent = _table_at(document, list(keys[:-1]))
    present = parent.get(keys[-1])
    if isinstance(present, list) and isinstance(wanted, list):
        _edit_list(present, wanted)
    elif isinstance(present, dict) and isinstance(wanted, dict):
        for key in set(present) - set(wanted):
            del present[key]
        for key, value in wanted.items():
            if present.get(key) != value:
                present[key] = as_written[key] if as_written.get(key) == value else value
    else:
        parent[keys[-1]] = wanted


def _edit_list(present: list[Any], wanted: list[Any]) -> None:
    for item in [item for item in present if item not in wanted]:
        present.remove(item)
    for position, item in enumerate(wanted):
        if item not in present:
            present.insert(position, item)
