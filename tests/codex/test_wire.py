import json
from datetime import datetime
from itertools import pairwise, repeat

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker import clock
from codex_worker.codex import Progress
from codex_worker.codex.faults import CodexFault, classify
from codex_worker.codex.turns import MAX_TURN_CHARS
from codex_worker.codex.wire import json_lines


async def read(chunks):
    async def stream():
        for chunk in chunks:
            yield chunk

    return [message async for message in json_lines(stream())]


@given(st.lists(st.text(st.sampled_from('a\n\r\u2028\x85"\\語'))), st.lists(st.integers(0, 200)))
def test_messages_survive_any_cutting_of_the_stream(texts, cuts):
    messages = [{"text": text} for text in texts]
    data = b"".join(json.dumps(message, ensure_ascii=False).encode() + b"\nnoise \xff\n" for message in messages)
    chunks = [data[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert anyio.run(read, chunks) == messages


def test_a_line_without_end_is_refused():
    with pytest.raises(CodexFault, match="line of over 64 MB"):
        anyio.run(read, repeat(b"x" * 65536))


@pytest.mark.anyio
async def test_of_endless_talk_the_first_and_the_latest_words_are_kept():
    progress = Progress(lambda signal: None, 60)
    for number in range(100):
        progress.said(f"{number} " + "x" * 100_000)
    assert sum(map(len, progress.messages)) <= MAX_TURN_CHARS
    assert progress.messages[0].startswith("0 ") and progress.messages[-1].startswith("99 ")


@pytest.mark.anyio
async def test_long_output_keeps_both_ends_and_its_end_restarts_the_stall_clock():
    signals = []
    progress = Progress(signals.append, 60)
    progress.started("1", "command", "make")
    progress.ended("1", f"first {'x' * 1_000_000} last", 2)
    text = signals[-1].text
    assert text.startswith("first") and text.endswith("last\n[exit status 2]") and len(text) < 17_000
    assert progress.stall.deadline <= clock.now() + 60


@pytest.mark.parametrize(
    ("message", "info", "kind"),
    [
        ("Too much.", {"responseTooManyFailedAttempts": {"httpStatusCode": 429}}, "rate_limit"),
        ("No.", {"httpConnectionFailed": {"httpStatusCode": 401}}, "login"),
        ("No.", {"httpConnectionFailed": {"httpStatusCode": 404}}, "outage"),
        ("No route.", {"httpConnectionFailed": {"httpStatusCode": None}}, "outage"),
        ("Over budget.", "projectSpendLimitExceeded", "no_credit"),
        ("Your access token could not be refreshed. Please log out and sign in again.", None, "login"),
        ("required MCP servers failed to initialize: docs: status 503", None, "failed"),
        ("thread/resume failed: failed to load configuration", None, "refused"),
        ("You hit your spend cap set in your workspace.", "usageLimitExceeded", "no_credit"),
        ("You've hit your usage limit for Spark. Switch to another model now.", "usageLimitExceeded", "quota"),
        ("The model `gpt-x` does not exist or you do not have access to it.", "other", "refused"),
        ("unexpected status 503: The model is not available right now.", "other", "outage"),
        ("Unsupported value: 'max' is not supported with the 'gpt-5.5' model.", "other", "refused"),
        ("This request has been flagged for possible cybersecurity risk.", None, "failed"),
        ("Something new.", {"somethingNew": 1}, "outage"),
    ],
)
def test_errors_that_a_scripted_model_cannot_cause(message, info, kind):
    assert classify(message, info).kind == kind


@given(st.datetimes(datetime(2020, 1, 1), datetime(2090, 1, 1)), st.sampled_from(["st", "nd", "rd", "th"]))
def test_a_reset_time_is_read_as_the_end_of_its_minute(moment, suffix):
    moment = moment.replace(second=0, microsecond=0, fold=0)
    written = f"{moment:%b} {moment.day}{suffix}, {moment.year} {moment.hour % 12 or 12}:{moment:%M %p}"
    assert classify(f"You've hit your usage limit. Try again at {written}.").resets_at == moment.timestamp() + 60


@pytest.mark.parametrize("when", ["later", "at 6:99 PM", "at Foo 31st, 2027 6:30 PM", "at Feb 31st, 2027 6:30 PM"])
def test_a_reset_time_that_is_none_is_left_out(when):
    assert classify(f"You've hit your usage limit. Try again {when}.").resets_at is None
