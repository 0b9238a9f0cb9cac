"""Settings files as plain data, and back to text."""

import configparser
import io
import json
import re
import tomllib
from typing import Any

from codex_worker.screen.syntax import MAX_PARSED
from codex_worker.toml import toml, toml_key

Table = dict[str, Any]

MAX_DEPTH = 50
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = rf"(?s){_STRING}|//[^\n]*|/\*.*?(?:\*/|$)"
_TRAILING_COMMA = rf"(?s){_STRING}|,(?=\s*[}}\]])"


def format_of(name: str) -> str | None:
    if name.endswith(".toml"):
        return "toml"
    if re.search(r"\.jsonc?$|^\.(eslint|nyc|c8|jshint|stylelint)rc$", name):
        return "json"
    if re.search(r"\.(ini|cfg)$|^\.?(flake8|coveragerc|pylintrc|pycodestyle|bandit)$", name):
        return "ini"
    return "yaml" if name.endswith((".yml", ".yaml")) else None


def parse(name: str, text: str) -> Table | None:
    """None for text that is not a table in the file's format, or is past the limits."""
    if len(text) > MAX_PARSED:
        return None
    try:
        data = _load(format_of(name), text) if text.strip() else {}
        return data if isinstance(data, dict) and _is_within_limits(data) else None
    except (ValueError, configparser.Error, RecursionError):
        return None


def dump(name: str, table: Table) -> str:
    if format_of(name) == "toml":
        return "\n".join(_toml_table(table, ())) + "\n"
    if format_of(name) in ("json", "yaml"):
        return json.dumps(table, indent=2) + "\n"
    parser, output = _ini_parser(), io.StringIO()
    parser.read_dict(table)
    parser.write(output)
    return output.getvalue()


def _load(kind: str | None, text: str) -> object:
    if kind == "toml":
        return tomllib.loads(text)
    if kind == "json":
        return json.loads(re.sub(_TRAILING_COMMA, r"\1", re.sub(_COMMENT, r"\1", text)))
    if kind == "ini":
        parser = _ini_parser()
        parser.read_string(text)
        return {section: dict(parser[section]) for section in parser.sections()}
    if kind == "yaml":
        import yaml

        try:
            return yaml.load(text, yaml.BaseLoader)  # which leaves `off` and `no` as they are written
        except yaml.YAMLError as error:
            raise ValueError(error) from error
    return None


def _is_within_limits(data: object) -> bool:
    """YAML's aliases can make a short text into a huge or endless value."""
    level, budget = [data], MAX_PARSED
    for _ in range(MAX_DEPTH):
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        ]
        if (budget := budget - sum(map(len, containers))) < 0:
            return False
        level = [item for container in containers for item in container]
    return not level


def _ini_parser() -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None, strict=False, default_section="\0")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    return parser


def _toml_table(table: Table, path: tuple[str, ...]) -> list[str]:
    lines = [f"[{'.'.join(map(toml_key, path))}]"] if path else []
    lines += [f"{toml_key(key)} = {toml(value)}" for key, value in table.items() if not isinstance(value, dict)]
    for key, value in table.items():
        if isinstance(value, dict):
            lines += ["", *_toml_table(value, (*path, key))]
    return lines
