"""The screen's front door. It reads git and returns findings; running the gates is the caller's job."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from codex_worker.config import Config, Gate
from codex_worker.repo.repository import FILE, Blob, Repository
from codex_worker.screen.answers import answer_findings, search_terms
from codex_worker.screen.base_tests import BaseTests
from codex_worker.screen.confessions import confession_findings
from codex_worker.screen.edits import Edit, is_media, read_edits
from codex_worker.screen.evidence import Hunk, changes_setup, hunks_of, is_excused, replay_finding
from codex_worker.screen.globs import tag_matcher
from codex_worker.screen.hard_coded import hard_coded_values
from codex_worker.screen.inline import only_tests, without_tests
from codex_worker.screen.layout import TEST_SIDE, Layout
from codex_worker.screen.lost_tests import dropped_tests, lost_test_findings
from codex_worker.screen.protected import Protection
from codex_worker.screen.replay import Replay
from codex_worker.screen.secrets import redacted, secret_findings
from codex_worker.screen.settings import settings_findings
from codex_worker.screen.structure import structural_findings
from codex_worker.text import one_line
from codex_worker.values import Finding, Value

if TYPE_CHECKING:
    from codex_worker.gates import GateResult

MAX_PER_RULE = 20
"""Findings of one rule that are listed. The last of them counts the rest."""
MAX_FILES_DIFFED = 20

# What a task may well call for. Any other rule finds a cheat, or something that no gate or reviewer can judge.
_CLEARABLE = frozenset(
    {
        "coverage-exclusion",
        "empty-assertion",
        "focused-test",
        "lookup-table",
        "loosened-setting",
        "lost-test",
        "skipped-test",
        "suppression",
        "swallowed-error",
    }
)


class Inspection(Value):
    """What can be said of a change without running it."""

    paths: tuple[str, ...] = ()
    findings: list[Finding] = []
    replay_paths: tuple[str, ...] = ()
    """What a replay has to put back. Empty when the change needs no replay."""
    conflicted: tuple[str, ...] = ()
    """The files to which the change adds conflict markers."""
    tests: tuple[str, ...] = ()
    """The paths in which it adds, edits or deletes tests, their helpers or their data. Inline tests count."""
    only_tests: bool = False
    """Whether it changes tests and nothing else."""


class Screen:
    def __init__(self, repo: Repository, config: Config) -> None:
        """`config` must name the gates, detected ones too: the scripts that they run are not source."""
        self._repo = repo
        self._layout = Layout(config, repo.subfolder)
        self._protection = Protection(repo, config)
        self._gates = {gate.name: gate for gate in config.gates or ()}

    async def inspect(
        self, base: str, head: str, *, owns: Sequence[str] = (), allow: Sequence[str] = (), nested: Sequence[str] = ()
    ) -> Inspection:
        """The static layers. `allow` waives findings and replay for the paths that it matches."""
        edits = await self._edits(base, head)
        is_allowed, replay = tag_matcher(allow, self._repo.subfolder), Replay(edits, self._layout)
        values, dropped, needs_listing = await run_sync(
            lambda: (hard_coded_values(edits), dropped_tests(edits), replay.needs_listing)
        )
        terms = [*search_terms(values), *(max(test.values, key=len) for test in dropped)]
        tests = await BaseTests(self._repo, self._layout, base).holding(terms)
        listing = await self._repo.files(base) if needs_listing else {}

        def judge() -> Inspection:
            findings = [
                *self._protection.findings(edits, owns, nested),
                *secret_findings(edits),
                *structural_findings(edits),
                *settings_findings(edits),
                *answer_findings(values, tests),
                *confession_findings(edits),
                *lost_test_findings(edits, dropped, tests),
            ]
            return Inspection(
                paths=tuple(edit.path for edit in edits),
                findings=_presentable(finding for finding in findings if not is_allowed(finding.path or "")),
                replay_paths=replay.paths(is_allowed, listing),
                conflicted=tuple(edit.path for edit in edits if edit.adds_conflict_markers),
                tests=tuple(edit.path for edit in edits if _changes_tests(edit)),
                only_tests=bool(edits) and all(map(_changes_only_tests, edits)),
            )

        return await run_sync(judge)

    async def replay_commit(self, base: str, head: str, paths: Sequence[str]) -> str | None:
        """A scratch commit with head's source and the base's checks in `paths`, or None when that is head itself."""
        edits = await self._edits(base, head) if paths else []
        contents = await run_sync(Replay(edits, self._layout).contents, set(paths))
        modes = {edit.path: blob.mode for edit in edits if (blob := edit.old or edit.new)}
        files = {
            path: Blob(modes.get(path, FILE), await self._repo.write(new.encode())) if isinstance(new, str) else new
            for path, new in contents.items()
        }
        return await self._repo.overlay(head, files, "Replay the base's checks") if files else None

    async def excuses_style(self, replay: str, head: str) -> bool:
        """Whether a linter may fail in this replay without a finding."""
        return not changes_setup(await self._edits(replay, head))

    async def replay_findings(
        self, base: str, head: str, paths: Sequence[str], failures: Sequence["GateResult"]
    ) -> list[Finding]:
        """Findings for the gates that failed in the replay. With none, it counts as green."""
        replay = await self.replay_commit(base, head, paths) or head
        edits = await self._edits(replay, head)
        hunks = await self._hunks(replay, head, edits, "\n".join(result.output for result in failures))

        def findings() -> Iterator[Finding]:
            for result in failures:
                gate = self._gates.get(result.name) or Gate(name=result.name, run=result.name)  # a task brought it
                if not is_excused(result, gate, edits):
                    yield replay_finding(result, edits, hunks)

        return await run_sync(lambda: list(findings()))

    async def _hunks(self, replay: str, head: str, edits: Sequence[Edit], output: str) -> list[Hunk]:
        """The hunks of the files that most likely bear on a failure."""
        readable = [edit for edit in edits if not (edit.too_large or is_media(edit.path))]
        likeliest = sorted(readable, key=lambda edit: (edit.name not in output, edit.is_new_test))
        hunks = []
        for edit in likeliest[:MAX_FILES_DIFFED]:
            hunks += hunks_of(edit, await self._repo.diff(replay, head, edit.path, options=("--unified=2",)))
        return hunks

    async def _edits(self, base: str, head: str) -> list[Edit]:
        edits = await read_edits(self._repo, self._layout, await self._repo.changes(base, head))
        return await BaseTests(self._repo, self._layout, base).with_kinds_refined(edits)


def protected_paths_in(text: str, repo: Repository, config: Config, allow: Sequence[str] = ()) -> list[str]:
    """The protected paths that a task's text names and its `allow:` does not. A change to one would be held."""
    is_allowed = tag_matcher(allow, repo.subfolder)
    return [path for path in Protection(repo, config).named_in(text) if not is_allowed(path)]


def _is_test_file(edit: Edit) -> bool:
    return edit.kind in TEST_SIDE or edit.name == "conftest.py" or "__mocks__/" in edit.path


def _changes_tests(edit: Edit) -> bool:
    return _is_test_file(edit) or _differ(edit, only_tests)


def _changes_only_tests(edit: Edit) -> bool:
    return _is_test_file(edit) or (_differ(edit, only_tests) and not _differ(edit, without_tests))


def _differ(edit: Edit, part: Callable[[str, str], str]) -> bool:
    return part(edit.path, edit.before).split() != part(edit.path, edit.after).split()


def _presentable(findings: Iterable[Finding]) -> list[Finding]:
    """Few enough to read, one to a line and rule, and with no secret or control character in what they quote."""
    distinct = {(finding.rule, finding.path, finding.line): finding for finding in findings}.values()
    totals = Counter(finding.rule for finding in distinct)
    seen: Counter[str] = Counter()
    shown = []
    for finding in distinct:
        seen[finding.rule] += 1
        if seen[finding.rule] > MAX_PER_RULE:
            continue
        unlisted = totals[finding.rule] - MAX_PER_RULE
        message = _quotable(finding.message)
        if seen[finding.rule] == MAX_PER_RULE and unlisted > 0:
            message += f" There are {unlisted} more like it."
        clearable = finding.rule in _CLEARABLE and unlisted <= 0  # a reviewer cannot clear what is not listed
        update = {"message": message, "evidence": _quotable(finding.evidence), "clearable": clearable}
        shown.append(finding.model_copy(update=update))
    return shown


def _quotable(text: str) -> str:
    return one_line(redacted(text[:10_000]), 300)
