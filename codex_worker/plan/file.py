"""The plan on disk, which its owner may edit at any moment."""

import contextlib
import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path

from codex_worker.errors import SetupError
from codex_worker.plan import edits
from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.markers import Markers
from codex_worker.plan.plan import Plan
from codex_worker.plan.task import Progress, Task, TaskState
from codex_worker.plan.tools import spec_files, task_files
from codex_worker.plan.watch import Watch
from codex_worker.text import one_line, read_bytes

BOM = "\ufeff".encode()
FILES_SHOWN = 10
_JSON = re.compile(r'\s*+(?:\{\s*+"|\[\s*+\{)')


class PlanFile:
    """Safe to call from several threads."""

    def __init__(self, path: str | os.PathLike[str], markers: Mapping[str, TaskState] | None = None) -> None:
        self.path = Path(path)
        self._markers = Markers(markers or {})
        self._lock = threading.Lock()
        self._watch = Watch(self.path)
        self._parsed: tuple[bytes, Document] | None = None
        self._places: dict[str, str] = {}
        self._todo_spellings: dict[str, str] = {}

    def read(self) -> Plan:
        with self._lock:
            self._watch.was_read(None)
            if not self.path.exists():
                raise SetupError(f"There is no {self.path.name} in {self.path.parent}. {self._advice()}")
            data = read_bytes(self.path)
            self._watch.was_read(data)
            return self._plan(self._parse(data))

    def edited(self) -> bool:
        """Whether the file has changed since the last `read`, other than by `mark`. Cheap enough to poll."""
        with self._lock:
            return self._watch.changed()

    def parse(self, data: bytes) -> Plan:
        """The plan that this file would hold if `data` were its content."""
        return self._plan(self._document(data))

    def marked(self, data: bytes, states: Mapping[str, Progress]) -> bytes:
        """`data` with new states for its tasks, named by key. "todo" reopens a finished task. Writes nothing."""
        document = self._document(data)
        with self._lock:
            self._set_states(document, states, reopen=True)
        return _encode("".join(document.lines), like=data)

    def mark(self, states: Mapping[str, Progress], *, reopen: bool = False) -> set[str]:
        """Give tasks, named by key, new states in one edit. Returns the keys that are still in the plan.

        A finished task stays so unless `reopen` is set, since its owner may have ticked it meanwhile.
        """
        with self._lock:
            while self.path.exists():
                old = read_bytes(self.path)
                document = self._parse(old)
                self._parsed = None  # until the edit is on disk
                found = self._set_states(document, states, reopen=reopen)
                new = _encode("".join(document.lines), like=old)
                if new == old or self._swap(old, new):
                    self._parsed = new, document
                    self._watch.was_rewritten(old, new)
                    return found
            return set()

    def add(self, task: Task) -> Task:
        """Append `task` as an open task, and return it as the plan now reads it."""
        with self._lock:
            while True:
                old = self._current()
                before = self._parse(old)
                new = _encode(edits.appended(before, task), like=old)
                tasks = self._plan(self._parse(new)).tasks
                if len(tasks) != len(before.tasks) + 1 or not tasks[-1].open:
                    raise SetupError(
                        f"The task would not be read as one at the end of {self.path.name}. "
                        "Close any code fence or comment there, or add the task by hand."
                    )
                if self._swap(old, new):
                    return tasks[-1]

    def _advice(self) -> str:
        """What to do about a missing plan."""
        others = task_files(self.path.parent)
        if not others:
            return "Run `codex-worker init` to make one."
        listed = "".join(f"\n  {one_line(name)}" for name in others[:FILES_SHOWN])
        more = f"\n  and {len(others) - FILES_SHOWN} more" if len(others) > FILES_SHOWN else ""
        return f"Name one of these with `--plan FILE`, or run `codex-worker init` to make one:{listed}{more}"

    def _current(self) -> bytes:
        return read_bytes(self.path) if self.path.exists() else b""

    def _plan(self, document: Document) -> Plan:
        return Plan(document, self.path.name, spec_files(self.path))

    def _document(self, data: bytes) -> Document:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise SetupError(f"{self.path.name} is not UTF-8. Save it as UTF-8.") from error
        if _JSON.match(text):
            raise SetupError(
                f"{self.path.name} is a JSON task file, and only Markdown plans can be run. "
                "Write its tasks to Plans.md, each as `- [ ] T1: What to do`."
            )
        return Document(text, self._markers)

    def _parse(self, data: bytes) -> Document:
        """Like `_document`, but kept for the next call: a run ticks one file many times."""
        if not self._parsed or self._parsed[0] != data:
            document = self._document(data)
            self._parsed = data, document
            self._places |= {key: document.places[task] for task, key in document.keys.items()}
        return self._parsed[1]

    def _set_states(self, document: Document, states: Mapping[str, Progress], *, reopen: bool) -> set[str]:
        found = {key: entry for key in states if (entry := self._entry(document, key))}
        for key, entry in found.items():
            if (marker := entry.status.marker) and marker.state == "todo":
                self._todo_spellings[key] = marker.text
            edits.set_state(document, entry, states[key], self._todo_spellings.get(key), reopen=reopen)
        edits.update_containers(document, found.values(), reopen=reopen)
        return set(found)

    def _entry(self, document: Document, key: str) -> Entry | None:
        """The task with `key`, or in the place where that task was before it got a twin."""
        return document.by_key.get(key) or document.by_key.get(self._places.get(key, ""))

    def _swap(self, old: bytes, new: bytes) -> bool:
        """Replace the file in one step, unless someone has changed it since it held `old`."""
        target = self.path.resolve()
        # One name, as one run writes at a time: the edit that a killed run left undone also clears its draft away.
        draft = target.with_name(f".{target.name}.codex-worker.tmp")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            with draft.open("xb") as file:
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    was = target.stat()
                    os.fchmod(file.fileno(), was.st_mode)
                    os.fchown(file.fileno(), was.st_uid, was.st_gid)
                file.write(new)
                file.flush()
                os.fsync(file.fileno())
            if unchanged := self._current() == old:
                draft.replace(target)
            return unchanged
        except OSError as error:
            raise SetupError(
                f"Cannot write {target}: {error.strerror}. Mend that, or pass --no-plan-update."
            ) from error
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()


def _encode(text: str, *, like: bytes) -> bytes:
    return (BOM if like.startswith(BOM) else b"") + text.encode(errors="replace")
