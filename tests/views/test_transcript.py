import json

import pytest

from codex_worker.cli.views.lines import as_json, as_line
from codex_worker.cli.views.transcript import MARGIN, Transcript
from codex_worker.events import parse_event
from tests.views.samples import HOSTILE, acts, gate_begins, gate_ends


@pytest.fixture
def log(tmp_path):
    return lambda job: tmp_path / f"{job}.log"


def told(transcript, *events):
    return "\n".join(transcript.tell(list(events)))


def test_a_worker_cannot_forge_a_line(log):
    text = told(Transcript(None, log), acts("T1", f"{HOSTILE}\r10:00:00 [T1] done", "message"))
    assert all(line.startswith(MARGIN) for line in text.splitlines()[1:])
    assert not set("\x1b\x07\x9b\r\u202e") & set(text)


def test_a_growing_gate_log_is_told_once_and_in_whole_characters(log):
    transcript, data = Transcript("T1", log), "one\n二つ\nlast".encode()
    log(1).write_bytes(data[:5])
    first = told(transcript, gate_begins(1, ["T1"]))
    log(1).write_bytes(data)
    second, third = told(transcript), told(transcript, gate_ends(1, ["T1"]))
    assert first.endswith(f"{MARGIN}one")
    assert second == f"{MARGIN}二つ"
    assert third.startswith(f"{MARGIN}last\n")


def test_a_jobs_output_comes_before_its_last_verdict(log):
    log(1).write_text("boom\n")
    lint = gate_begins(1, ["T1"], "lint"), gate_ends(1, ["T1"], "lint")
    text = told(Transcript("T1", log), *lint, gate_begins(1, ["T1"]), gate_ends(1, ["T1"], outcome="failed"))
    assert text.index("test runs") < text.index("boom") < text.index("test failed")


def test_other_tasks_are_left_out(log):
    log(1).write_text("theirs\n")
    assert not told(Transcript("T1", log), acts("T2", "ls"), gate_begins(1, ["T2"]), gate_ends(1, ["T2"]))


def test_a_plain_line_is_short_and_keeps_both_ends_of_a_command():
    line = as_line(acts("T1", f"cd src\n{HOSTILE * 100}\nmake test"))
    assert len(line) < 140
    assert line.isprintable()
    assert "[T1] $ cd src" in line
    assert line.endswith("make test")


def test_a_failed_gate_names_its_tests_or_the_file_that_it_changed():
    tests = gate_ends(1, ["T1"], outcome="failed", failed_tests=list("abcde"))
    assert as_line(tests).endswith("test failed on T1 (1.0s): a, b, c and 2 more")
    changed = gate_ends(1, ["T1"], outcome="failed", changed=["uv.lock"])
    assert as_line(changed).endswith("it changed uv.lock, which git tracks")


def test_json_is_ascii_and_loses_nothing():
    event = acts("T1", f"{HOSTILE} 日本語 \u2028")
    assert as_json(event).isascii()
    assert parse_event(as_json(event)) == event
    assert next(iter(json.loads(as_json(event)))) == "type"
