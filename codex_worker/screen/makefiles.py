"""Makefiles and justfiles: the targets that run checks, and the variables that those use."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from posixpath import basename

from codex_worker.screen.lexical import words

_CHECKING = r"(?i)test|check|lint|verif|vet|cover|type|fmt|format|clippy|^ci$|^qa$"
_BUILDING = r"[./%$]|^(all|build|install|deps|setup|clean|gen\w*)$"
# What changes how every recipe runs.
_GLOBAL = r"\.(IGNORE|ONESHELL|SHELLFLAGS|DEFAULT\w*)|SHELL|(GNU)?MAKEFLAGS|export .*|-?include .*|set .*"
_HEAD = r"(?:override\s+)?((?:export|-?include|set) [^\s:=?+]+|[^\s:=?+#][^:=?+\n]*?)\s*([:?+!]*=|:|$)"


@dataclass(frozen=True)
class _Stanza:
    name: str
    is_rule: bool
    text: str


def with_old_targets(before: str, after: str, named: Collection[str], moved: Collection[str]) -> str:
    """`after` with the checking targets of `before`. The arguments are those of `with_old_checks`."""
    old, new = _stanzas(before), _stanzas(after)
    restored = _used_by_checks(old, named) | {s.name for s in old + new if re.fullmatch(_GLOBAL, s.name)}
    was, now = _texts_named(restored, old), _texts_named(restored, new)
    # A list of source files has to follow the files.
    changed = {name: was[name] for name in sorted(restored) if not _same_but_for_files(was[name], now[name], moved)}
    if not changed:
        return after
    replaced = set(changed)  # the old text takes the place of the first stanza of its name
    kept = [changed.pop(stanza.name, "") if stanza.name in replaced else stanza.text for stanza in new]
    return "".join(kept).rstrip("\n") + "\n" + "".join(changed.values())


def _texts_named(names: Collection[str], stanzas: list[_Stanza]) -> dict[str, str]:
    texts = dict.fromkeys(names, "")
    for stanza in stanzas:
        if stanza.name in names:
            texts[stanza.name] += stanza.text.rstrip("\n") + "\n"
    return texts


def _stanzas(text: str) -> list[_Stanza]:
    """Each line that starts at the margin, with its continuations and its recipe."""
    groups: list[list[str]] = [[]]
    between: list[str] = []  # blank lines and comments, which do not end a recipe
    continued = False
    for line in text.splitlines(keepends=True):
        if not continued and (not line.strip() or line.startswith("#")):
            between.append(line)
            continue
        if continued or line[0] in " \t":
            groups[-1] += [*between, line]
        else:
            groups += [between, [line]]
        between, continued = [], line.endswith("\\\n")
    return [_stanza(lines) for lines in (*groups, between) if lines]


def _stanza(lines: list[str]) -> _Stanza:
    head = re.match(_HEAD, lines[0].rstrip()[:300])
    return _Stanza(head[1] if head else "", bool(head and head[2] == ":"), "".join(lines))


def _used_by_checks(stanzas: list[_Stanza], named: Collection[str]) -> set[str]:
    texts: dict[str, str] = {}
    waiting = []
    for stanza in stanzas:
        if not stanza.name or (stanza.is_rule and re.search(_BUILDING, stanza.name)):
            continue
        texts[stanza.name] = texts.get(stanza.name, "") + stanza.text
        if stanza.is_rule and (re.search(_CHECKING, stanza.name) or stanza.name in named):
            waiting.append(stanza.name)
    used = set()
    while waiting:
        if (name := waiting.pop()) not in used:
            used.add(name)
            # A variable that the base leaves unset can be given a value, too.
            waiting += re.findall(r"\$[({](\w+)[)}]", text := texts.get(name, ""))
            waiting += (words(text) | set(text.split())) & texts.keys()
    return used


def _same_but_for_files(was: str, now: str, moved: Collection[str]) -> bool:
    """Whether the texts differ at most in naming source files that came or went."""
    rest = ([word for word in text.split() if basename(word).partition(".")[0] not in moved] for text in (was, now))
    return next(rest) == next(rest)
