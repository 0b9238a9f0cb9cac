"""The screen's front door. It reads git and returns findings; running the gates is the caller's job."""

from collections.abc import Mapping, Sequence

from codex_worker.config import Config
from codex_worker.repo.repository import Repository
from codex_worker.screen.edits import Edit, read_edits
from codex_worker.screen.globs import matcher
from codex_worker.screen.layout import Kind, Layout
from codex_worker.screen.protected import Protection
from codex_worker.values import Finding, Value


class Inspection(Value):
    """What can be said of a change without running it."""

    paths: tuple[str, ...] = ()
    findings: list[Finding] = []
    replay_paths: tuple[str, ...] = ()
    """What a replay has to put back. Empty when the change needs no replay."""
    conflicted: tuple[str, ...] = ()
    """The files to which the change adds conflict markers."""


class Screen:
    def __init__(self, repo: Repository, config: Config) -> None:
        self._repo = repo
        self._layout = Layout(config)
        self._protection = Protection(repo.root, config)

    async def inspect(
        self, base: str, head: str, *, owns: Sequence[str] = (), allow: Sequence[str] = (), nested: Sequence[str] = ()
    ) -> Inspection:
        edits = await self._edits(base, head)
        is_allowed = matcher(allow)
        findings = self._protection.findings(edits, owns, nested)
        checks = [e for e in edits if e.kind not in (Kind.SOURCE, Kind.MANIFEST) and not is_allowed(e.path)]
        needed = any(edit.old or edit.kind is Kind.SETUP for edit in checks)
        return Inspection(
            paths=tuple(edit.path for edit in edits),
            findings=[finding for finding in findings if not is_allowed(finding.path or "")],
            replay_paths=tuple(edit.path for edit in checks if needed),
            conflicted=tuple(edit.path for edit in edits if edit.adds_conflict_markers),
        )

    async def conflict_markers(self, base: str, head: str) -> list[str]:
        return [edit.path for edit in await self._edits(base, head) if edit.adds_conflict_markers]

    async def replay_commit(self, base: str, head: str, paths: Sequence[str]) -> str | None:
        files = {change.path: change.old for change in await self._repo.changes(base, head) if change.path in paths}
        return await self._repo.overlay(head, files, "Replay the base's checks") if files else None

    async def replay_findings(
        self, base: str, head: str, paths: Sequence[str], failures: Mapping[str, str]
    ) -> list[Finding]:
        diff = await self._repo.diff(base, head, *paths)
        return [
            Finding(
                layer="replay",
                rule=gate,
                message=f"`{gate}` fails with the base's tests.",
                path=paths[0],
                evidence=f"{output[-1500:]}\n{diff[:2000]}",
            )
            for gate, output in failures.items()
        ]

    async def _edits(self, base: str, head: str) -> list[Edit]:
        return await read_edits(self._repo, self._layout, await self._repo.changes(base, head))
