import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from codex_worker.errors import AlreadyRunning, SetupError
from codex_worker.events import Notice
from codex_worker.locks import locked
from codex_worker.records import TaskRecord
from codex_worker.store import FORMAT_VERSION, Store


def test_reading_creates_nothing(tmp_path):
    with Store(tmp_path / "state") as store:
        assert (store.tasks(), store.run(), store.is_live()) == ([], None, False)
    assert not (tmp_path / "state").exists()


def test_a_newer_format_is_refused_and_left_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = (tmp_path / "state.db").read_bytes()
    with pytest.raises(SetupError, match="newer codex-worker"):
        Store(tmp_path, create=True)
    assert (tmp_path / "state.db").read_bytes() == before


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "state.db").write_text("not a database" * 100)
    with pytest.raises(SetupError, match="is damaged"):
        Store(tmp_path)


def test_an_id_means_its_latest_task(tmp_path):
    with Store(tmp_path, create=True) as store:
        for key, task_id, run in (("a", "T1", 1), ("b", "T2", 1), ("c", "T1", 2)):
            store.save(TaskRecord(key=key, id=task_id, title="'; DROP TABLE tasks; --", runs=(run,)))
        assert store.named("t1").key == "c"
        assert [record.key for record in store.tasks()] == ["b", "c"]
        assert len(store.tasks(superseded=True)) == 3


def test_one_run_holds_the_lock(tmp_path):
    with Store(tmp_path, create=True) as first, Store(tmp_path) as second:
        with first.lock():
            assert second.is_live()
            with pytest.raises(AlreadyRunning), second.lock(patience=0):
                pass
        assert not second.is_live()


def test_opening_the_store_while_it_is_being_made_fails_nobody(tmp_path):
    def open_it(folder, create):
        with Store(folder, create=create) as store:
            return store.tasks()

    with ThreadPoolExecutor(4) as pool:
        for number in range(25):
            assert list(pool.map(open_it, [tmp_path / str(number)] * 4, [True, False, True, False])) == [[]] * 4


def test_an_event_that_names_a_file_in_another_encoding_is_stored(tmp_path):
    with Store(tmp_path, create=True) as store:
        store.append(1, Notice(text=os.fsdecode(b"caf\xe9")))
        assert [event.text for _, event in store.events(1)] == ["caf?"]


def test_a_lock_is_free_at_once_though_a_child_was_being_started(tmp_path):
    """Until it has started its program, a child holds a copy of each of our open files."""
    reading, writing = os.pipe()
    with locked(tmp_path / "lock"):
        if not (child := os.fork()):
            os.read(reading, 1)
            os._exit(0)
    with locked(tmp_path / "lock") as ours:
        os.write(writing, b".")
        os.waitpid(child, 0)
        assert ours
