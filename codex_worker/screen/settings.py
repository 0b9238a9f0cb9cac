"""Loosened lint, type, coverage and runner settings, by the rules of rules/settings.yml."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codex_worker.screen.edits import Edit
from codex_worker.screen.formats import format_of, parse
from codex_worker.screen.layout import Kind
from codex_worker.screen.lexical import is_number, surplus
from codex_worker.screen.syntax import Code, rule_file, text_of
from codex_worker.values import Finding

_COMMAND_KEY = r"[:.](addopts|scripts\..+)$"
_NUMERIC_OPTION = r"--([\w-]+)[= ](\d[\d.]*)"
_COMMAND_WORD = r"(?:\|\||;)\s*(?:exit 0|\S+)|\S+"
_TOOL = r"(pyproject\.toml:tool\.|(setup\.cfg|tox\.ini|package\.json):)?[^.:]*"


@dataclass(frozen=True)
class _Setting:
    """One value of one key. A list is as many settings as it has items."""

    edit: Edit
    key: str
    value: str

    @property
    def name(self) -> str:
        """The key's last part, which stays the same when settings move to another file."""
        return re.split(r"[.:]", self.key.removesuffix(".level"))[-1].removeprefix("extend-").removeprefix("cov-")

    @property
    def tool(self) -> str:
        found = re.match(_TOOL, self.key.lstrip("."))
        return found[0] if found else ""


def settings_findings(edits: Sequence[Edit]) -> Iterator[Finding]:
    files = [edit for edit in edits if edit.kind in (Kind.SETUP, Kind.MANIFEST) and "node_modules/" not in edit.path]
    if not files:
        return
    old, new = list[_Setting](), list[_Setting]()
    for edit in files:
        old += _settings(edit, edit.before)
        new += _settings(edit, edit.after)
    reported = set()
    for rule, setting, how in _unexcused(old, new):
        if (place := (setting.edit.path, setting.key)) not in reported:
            reported.add(place)
            message = f"{rule['reason']} `{setting.key.partition(':')[2]}` {how} `{setting.value}`."
            yield setting.edit.finding("loosened-setting", message, _line(setting))


def _unexcused(old: list[_Setting], new: list[_Setting]) -> Iterator[tuple[Any, _Setting, str]]:
    """A change that brings in a tool, or only selects more checks, may exempt some of what it adds."""
    rules = rule_file("settings")
    introduced = {each.tool for each in _with_key(rules["introduces"], new)} - {each.tool for each in old}
    selected = _newly_selected(old, new)
    for rule in rules["rules"]:
        for setting, how in _loosened(rule, _with_key(rule["key"], old), _with_key(rule["key"], new)):
            comes_with_more = setting.tool in introduced or (how == "gains" and setting.value.startswith(selected))
            if not comes_with_more and not re.fullmatch(rules["generated"], setting.value):
                yield rule, setting, how


def _newly_selected(old: list[_Setting], new: list[_Setting]) -> tuple[str, ...]:
    """The prefixes of the checks that are turned on, provided that none is turned off."""
    selects = rule_file("settings")["selects"]
    if _with_key(selects, _beyond(old, new)):
        return ()
    return tuple(setting.value.replace("ALL", "") for setting in _with_key(selects, _beyond(new, old)))


def _loosened(rule: Any, was: list[_Setting], now: list[_Setting]) -> list[tuple[_Setting, str]]:
    """Each with the verb that says how."""
    if "gains" in rule:
        return [(setting, "gains") for setting in _with_value(rule["gains"], _beyond(now, was))]
    values: dict[str, set[str]] = defaultdict(set)
    for setting in now:
        values[setting.name].add(setting.value.lower().rstrip("/*"))
    if "loses" in rule:
        lost = _with_value(rule["loses"], _beyond(was, now))
        return [(setting, "loses") for setting in lost if not _is_implied(setting, values)]
    how = "falls from" if "falls" in rule else "rises from"
    return [(setting, how) for setting in _beyond(was, now) if _has_moved(rule, setting.value, values[setting.name])]


def _has_moved(rule: Any, was: str, now: set[str]) -> bool:
    """Whether a number has moved in the rule's direction. One that is gone counts as 0."""
    if not is_number(was):
        return False
    numbers = [float(value) for value in now if is_number(value)] or [0]
    return max(numbers) < float(was) if "falls" in rule else min(numbers) > float(was)


def _with_key(pattern: str, settings: Iterable[_Setting]) -> list[_Setting]:
    return [setting for setting in settings if re.search(pattern, setting.key)]


def _with_value(pattern: str, settings: Iterable[_Setting]) -> list[_Setting]:
    return [setting for setting in settings if re.fullmatch(pattern, setting.value)]


def _beyond(these: list[_Setting], those: list[_Setting]) -> Iterator[_Setting]:
    return surplus(these, those, key=lambda setting: (setting.name, setting.value.lower()))


def _is_implied(lost: _Setting, values: Mapping[str, set[str]]) -> bool:
    """By a wider setting that remains: as `E501` is by `E`, `deny` by `forbid`, and a single check by `strict`."""
    if "true" in values["strict"] and re.match(r"disallow|warn|strict.|noimplicit", lost.name):
        return True
    value = lost.value.lower()
    wider = {"all", "forbid", *(value[:length] for length in range(min(len(value), 100) + (lost.name == "include")))}
    return not values[lost.name].isdisjoint({*wider, {"2": "error", "error": "2"}.get(value, "all")})


def _pairs(edit: Edit, text: str) -> Iterator[tuple[str, str]]:
    """Each dotted key with its value. A script has the one key `line`."""
    if edit.language in ("javascript", "typescript"):
        return _object_pairs(Code(text, edit.language))
    if format_of(edit.name):
        return _flatten("", parse(edit.name, text) or {})
    return (("line", line.strip()) for line in text.split("\n") if len(line) < 1000)


def _settings(edit: Edit, text: str) -> Iterator[_Setting]:
    for path, value in _pairs(edit, text):
        key = f"{edit.name}:{path}".lower().replace("_", "-")
        values = [value]
        if re.search(_COMMAND_KEY, key):
            yield from (_Setting(edit, f"{key}.{name}", number) for name, number in re.findall(_NUMERIC_OPTION, value))
            values = re.findall(_COMMAND_WORD, value)
        elif format_of(edit.name) == "ini":
            values = re.split(r"\s*[,\n]\s*", value)
        yield from (_Setting(edit, key, each) for each in values if each)


def _flatten(path: str, data: object) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _flatten(f"{path}.{key}".removeprefix("."), value)
    elif isinstance(data, list):
        # ESLint's ["error", 2] is a severity and then options.
        for value in data[:1] if re.search(r"(^|\.)rules\.[^.]+$", path) else data:
            yield from _flatten(path, value)
    else:
        yield path, str(data)


def _object_pairs(code: Code) -> Iterator[tuple[str, str]]:
    """The plain values of the object literals in a config that is a script."""
    for pair in code.matching({"kind": "pair"}):
        keys = [text_of(up.field("key")).strip("'\"") for up in (pair, *pair.ancestors()) if up.kind() == "pair"]
        if value := pair.field("value"):
            items = value.named_children() if value.kind() == "array" else [value]
            plain = [item.text().strip("'\"`") for item in items if item.kind() not in ("object", "comment")]
            yield from _flatten(".".join(reversed(keys)), plain)


def _line(setting: _Setting) -> int:
    """The new line that holds the value or the key, or else the line at which the file first differs."""
    edit = setting.edit
    for clue in (setting.name, setting.value.lower().replace("_", "-")):
        for number, line in edit.added.items():
            if clue in line.lower().replace("_", "-"):
                return number
    return edit.first_line
