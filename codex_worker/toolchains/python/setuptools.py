"""The requirements that `setup.py` and `setup.cfg` write out. Neither is run."""

import ast
import configparser
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from codex_worker.toolchains.reading import strings, table, text_of

_KEYS = ("install_requires", "tests_require")


def declared_requirements(folder: Path, extras: Iterable[str]) -> list[str]:
    """The main ones, and those of these extras."""
    found = []
    for options in (_from_script(text_of(folder / "setup.py")), _from_settings(text_of(folder / "setup.cfg"))):
        values = [options.get(key) for key in _KEYS]
        values += [table(options, "extras_require").get(name) for name in extras]
        for value in values:
            found += value.splitlines() if isinstance(value, str) else strings(value)
    return found


def _from_script(text: str) -> dict[str, Any]:
    """The arguments of calls, where each is a literal or a variable that was given one."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    variables = {}
    for assignment in (node for node in nodes if isinstance(node, ast.Assign)):
        if isinstance(target := assignment.targets[0], ast.Name):
            variables[target.id] = _value(assignment.value, {})
    return {str(node.arg): _value(node.value, variables) for node in nodes if isinstance(node, ast.keyword)}


def _value(node: ast.expr | None, variables: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name):
        return variables.get(node.id)
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item, variables) for item in node.elts]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {str(_value(key, variables)): _value(value, variables) for key, value in pairs}
    return node.value if isinstance(node, ast.Constant) else None


def _from_settings(text: str) -> dict[str, Any]:
    parser = configparser.RawConfigParser(inline_comment_prefixes="#")
    with suppress(configparser.Error):
        parser.read_string(text)
    sections = {name: dict(parser[name]) for name in parser.sections()}
    return sections.get("options", {}) | {"extras_require": sections.get("options.extras_require")}
