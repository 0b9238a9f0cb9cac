"""GitHub, through the user's own `gh` and its login.

Pull requests go through `gh api`. `gh pr create` would run `git status` in the checkout, with the filters and monitors
that we keep from running.
"""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from codex_worker import processes
from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.text import one_line

TIMEOUT = 120
_NOT_LOGGED_IN = 4  # gh's exit status
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
# These change what gh prints, or which repository it looks at.
_DROPPED = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR")


class GitHubError(CodexWorkerError):
    """gh failed. The message holds the cause alone: the caller knows the next step."""


@dataclass(frozen=True)
class OpenPullRequest:
    number: int
    url: str
    body: str


@dataclass(frozen=True)
class GitHubRepository:
    """The repository in which gh opens this checkout's pull requests."""

    checkout: Path
    host: str
    name: str
    """As `owner/name`."""
    default_branch: str | None

    @classmethod
    async def of(cls, checkout: Path) -> Self:
        if not shutil.which("gh"):
            raise SetupError("--pr needs the GitHub CLI, `gh`. Install it, and run `gh auth login`.")
        found = await _gh(checkout, "repo", "view", "--json", "url,nameWithOwner,defaultBranchRef")
        default_branch = (found["defaultBranchRef"] or {}).get("name")
        return cls(checkout, urlsplit(found["url"]).netloc, found["nameWithOwner"], default_branch)

    async def has_branch(self, branch: str) -> bool:
        refs = await self._api("GET", f"git/matching-refs/heads/{quote(branch)}", select="map(.ref)")
        return f"refs/heads/{branch}" in refs

    async def find_open(self, head: str) -> OpenPullRequest | None:
        """The open pull request from `head`, which is `owner:branch`."""
        query = urlencode({"head": head, "state": "open"})
        found = await self._api("GET", f"pulls?{query}", select=".[:1] | map({number, html_url, body})")
        if not found:
            return None
        return OpenPullRequest(found[0]["number"], found[0]["html_url"], found[0]["body"] or "")

    async def open_draft(self, head: str, base: str, title: str, body: str) -> str:
        """Open a draft pull request, and return its URL."""
        fields = {"head": head, "base": base, "title": title, "body": body, "draft": True}
        created = await self._api("POST", "pulls", fields, select="{html_url}")
        return str(created["html_url"])

    async def set_body(self, number: int, body: str) -> None:
        await self._api("PATCH", f"pulls/{number}", {"body": body}, select="{number}")

    async def _api(self, method: str, path: str, fields: Mapping[str, object] | None = None, *, select: str) -> Any:
        args = ["api", "--hostname", self.host, "--method", method, "--jq", select, f"repos/{self.name}/{path}"]
        if fields is None:
            return await _gh(self.checkout, *args)
        return await _gh(self.checkout, *args, "--input", "-", input=json.dumps(fields).encode())


async def _gh(folder: Path, *args: str, input: bytes = b"") -> Any:
    """The JSON that gh prints."""
    env = {name: value for name, value in os.environ.items() if name not in _DROPPED} | _QUIET
    output = bytearray()  # `Finished.output` is cut to a size, and a body must come back whole
    done = await processes.run(
        ["gh", *args], cwd=folder, env=env, input=input, timeout=TIMEOUT, on_output=output.extend, separate_errors=True
    )
    if done.status is None:
        raise GitHubError(f"gh had no answer after {TIMEOUT} s")
    if done.status == _NOT_LOGGED_IN:
        raise GitHubError("gh is not logged in")
    if done.status:
        raise GitHubError(one_line(f"{done.errors} {_details(output)}", 500).rstrip("."))
    try:
        return json.loads(output)
    except ValueError:
        raise GitHubError(f"gh printed no JSON: {one_line(done.output)}") from None


def _details(response: bytearray) -> str:
    """GitHub's reasons for "Validation Failed", which gh leaves out of its own message."""
    try:
        return " ".join(error["message"] for error in json.loads(response)["errors"])
    except (ValueError, KeyError, TypeError):
        return ""
