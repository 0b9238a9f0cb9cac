"""Recognises a gate that fails only because of the sandbox, and finds the narrowest setting that mends it."""

import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from codex_worker.codex.credentials import credential_stores
from codex_worker.config import FILE_NAME
from codex_worker.gates.environment import variables
from codex_worker.gates.runner import SETUP, GateReport, GateResult
from codex_worker.text import one_line

_MISSING = r"KeyError|not set|unset|missing|required|undefined|not defined|unbound|must be set|NotPresent"
_WRITE_REFUSED = r"Read-only file system|EROFS" + (r"|Operation not permitted" if sys.platform == "darwin" else "")
_READ_REFUSED = r"Permission denied|EACCES|Operation not permitted"
_PATH = re.compile(r"""['"‘`](/[^'"’`]+)['"’`]|(?:^|(?<=\s))(/[^:]+?)(?=:|$)""")
_PROXY_REFUSED = r"blocked-by-allowlist|not in allowlist|tunnel.*(?:403|unsuccessful)|403.*(?:proxy|tunnel)|ProxyError"
_DOMAIN = re.compile(r"""(?:https?://|host["']?[:=] ?["']?|EAI_AGAIN |ENOTFOUND |lookup )((?:[\w-]+\.)+[a-z]{2,})\b""")
_NO_ROUTE = r"EAI_AGAIN|ENETUNREACH|Network is unreachable|Temporary failure in name resolution|Could not resolve host"
_CONNECTION_REFUSED = r"Connection ?refused|ECONNREFUSED|Could(?:n't| not) connect|Failed to connect"
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W{0,8}(?:port\W{1,2})?(\d{2,5})\b")
_SOCKET_REFUSED = r"(?:connect|listen) EPERM|(?:socket|\.sock|dial unix)(?:.*\n){0,3}?.*operation not permitted"
_LISTING_REFUSED = r"uv_interface_addresses|getifaddrs|netlink\w*.*not permitted"
_NESTING_REFUSED = (
    r"no new privileges|No usable sandbox|building bubblewrap|(?:bwrap|unshare|mount): .*(?:permi|superuser)"
)
_NEEDS_POSTGRES = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W.{0,30}\b5432\b|\.s\.PGSQL|\bP1001\b|PG::ConnectionBad")
_POSTGRES_RECIPE = (
    "The tests look for Postgres. Give the gate a server of its own, so that gates stay parallel: "
    'see "A database for each gate" in docs/gates.md.'
)


@dataclass(frozen=True)
class Remedy:
    gate: str
    cause: str
    key: str
    value: bool | list[str]

    def __str__(self) -> str:
        setting = f"{self.key} = {json.dumps(self.value, ensure_ascii=False)}"
        if self.gate == SETUP:
            return f"The set-up {self.cause}. Add `setup_{setting}` to {FILE_NAME}."
        advice = f"The gate `{self.gate}` {self.cause}. Add `{setting}` to its [[gates]] table in {FILE_NAME}."
        if self.key == "network" and self.value is not True:
            return f"{advice} A client that ignores proxies needs `network = true` instead."
        return advice


def sandbox_advice(report: GateReport) -> str | None:
    """Where the output shows that the sandbox made a gate fail, the setting that would mend it."""
    advice = [one_line(str(remedy), 600) for remedy in remedies(report)]
    if any(_NEEDS_POSTGRES.search(result.output) for result in report.results if not result.passed):
        advice.insert(0, _POSTGRES_RECIPE)
    return " ".join(advice) or None


def remedies(report: GateReport) -> list[Remedy]:
    """The narrowest remedy for each failed gate that has one."""
    found = (next(_remedies(result), None) for result in report.results if not result.passed)
    return [remedy for remedy in found if remedy]


def _remedies(result: GateResult) -> Iterator[Remedy]:
    name, output = result.name, result.output
    withheld = os.environ.keys() - variables.toolchain(browsers=True).keys() - {"HOME", "TMPDIR", "PWD", "CI"}
    if needed := sorted(withheld.intersection(re.findall(r"\b[A-Z][A-Z0-9_]+\b", _lines(_MISSING, output)))):
        yield Remedy(name, "needs a variable that the sandbox withholds", "env", needed)
    if name == SETUP:
        return
    if private := _private_paths(output):
        yield Remedy(name, "reads a file of credentials, which the sandbox hides", "readable", private)
    yield from _for_writes(name, output)
    yield from _for_connections(name, output)
    if _lines(_NESTING_REFUSED, output):
        yield Remedy(name, "needs privileges, or a sandbox of its own, and can have neither", "sandbox", False)


def _for_writes(name: str, output: str) -> Iterator[Remedy]:
    paths = _refused_paths(_WRITE_REFUSED, output)
    if any(".git" in path.parts for path in paths):
        yield Remedy(name, "writes to the git directory, which the sandbox forbids", "sandbox", False)
    if folders := sorted({_folder_for(path) for path in paths} - {os.sep}):
        yield Remedy(name, "writes outside its worktree, which the sandbox forbids", "writable", folders)


def _for_connections(name: str, output: str) -> Iterator[Remedy]:
    if refusals := _lines(f"{_PROXY_REFUSED}|{_NO_ROUTE}", output):
        domains = sorted(set(_DOMAIN.findall(refusals)))
        yield Remedy(name, "calls a host that the sandbox blocks", "network", domains or True)
    if re.search(_SOCKET_REFUSED, output, re.IGNORECASE):
        yield Remedy(name, "uses a Unix socket, which the sandbox forbids", "network", True)
    if _lines(_LISTING_REFUSED, output):
        yield Remedy(name, "lists the network's interfaces, which the sandbox forbids", "network", True)
    if refusals := _lines(_CONNECTION_REFUSED, output):
        ports = set(map(int, _LOCAL_PORT.findall(refusals)))
        if served := ports & _ports_in_use(ports):
            yield Remedy(name, f"needs this machine's port {min(served)}, which the sandbox hides", "network", True)
        elif not ports:
            yield Remedy(name, "may need a server on this machine, which the sandbox hides", "network", True)


def _private_paths(output: str) -> list[str]:
    refused = _refused_paths(_READ_REFUSED, output)
    stores = credential_stores() if refused else []
    private = (path for path in refused if path.name.startswith(".env") or any(map(path.is_relative_to, stores)))
    return sorted(set(map(_from_home, private)))


def _refused_paths(pattern: str, output: str) -> list[Path]:
    refusals = _lines(pattern, output).split("\n")
    return [Path(quoted or bare) for line in refusals for quoted, bare in _PATH.findall(line)[-1:]]


def _from_home(path: Path) -> str:
    return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)


def _lines(pattern: str, output: str) -> str:
    return "\n".join(line for line in output.split("\n") if re.search(pattern, line, re.IGNORECASE))


def _folder_for(path: Path) -> str:
    """The nearest folder that exists, as only such a one can be made writable."""
    folder = next(place for place in (path, *path.parents) if os.path.isdir(place))  # noqa: PTH112 (never raises)
    return _from_home(folder)


def _ports_in_use(otherwise: set[int]) -> set[int]:
    try:
        return {each.laddr.port for each in psutil.net_connections("tcp") if each.laddr and each.status == "LISTEN"}
    except psutil.AccessDenied:  # macOS tells only root
        return otherwise
