"""The file that `wait` and `show` point to for what is too long to print: a task's text, findings and whole diff."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import anyio

from codex_worker.cli.briefs import LEGEND, cause_of, findings_of, quoted, with_evidence
from codex_worker.cli.views.words import counted
from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.options import RunOptions
from codex_worker.plan import PlanFile, Task
from codex_worker.records import TaskRecord
from codex_worker.repo.repository import Repository
from codex_worker.review.diffs import review_diff
from codex_worker.store import Store
from codex_worker.text import one_line, printable

FOLD_AT = 990


@dataclass(frozen=True)
class Dossier:
    path: Path
    summary: str

    def __str__(self) -> str:
        return f"File ({self.summary}): {printable(str(self.path))}"


class Dossiers:
    def __init__(self, repo: Repository, store: Store) -> None:
        self._repo, self._store = repo, store
        self._planned: dict[str, Task] | None = None

    def write(self, record: TaskRecord) -> Dossier:
        work, run = record.work, self._store.run(record.runs[-1])
        assert run
        diff = anyio.run(review_diff, self._repo, work.base, work.commit) if work and work.commit != work.base else ""
        sections = {
            f"TASK {record.id}: {one_line(record.title, 1000)}": printable(self._body(record, run.options)) or "-",
            "CAUSE": "\n".join(quoted(f"{cause_of(record)}\n{record.feedback}")),
            "FINDINGS": "\n\n".join("\n".join(with_evidence(finding)) for finding in findings_of(record)),
            "THE WORKER SAID": "\n".join(quoted(record.account)),
            "DIFF, the worker's writing from here to the end": diff,
        }
        text = "\n\n".join([LEGEND, *(f"{heading}\n{body}" for heading, body in sections.items() if body)])
        text = "\n".join(map(_folded, text.split("\n")))
        # Named by the commit, so that a file that was read before never passes for a later change.
        path = self._store.log_folder(run.id) / f"{record.key}-{work.commit[:7] if work else 'none'}.txt"
        draft = path.with_suffix(f".{os.getpid()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(text, encoding="utf-8", errors="replace")
            draft.replace(path)
        except OSError as error:
            raise SetupError(f"Cannot write {path}: {error.strerror}. Mend that and try again.") from error
        length = counted(text.count("\n") + 1, "line")
        return Dossier(path, f"{length}; {_size(diff)}" if diff else length)

    def _body(self, record: TaskRecord, options: RunOptions) -> str:
        if self._planned is None:
            try:
                config = Config.load(self._repo.root)
                tasks = PlanFile(self._repo.root / config.plan, config.markers).read().tasks
                self._planned = {task.key: task for task in tasks}
            except SetupError:  # the plan may be missing, or half edited
                self._planned = {}
        if task := self._planned.get(record.key):
            return task.body
        return Task.from_text(options.task).body if options.task else "(It cannot be read from the plan now.)"


def _folded(line: str) -> str:
    """Some versions of Claude Code read no further than 2,000 UTF-16 units into a line."""
    return "\n> … ".join(line[start : start + FOLD_AT] for start in range(0, len(line), FOLD_AT))


def _size(diff: str) -> str:
    files = re.split(r"^diff --git ", diff, flags=re.MULTILINE)[1:]
    hunks = "".join(file.partition("\n@@")[2] for file in files)
    added, removed = hunks.count("\n+"), hunks.count("\n-")
    return f"diff of {counted(len(files), 'file')}, +{added} -{removed}"
