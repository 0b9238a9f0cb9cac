"""Which of the user's filters and merge drivers may run. Any other could be a script that a worker rewrote."""

import re
from collections.abc import Collection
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
        config = {}
        for entry in await git.fields("config", "--list", "-z"):
            key, _, value = entry.partition("\n")
            config[key] = value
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

    def is_skipped_but_required(self, name: str) -> bool:
        """Whether a file under this filter would be stored as plain text where the project forbids that."""
        # A locked clone has no settings for its encryption filter (git-crypt, transcrypt), yet needs it all the same.
        return name not in self.running and (name in self.required or "crypt" in name)

    def is_lfs(self, name: str | None) -> bool:
        return name == "lfs" and name in self.running


async def filters_of(git: Git, paths: Collection[str]) -> dict[str, str]:
    """The filter that `.gitattributes` gives each of `paths` that has one."""
    if not paths:
        return {}
    fields = await git.fields("check-attr", "-z", "--stdin", "filter", input=nul_terminated(paths))
    answers = zip(fields[::3], fields[2::3], strict=True)
    return {path: name for path, name in answers if name not in ("unspecified", "unset", "set")}
