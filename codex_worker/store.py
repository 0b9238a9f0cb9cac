"""The state of a repository's runs: one SQLite file under the git directory."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import TypeAdapter

from codex_worker.errors import AlreadyRunning, SetupError
from codex_worker.locks import locked
from codex_worker.options import RunOptions
from codex_worker.records import Decision, Key, Landing, RunRecord, TaskRecord

if TYPE_CHECKING:
    from codex_worker.events import Event

FORMAT_VERSION = 2

Record = TypeVar("Record", RunRecord, TaskRecord, Decision, Landing)

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS tasks (key TEXT PRIMARY KEY, id TEXT NOT NULL, run INTEGER NOT NULL, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_run ON events (run, id);
CREATE TABLE IF NOT EXISTS decisions (id INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL, refusal TEXT);
CREATE TABLE IF NOT EXISTS landing (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS green (tree TEXT, fingerprint TEXT, PRIMARY KEY (tree, fingerprint));
CREATE TABLE IF NOT EXISTS agents_files (hash TEXT PRIMARY KEY, data BLOB NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# Each statement changes nothing the second time, as two processes may find the old version at once.
_FROM_VERSION_1 = """
BEGIN IMMEDIATE;
UPDATE tasks SET record = json_set(record, '$.work.screened', (
    SELECT json_group_array(json(value)) FROM json_each(record, '$.work.findings')
    WHERE json_extract(value, '$.layer') != 'review'
)) WHERE json_type(record, '$.work') = 'object' AND json_type(record, '$.setbacks') IS NOT NULL;
UPDATE tasks SET record = json_set(
    record, '$.work.held', json_extract(record, '$.detail'), '$.work.checked', json('true')
) WHERE json_extract(record, '$.state') = 'review' AND json_type(record, '$.setbacks') IS NOT NULL;
UPDATE tasks SET record = json_set(record, '$.begun_under', coalesce(
    (SELECT nullif(json_extract(runs.record, '$.options.review'), 'none') FROM runs WHERE runs.id = tasks.run), 'pm'
)) WHERE json_extract(record, '$.owes_review');
UPDATE tasks SET record = json_remove(
    json_set(record, '$.retries', json_extract(record, '$.setbacks')), '$.setbacks', '$.owes_review'
) WHERE json_type(record, '$.setbacks') IS NOT NULL;
PRAGMA user_version = 2;
COMMIT;
"""


class Store:
    """Each write is durable once it returns. Any process may read; only the holder of `lock` changes tasks."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        """Without `create`, a repository that has no state yet reads as empty and is left as it is."""
        self.folder = folder
        path = folder / "state.db"
        if create:
            _create(path)
        try:
            self._db = sqlite3.connect(path if path.exists() else ":memory:", timeout=30, isolation_level=None)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise SetupError(f"{path} is damaged ({error}). Move it away; saved work stays in git.") from error
        if version > FORMAT_VERSION:
            raise SetupError(f"{path} was written by a newer codex-worker. Upgrade this one.")
        if version == 0:
            self._db.executescript(_SCHEMA)
        if version == 1:
            folder.chmod(0o700)
            self._db.executescript(_FROM_VERSION_1)
        self._db.execute("PRAGMA synchronous = NORMAL")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All writes of the block, or none. Within another transaction it is part of that."""
        if self._db.in_transaction:
            yield
            return
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    # The one live run

    @contextmanager
    def lock(self, patience: float = 0.5) -> Iterator[None]:
        """Be the repository's one run. The kernel lets go when we die. `patience` outlasts a glance by `is_live`."""
        deadline = time.monotonic() + patience
        while True:
            with locked(self.folder / "run.lock") as ours:
                if ours:
                    yield
                    return
            if time.monotonic() > deadline:
                raise AlreadyRunning
            time.sleep(0.01)

    def is_live(self) -> bool:
        if not self.folder.exists():
            return False
        with locked(self.folder / "run.lock", shared=True) as ours:
            return not ours

    # Runs

    def begin_run(self, options: RunOptions, branch: str) -> RunRecord:
        last = self.run()
        number = last.id + 1 if last else 1
        return self.save_run(RunRecord(id=number, options=options, branch=branch, started=time.time()))

    def save_run(self, run: RunRecord) -> RunRecord:
        self._db.execute("REPLACE INTO runs VALUES (?, ?)", (run.id, _dump(run)))
        return run

    def run(self, number: int | None = None) -> RunRecord | None:
        """That run, or the last."""
        query = "SELECT record FROM runs WHERE id = coalesce(?, (SELECT max(id) FROM runs))"
        row = self._db.execute(query, (number,)).fetchone()
        return _load(RunRecord, row[0]) if row else None

    # Tasks

    def save(self, task: TaskRecord) -> None:
        self._db.execute(
            "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET id = ?2, run = ?3, record = ?4",
            (task.key, task.id, task.runs[-1], _dump(task)),
        )

    def task(self, key: Key) -> TaskRecord | None:
        row = self._db.execute("SELECT record FROM tasks WHERE key = ?", (key,)).fetchone()
        return _load(TaskRecord, row[0]) if row else None

    def tasks(self, *, superseded: bool = False) -> list[TaskRecord]:
        """Every task that a run has taken, oldest first. Of those that share an id, the latest, unless asked."""
        rows = self._db.execute("SELECT rowid, id, record FROM tasks ORDER BY run, rowid").fetchall()
        chosen = rows if superseded else {row[1]: row for row in rows}.values()
        return [_load(TaskRecord, row[2]) for row in sorted(chosen)]

    def forget(self, key: Key) -> None:
        self._db.execute("DELETE FROM tasks WHERE key = ?", (key,))

    def named(self, task_id: str) -> TaskRecord:
        """The task that a person means by this id."""
        query = "SELECT record FROM tasks WHERE id = ?1 COLLATE NOCASE ORDER BY id = ?1 DESC, run DESC, rowid DESC"
        if row := self._db.execute(query, (task_id,)).fetchone():
            return _load(TaskRecord, row[0])
        if "@" in task_id:  # as `wait` and `show` print it, with a commit
            return self.named(task_id.rpartition("@")[0])
        raise SetupError(f"No run has had a task {task_id!r}. `codex-worker status` lists the ids.")

    def pin_agents_file(self, digest: str, data: bytes) -> None:
        self._db.execute("REPLACE INTO agents_files VALUES (?, ?)", (digest, data))

    def agents_file(self, digest: str) -> bytes:
        data: bytes = self._db.execute("SELECT data FROM agents_files WHERE hash = ?", (digest,)).fetchone()[0]
        return data

    # Events and logs

    def append(self, run: int, event: "Event") -> None:
        self._db.execute("INSERT INTO events (run, record) VALUES (?, ?)", (run, event.model_dump_json()))

    def events(self, run: int, after: int = 0) -> Iterator[tuple[int, "Event"]]:
        """A run's events with their numbers. Pass the last number as `after` to get only what is new."""
        from codex_worker.events import parse_event  # only the views need the event types

        for number, record in self._db.execute("SELECT id, record FROM events WHERE run = ? AND id > ?", (run, after)):
            yield number, parse_event(record)

    def log_folder(self, run: int) -> Path:
        return self.folder / "logs" / str(run)

    def gate_log(self, run: int, job: int) -> Path:
        """What the gates of one job printed, as it came."""
        return self.log_folder(run) / f"gate-{job}.log"

    def forget_events(self, runs: list[int]) -> int:
        """Returns how many of these runs still had some."""
        had_some = sum(self._db.execute("DELETE FROM events WHERE run = ?", (run,)).rowcount > 0 for run in runs)
        self._db.execute("VACUUM")
        return had_some

    # Decisions

    def post(self, decision: Decision) -> int:
        cursor = self._db.execute("INSERT INTO decisions (record) VALUES (?)", (_dump(decision),))
        return cursor.lastrowid or 0

    def decisions(self) -> dict[int, Decision]:
        """Those that nobody has answered, oldest first."""
        rows = self._db.execute("SELECT id, record FROM decisions WHERE refusal IS NULL ORDER BY id")
        return {number: _load(Decision, record) for number, record in rows}

    def answer(self, number: int, refusal: str | None) -> None:
        if refusal:
            self._db.execute("UPDATE decisions SET refusal = ? WHERE id = ?", (refusal, number))
        else:
            self._db.execute("DELETE FROM decisions WHERE id = ?", (number,))

    def take_refusal(self, number: int) -> str | None:
        row = self._db.execute("SELECT refusal FROM decisions WHERE id = ?", (number,)).fetchone()
        self.answer(number, None)
        return row[0] if row else None

    # Landing

    def set_landing(self, landing: Landing | None) -> None:
        if landing:
            self._db.execute("REPLACE INTO landing VALUES (1, ?)", (_dump(landing),))
        else:
            self._db.execute("DELETE FROM landing")

    def landing(self) -> Landing | None:
        row = self._db.execute("SELECT record FROM landing").fetchone()
        return _load(Landing, row[0]) if row else None

    # Green trees

    def add_green(self, tree: str, fingerprint: str) -> None:
        self._db.execute("REPLACE INTO green VALUES (?, ?)", (tree, fingerprint))

    def is_green(self, tree: str, fingerprint: str) -> bool:
        query = "SELECT 1 FROM green WHERE tree = ? AND fingerprint = ?"
        return self._db.execute(query, (tree, fingerprint)).fetchone() is not None

    def forget_green(self, tree: str | None = None) -> None:
        """Forget that tree, or all."""
        self._db.execute("DELETE FROM green WHERE tree = coalesce(?, tree)", (tree,))


def as_plain_data(record: Record) -> dict[str, Any]:
    """A record as JSON would hold it."""
    data: dict[str, Any] = _adapter(type(record)).dump_python(record, mode="json")
    return data


def _dump(record: Record) -> str:
    return _adapter(type(record)).dump_json(record).decode()


def _load(kind: type[Record], text: str) -> Record:
    record: Record = _adapter(kind).validate_json(text)
    return record


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _create(path: Path) -> None:
    """Make the file out of sight, because SQLite fails whoever opens it during the change to WAL."""
    path.parent.mkdir(exist_ok=True, mode=0o700)  # transcripts hold whatever a worker has read
    with locked(path.parent / "create.lock", wait=True):
        if not path.exists():
            draft = path.with_suffix(".new")
            with closing(sqlite3.connect(draft)) as database:
                database.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA} PRAGMA journal_mode = WAL;")
            draft.rename(path)
