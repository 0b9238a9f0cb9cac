"""Files that mix the set-up of the checks with what the source needs. A replay puts back only the former."""

import re
from collections.abc import Collection
from typing import Any

from codex_worker.screen.formats import Table, dump, format_of, parse
from codex_worker.screen.makefiles import with_old_targets
from codex_worker.screen.syntax import rule_file

_POM_OWN = r"(?s)(<(build|profiles|reporting)>.*?(?:</\2>|\Z))"
_POM_SWITCH = (
    r"(?i)<([\w.-]{0,40}(?:skip|test|ignore|fail|groups|exclude|argLine|jacoco)[\w.-]{0,40})(?<!version)>[^<]*</\1>"
)
_GRADLE_DEPENDENCIES = r"(?ms)^dependencies\s*\{(?:[^\n]*\}|.*?(?:^\}|\Z))"


def with_old_checks(name: str, before: str, after: str, *, named: Collection[str], moved: Collection[str]) -> str:
    """`after` with the checks set up as in `before`; `after` itself where they are the same.

    `named` holds the words of the gates' commands, and `moved` the stems of the source files that came or went.
    """
    if format_of(name):
        return _with_old_keys(name, before, after)
    if name == "pom.xml":
        return _with_old_build(before, after) if before else after
    if name.startswith("build.gradle"):
        return _with_new_dependencies(before, after) if before else after
    return with_old_targets(before, after, named, moved)


def _with_old_keys(name: str, before: str, after: str) -> str:
    old, new = parse(name, before), parse(name, after)
    if old is None or new is None:  # nothing can be kept of what cannot be read, nor taken from it
        return after if old is None else before
    rule = next(rule for rule in rule_file("manifests")["rules"] if re.fullmatch(rule["file"], name))
    merged = _merge(old, new, rule, "")
    return after if merged == new else before if merged == old else dump(name, merged)


def _merge(old: Table, new: Table, rule: Any, prefix: str) -> Table:
    merged = {}
    for key in {**new, **old}:
        path, was, now = prefix + key, old.get(key, {}), new.get(key, {})
        if _is_restored(rule, path, is_new=key not in old):
            if key in old:
                merged[key] = was
        elif isinstance(was, dict) and isinstance(now, dict):
            if (inner := _merge(was, now, rule, f"{path}.")) or key in new:
                merged[key] = inner
        elif key in new:
            merged[key] = now
    return merged


def _is_restored(rule: Any, path: str, *, is_new: bool) -> bool:
    if is_new and re.fullmatch(rule.get("keep new", ""), path):
        return False
    return bool(re.fullmatch(rule["restore"], path))


def _with_old_build(before: str, after: str) -> str:
    """Maven's plug-ins, profiles and test switches."""
    sections = [[match[0] for match in re.finditer(_POM_OWN, text)] for text in (before, after)]
    was, now = (re.sub(_POM_OWN, "", text) for text in (before, after))
    switches = [[match[0] for match in re.finditer(_POM_SWITCH, text)] for text in (was, now)]
    if sections[0] == sections[1] and switches[0] == switches[1]:
        return after
    text = re.sub(_POM_SWITCH, "", now)
    if switches[0] and "</properties>" not in text:
        text = text.replace("</project>", "<properties></properties></project>")
    text = text.replace("</properties>", "".join(switches[0]) + "</properties>", 1)
    return text.replace("</project>", "\n".join([*sections[0], "</project>"]))


def _with_new_dependencies(before: str, after: str) -> str:
    """A Gradle script is a program, so all of it goes back but its `dependencies` blocks."""
    was, now = (re.sub(_GRADLE_DEPENDENCIES, "", text) for text in (before, after))
    blocks = re.findall(_GRADLE_DEPENDENCIES, after)
    return after if was.split() == now.split() else "\n".join([was, *blocks, ""])
