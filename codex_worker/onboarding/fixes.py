"""What to do about a gate that fails on the last commit. No setting is tried, as a worker's code may ask for one."""

import re
from pathlib import Path

from codex_worker.config import FILE_NAME, Config
from codex_worker.gates import GateReport, GateResult, sandbox_advice
from codex_worker.gates.environment import INCLUDE_FILE
from codex_worker.gates.runner import SETUP
from codex_worker.repo.repository import Repository

ON_A_NODE = (
    "If it passes on this machine, the node lacks something. Install the project's tools there, and its dependencies\n"
    f"with `setup` in {FILE_NAME}. A node gets the files of {INCLUDE_FILE} only with `cluster_sends_included`."
)
_IN_A_FRESH_CLONE = (
    f"If it passes in your checkout, it needs what a fresh clone lacks: see `setup` in {FILE_NAME}, and {INCLUDE_FILE}."
)
_MEND_IT = "Nothing lands until it passes. Mend it and commit, or make that the plan's first task."
_COMPLAINT = re.compile(r"(?i)no such file|not found|ENOENT|cannot find|cannot open")


def has_known_failures(result: GateResult) -> bool:
    """Whether `allow_known_failures` would excuse it."""
    return bool(result.tests and result.tests.failed and result.tests.passed)


async def fix_for(result: GateResult, repo: Repository, config: Config, *, runs_tests: bool) -> str:
    advice = _particular_fix(result) or await _missing_files_fix(result, repo)
    if has_known_failures(result):
        return "\n".join(filter(None, [advice, _known_failures_fix(config)]))
    if advice:
        return advice
    if runs_tests:
        why = f"`--allow-known-failures` cannot excuse it, as {result.why_no_tests or 'none of its tests passes'}."
    else:
        where = (
            f"`codex-worker init` writes the gates to {FILE_NAME}" if config.gates is None else f"it is in {FILE_NAME}"
        )
        why = f"No setting excuses a linter or a type check. Or narrow it to what passes, or drop it: {where}."
    return "\n".join([_MEND_IT, why, _IN_A_FRESH_CLONE])


def _particular_fix(result: GateResult) -> str | None:
    if result.changed:
        return (
            f"It changed the tracked {', '.join(result.changed[:5])}, which fails a gate.\n"
            "If that is generated, untrack it with `git rm --cached` and ignore it.\n"
            "Otherwise commit what the gate writes, or have it only check."
        )
    if result.timed_out:
        return f"Raise its `timeout` in {FILE_NAME}, or have it end by itself rather than watch for changes."
    if advice := sandbox_advice(GateReport(results=[result])):
        return advice
    return f"Mend `setup` in {FILE_NAME}." if result.name == SETUP else None


def _known_failures_fix(config: Config) -> str:
    if config.allow_known_failures:
        return "`allow_known_failures` is set, so a change lands if it makes no other test fail."
    return f"{_MEND_IT}\nOr give `run --allow-known-failures`: a change then lands if it makes no other test fail."


async def _missing_files_fix(result: GateResult, repo: Repository) -> str | None:
    complaints = "\n".join(filter(_COMPLAINT.search, result.output.split("\n")))
    words = set(re.findall(r"[\w.-]+", complaints)) - {".venv", "node_modules"}
    untracked = await repo.git.fields("ls-files", "-z", "--others", "--directory")
    if missed := [path for path in untracked if Path(path).name in words][:5]:
        return f"A worktree lacks {', '.join(missed)}. Commit what it needs, or name that in {INCLUDE_FILE}."
    return None
