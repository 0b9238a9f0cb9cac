from dataclasses import replace

from codex_worker.api.logs import RunLog
from codex_worker.events import RunEnded
from codex_worker.options import RunOptions
from codex_worker.store import Store
from codex_worker.values import Usage
from tests.views.samples import acts, started


def test_a_follower_that_looks_between_a_runs_ending_and_its_last_event_still_gets_that(tmp_path):
    first, last = started(), RunEnded(exit_status=0, usage=Usage())
    with Store(tmp_path, create=True) as store, store.lock():
        run = store.begin_run(RunOptions(), "main")
        store.append(run.id, first)
        store.save_run(replace(run, ended=1.0))
        feed = RunLog(tmp_path, run.id).follow()
        assert next(feed) == [first]
        store.append(run.id, last)
        assert list(feed) == [[last]]


def test_a_follower_of_a_dead_run_does_not_take_the_next_runs_lock_for_a_sign_of_life(tmp_path):
    words = acts("T1", "ls")
    with Store(tmp_path, create=True) as store, store.lock():
        run = store.begin_run(RunOptions(), "main")
        feed = RunLog(tmp_path, run.id).follow()
        assert next(feed) == []
        store.append(run.id, words)
        store.begin_run(RunOptions(), "main")
        assert list(feed) == [[words]]
