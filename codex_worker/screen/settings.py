"""Loosened lint, type, coverage and runner settings, by the rules of rules/settings.yml."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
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
    rules = rule_file("settings")
    old = [setting for edit in files for setting in _settings(edit, edit.before)]
    new = [setting for edit in files for setting in _settings(edit, edit.after)]
    # A change that brings in a tool, or only selects more checks, may exempt some of what it adds.
    introduced = {s.tool for s in new if re.search(rules["introduces"], s.key)} - {s.tool for s in old}
    selected = tuple(s.value.replace("ALL", "") for s in _beyond(new, old) if re.search(rules["selects"], s.key))
    selected = selected if not any(re.search(rules["selects"], s.key) for s in _beyond(old, new)) else ()
    reported = set()
    for rule in rules["rules"]:
        was, now = ([s for s in settings if re.search(rule["key"], s.key)] for settings in (old, new))
        for setting, what in _loosened(rule, was, now):
            is_generated = re.fullmatch(rules["generated"], setting.value)
            comes_with_more = setting.tool in introduced or (what == "gains" and setting.value.startswith(selected))
            if not is_generated and not comes_with_more and (place := (setting.edit.path, setting.key)) not in reported:
                reported.add(place)
                message = f"{rule['reason']} `{setting.key.partition(':')[2]}` {what} `{setting.value}`."
                yield setting.edit.finding("loosened-setting", message, _line(setting))


def _loosened(rule: Any, was: list[_Setting], now: list[_Setting]) -> Iterator[tuple[_Setting, str]]:
    values: dict[str, set[str]] = defaultdict(set)
    for setting in now:
        values[setting.name].add(setting.value.lower().rstrip("/*"))
    if "gains" in rule:
        yield from ((s, "gains") for s in _beyond(now, was) if re.fullmatch(rule["gains"], s.value))
    elif "loses" in rule:
        lost = (s for s in _beyond(was, now) if re.fullmatch(rule["loses"], s.value))
        yield from ((s, "loses") for s in lost if not _is_implied(s, values))
    else:
        numbers = {name: [float(value) for value in group if is_number(value)] for name, group in values.items()}
        for setting in (s for s in _beyond(was, now) if is_number(s.value)):
            if "falls" in rule and max(numbers.get(setting.name) or [0]) < float(setting.value):
                yield setting, "falls from"
            elif "rises" in rule and min(numbers.get(setting.name) or [0]) > float(setting.value):
                yield setting, "rises from"


def _beyond(these: list[_Setting], those: list[_Setting]) -> Iterator[_Setting]:
    return surplus(these, those, key=lambda setting: (setting.name, setting.value.lower()))


def _is_implied(lost: _Setting, values: Mapping[str, set[str]]) -> bool:
    """By a wider setting that remains: as `E501` is by `E`, `deny` by `forbid`, and a single check by `strict`."""
    if "true" in values["strict"] and re.match(r"disallow|warn|strict.|noimplicit", lost.name):
        return True
    value = lost.value.lower()
    wider = {"all", "forbid", *(value[:length] for length in range(min(len(value), 100) + (lost.name == "include")))}
    return not values[lost.name].isdisjoint({*wider, {"2": "error", "error": "2"}.get(value, "all")})


def _settings(edit: Edit, text: str) -> Iterator[_Setting]:
    if edit.language in ("javascript", "typescript"):
        pairs = _object_pairs(Code(text, edit.language))
    elif format_of(edit.name):
        pairs = _flatten("", parse(edit.name, text) or {})
    else:
        pairs = (("line", line.strip()) for line in text.split("\n") if len(line) < 1000)
    for path, value in pairs:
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
