"""A project's code by language, and how much of it the checks cover."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from codex_worker.toolchains import TOOLCHAINS
from codex_worker.toolchains.base import Kind, Toolchain
from codex_worker.toolchains.tree import Tree

_OTHER_LANGUAGES = {
    "c": ".c .cc .cpp .cxx .m .mm",
    "dotnet": ".cs .fs .vb",
    "elixir": ".ex .exs",
    "shell": ".sh .bash",
    **{name: f".{name}" for name in ("scala", "swift", "dart", "zig", "lua", "nim", "sol", "elm", "gd")},
    "haskell": ".hs",
    "clojure": ".clj",
    "perl": ".pl .pm",
    "r": ".R",
    "julia": ".jl",
    "ocaml": ".ml",
    "erlang": ".erl",
}
_LANGUAGES = {suffix: name for name, suffixes in _OTHER_LANGUAGES.items() for suffix in suffixes.split()}
_LANGUAGES |= {suffix: toolchain.name for toolchain in TOOLCHAINS for suffix in toolchain.suffixes}
_WITH_A_TOOLCHAIN = frozenset(toolchain.name for toolchain in TOOLCHAINS)
_SERVED_AS_IT_IS = re.compile(r"(?:^|/)(?:static|public|assets|dist)/.*\.js$|\.min\.js$")
_MIN_SHELL_SHARE = 0.25


@dataclass(frozen=True)
class Check:
    kind: Kind
    tool: str
    """The toolchain that found it, or else the program that runs it."""
    folder: Path
    command: str
    languages: frozenset[str]
    """The toolchains whose programs it runs. Empty where a script shows none, so that it may check anything."""
    env: dict[str, str] = field(default_factory=dict)
    junit: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, toolchain: Toolchain, folder: Path, kind: Kind, command: str) -> Self:
        return cls(kind, toolchain.name, folder, command, frozenset([toolchain.name]), junit=toolchain.junit(command))

    def covers(self, language: str) -> bool:
        if self.tool in _WITH_A_TOOLCHAIN:
            return language == self.tool
        return not self.languages or language in self.languages or language not in _WITH_A_TOOLCHAIN


def language_of(path: str) -> str | None:
    return _LANGUAGES.get(path[path.rfind(".") :])


def code_by_language(tree: Tree) -> dict[str, list[str]]:
    """The project's own source files. A few shell scripts beside other code are only its tools."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    for path in filter(language_of, tree.paths):
        by_folder[path.rpartition("/")[0]].append(path)
    code: dict[str, list[str]] = defaultdict(list)
    for folder, paths in by_folder.items():
        if Path(folder).is_relative_to(tree.top) and tree.is_product(Path(folder)):
            for path in paths:
                if not _SERVED_AS_IT_IS.search(path):
                    code[str(language_of(path))].append(path)
    if len(code["shell"]) <= _MIN_SHELL_SHARE * sum(map(len, code.values())):
        del code["shell"]
    return dict(code)


def ungated(code: dict[str, list[str]], checks: Iterable[Check]) -> list[str]:
    """The source files that no check in their own language, in a folder above them, covers."""
    checks, found = list(checks), []
    for language, paths in code.items():
        prefixes = tuple(f"{check.folder}/".removeprefix("./") for check in checks if check.covers(language))
        found += [path for path in paths if not path.startswith(prefixes)]
    return sorted(found)


def languages_run_by(script: str) -> frozenset[str]:
    words = set(re.findall(r"[\w-]+", script))
    return frozenset(toolchain.name for toolchain in TOOLCHAINS if words.intersection(toolchain.programs))


def summarise(paths: Iterable[str], limit: int = 3) -> str:
    """Such as `20 ruby files (app/, lib/)`."""
    by_language: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        by_language[str(language_of(path))].append(path)
    parts = []
    for language, files in sorted(by_language.items(), key=lambda item: -len(item[1])):
        places = list(dict.fromkeys("".join(path.partition("/")[:2]) for path in files))
        more = ", …" if places[limit:] else ""
        parts.append(f"{len(files)} {language} file{'s' * (len(files) > 1)} ({', '.join(places[:limit])}{more})")
    return "; ".join(parts)
