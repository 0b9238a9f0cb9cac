"""The experiments of `doctor` on the user's last commit: what mends a failing gate, and whether gates can fail."""

import re
from pathlib import Path

from codex_worker.config import FILE_NAME, Config, Gate
from codex_worker.gates import GateJob, GateReport, GateResult, GateRunner, sandbox_advice
from codex_worker.gates.environment.checkout import INCLUDE_FILE
from codex_worker.gates.runner import SETUP, Unwatched
from codex_worker.repo.repository import LINK, Blob, Repository
from codex_worker.screen.layout import Kind, Layout, is_code

_NAMES_A_DOCUMENT = re.compile(r"\.(?:md|rst|adoc)\b")
_NAMES_TESTS = re.compile(r"""(?i)test(?! +(?:-[a-z] |[!"$]))""")  # other than the shell's `test`
_NAMES_A_LINTER = re.compile(r"(?i)lint|ruff|flake8|black|isort|prettier|biome|mypy|pyright|format")
_NAMES_A_RUNNER = re.compile(r"(?:py|unit|vi)test|\b(?:npm|pnpm|yarn|make|run) test")
# Valid code where it can be, so that a linter's complaint cannot stand in for the tests'.
_BROKEN = {
    ".py": b'raise RuntimeError("broken on purpose")\n',
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx"), b'throw new Error("broken on purpose");\n'),
}
_GARBAGE = b") broken on purpose (\n"


class Trial:
    def __init__(self, repo: Repository, config: Config, gates: list[Gate], base: str) -> None:
        self.repo, self.config, self.gates, self._base = repo, config, gates, base

    async def run(self, runner: GateRunner, commit: str | None = None) -> GateReport:
        return await runner.run(GateJob(commit=commit or self._base, keep_going=True), Unwatched())

    async def fix(self, failure: GateResult) -> str:
        """What to do about a failure on this machine. No setting is tried, as a worker's code may have asked for it."""
        if advice := sandbox_advice(GateReport(results=[failure])):
            return advice
        if failure.name == SETUP:
            return f"Mend `setup` in {FILE_NAME}."
        if left_out := await self._untracked_files_in(failure.output):
            return f"A worktree lacks {', '.join(left_out)}. Commit what it needs, or name that in {INCLUDE_FILE}."
        return (
            "If it fails in your checkout too, mend it and commit, or make that the plan's first task.\n"
            f"If not, it needs something that a fresh clone lacks: see `setup` in {FILE_NAME}, and {INCLUDE_FILE}."
        )

    async def broken_commit(self) -> str | None:
        """The base with all of its source code broken, and its tests and their set-up whole."""
        layout = Layout(self.config.overridden(gates=self.gates))
        files = await self.repo.files(self._base)
        sources = [path for path in files if is_code(path) and layout.kind(path) is Kind.SOURCE]
        texts = {path: _BROKEN.get(Path(path).suffix, _GARBAGE) for path in sources if Path(path).name != "setup.py"}
        ids = {text: await self.repo.write(text) for text in set(texts.values())}
        blobs = {path: Blob(files[path].mode, ids[text]) for path, text in texts.items() if files[path].mode != LINK}
        return await self.repo.overlay(self._base, blobs, "Break the source code") if blobs else None

    def blind(self, broken: GateReport) -> list[str]:
        """The gates that passed on the broken commit, and should not have."""
        code = [gate for gate in self.gates if _NAMES_TESTS.search(gate.name) or not _NAMES_A_DOCUMENT.search(gate.run)]
        tests = [gate for gate in code if _NAMES_TESTS.search(gate.name) or _runs_tests(gate.run)]
        return [gate.name for gate in (code if broken.green else tests) if gate.name not in broken.failing]

    async def _untracked_files_in(self, output: str) -> list[str]:
        complaints = "\n".join(re.findall(r"(?i).*(?:no such file|not found|ENOENT|cannot find|cannot open).*", output))
        words = {part for word in re.findall(r"[\w./-]+", complaints) for part in word.split("/")}
        untracked = await self.repo.git.fields("ls-files", "-z", "--others", "--directory")
        return [path for path in untracked if Path(path).name in words - {".venv", "node_modules"}][:5]


def _runs_tests(command: str) -> bool:
    """To a linter, as in `ruff check src tests`, the word is only a folder."""
    return bool((_NAMES_A_RUNNER if _NAMES_A_LINTER.search(command) else _NAMES_TESTS).search(command))
