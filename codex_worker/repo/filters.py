"""Which of the user's filters and merge drivers may run. Any other could be a script that a worker rewrote."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from codex_worker.repo.git import Git, nul_terminated

# Git LFS and git-crypt take no code from the tree.
_TRUSTED_COMMAND = re.compile(r"""["']?(/[^"']*/)?git[- ](lfs|crypt)["']? [\w %=-]*""")
_FILTER_COMMAND = re.compile(r"filter\.(.+)\.(clean|smudge|process)")
_FILTER_REQUIRED = re.compile(r"filter\.(.+)\.required")
_MERGE_DRIVER = re.compile(r"merge\..+\.driver")
_PLAIN_MERGE = "git merge-file --marker-size=%L %A %O %B"
_FALSE = ("false", "no", "off", "0")


@dataclass(frozen=True)
class Filters:
    overrides: tuple[str, ...] = ()
    """Settings that keep the untrusted commands from running."""
    running: frozenset[str] = frozenset()
    """The filters that convert a file as it is stored."""
    required: frozenset[str] = frozenset()

    @classmethod
    async def read(cls, git: Git) -> Self:
        config = await _read_config(git)
        overrides, running, untrusted, required = [], set(), set(), set()
        for key, value in config.items():
            if command := _FILTER_COMMAND.fullmatch(key):
                name, step = command.groups()
                if not _TRUSTED_COMMAND.fullmatch(value):
                    overrides.append(f"{key}=")
                    untrusted.add(name)
                elif step != "smudge":
                    running.add(name)
            elif (flag := _FILTER_REQUIRED.fullmatch(key)) and value.lower() not in _FALSE:
                required.add(flag[1])
            elif _MERGE_DRIVER.fullmatch(key) and value != "true":
                overrides.append(f"{key}={_PLAIN_MERGE}")
        running -= untrusted
        overrides += [f"filter.{name}.required=false" for name in sorted(required - running)]
        return cls(tuple(overrides), frozenset(running), frozenset(required))

    async def bypassed(self, git: Git, paths: Collection[str], filters: Mapping[str, str]) -> dict[str, str]:
        """Those of `paths` that would be stored without a filter that they require, and that filter.

        `filters` has the filter of each by the attributes in the worktree.
        """
        found = {path: name for path, name in filters.items() if self._is_required(name) and name not in self.running}
        if self.required - {"lfs"}:
            # An edited or ignored .gitattributes can switch a filter off.
            for path, name in (await filters_of(git, paths, "--cached")).items():
                if name != "lfs" and self._is_required(name) and filters.get(path) != name:
                    found[path] = name
        return found

    def is_lfs(self, name: str) -> bool:
        return name == "lfs" and name in self.running

    def _is_required(self, name: str) -> bool:
        # A locked clone has no settings for its encryption filter (git-crypt, transcrypt), yet needs it all the same.
        return name in self.required or "crypt" in name


async def filters_of(git: Git, paths: Collection[str], *options: str) -> dict[str, str]:
    """The filter that `.gitattributes` gives each of `paths` that has one."""
    if not paths:
        return {}
    fields = await git.fields("check-attr", "-z", "--stdin", *options, "filter", input=nul_terminated(paths))
    answers = zip(fields[::3], fields[2::3], strict=True)
    return {path: name for path, name in answers if name not in ("unspecified", "unset", "set")}


async def _read_config(git: Git) -> dict[str, str]:
    config = {}
    for entry in await git.fields("config", "--list", "-z"):
        key, _, value = entry.partition("\n")
        config[key] = value
    return config
